"""Countdown traces whose paths are honest guesses, and which may well end on a wrong answer.

A model that is only shown paths that end on the target learns to fake its last line instead.
"""

import random

from rl.core.types import UserError
from rl.methods.scratchpads.countdown import CountdownProblem, expression_of, path_to_each_result
from rl.methods.scratchpads.lines import PAUSE
from rl.methods.scratchpads.settings import Traces

MOST_TRIES = 5
MOST_NUMBERS = 5  # all paths are listed, and six numbers have millions


def write_guesses(
    puzzle: CountdownProblem, traces: Traces, rng: random.Random
) -> tuple[list[str], str]:
    """The lines of the chain of thought, and the answer that its last path gives."""
    if len(puzzle.numbers) > MOST_NUMBERS:
        raise UserError(
            f"traces.paths={traces.paths} takes puzzles of at most {MOST_NUMBERS} numbers. "
            "Lower task.operands, or set traces.paths=solution."
        )
    paths = path_to_each_result(puzzle.numbers, puzzle.signs)
    lines: list[str] = []

    def check_fails(result: int) -> bool:
        lines.append(puzzle.comparison(result, is_false=rng.random() < traces.false_verdicts))
        return lines[-1].endswith("no")

    def wants_another_try(result: int) -> bool:
        if rng.random() < traces.checks and check_fails(result) and rng.random() < traces.retries:
            return True
        if rng.random() >= traces.waits:
            return False
        lines.append(PAUSE)
        return check_fails(result)

    for tries in range(1, MOST_TRIES + 1):
        result = rng.choice(list(paths))
        path = paths.pop(result) if traces.paths == "untried" else paths[result]
        lines += [line.text for line in puzzle.lines(path, traces.style)]
        if not wants_another_try(result) or not paths or tries == MOST_TRIES:
            break
        lines.append(puzzle.starting_again(traces.style))
    return lines, expression_of(path)
