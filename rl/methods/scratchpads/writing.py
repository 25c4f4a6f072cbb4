"""The response that a model is fine-tuned to give to a problem."""

import random
import re
from collections.abc import Iterable, Iterator
from itertools import groupby

from rl.core.types import Problem
from rl.methods.scratchpads.columns import read_sum
from rl.methods.scratchpads.countdown import BinaryOp, CountdownProblem, operations_of, read_puzzle
from rl.methods.scratchpads.guessing import write_guesses
from rl.methods.scratchpads.lines import WAIT, Line, check_line
from rl.methods.scratchpads.settings import Traces
from rl.sampling.response_format import NoExample, Piece
from rl.tasks.arithmetic import CHAIN
from rl.tasks.countdown import solves

MOST_DEAD_ENDS = 3
DRAWS_FOR_A_DEAD_END = 10
_ANNOTATION = re.compile(r"<<([^<>\n]{1,200})>>")
_FINAL_LINE = re.compile(r"^####[^\n]*\s*\Z", re.MULTILINE)
_OUR_TAGS = re.compile(r"</?(?:think|scratch)>|<answer>[^<]*</answer>")
_NUMBER = r"\$?[0-9](?:[0-9,.]{0,30}[0-9])?%?"
_SIGN = r"(?:[-+*/x\u00d7\u00f7]|\\times|\\cdot|\\div)"
_EQUATION = re.compile(rf"(?<![\w.,^]){_NUMBER}(?: ?{_SIGN} ?{_NUMBER}){{1,30}} ?= ?-?{_NUMBER}")


def write_response(problem: Problem, traces: Traces, rng: random.Random) -> list[Piece]:
    if traces.form == "direct":
        return [Piece(f"<answer>{problem.gold}</answer>", True)]
    if traces.paths != "solution" and (puzzle := read_puzzle(problem.text)):
        lines, given = write_guesses(puzzle, traces, rng)
        return _tagged(map(_line, lines), given, traces)
    return _tagged(_reasoning(problem, traces, rng), problem.gold, traces)


def _tagged(reasoning: Iterable[Piece], given: str, traces: Traces) -> list[Piece]:
    answer = f"<answer>{given}</answer>"
    opening, closing = f"<{traces.tag}>\n", f"</{traces.tag}>"
    if traces.form == "answer-first":
        opening = f"{answer}\n{opening}"
    else:
        closing = f"{closing}\n{answer}"
    pieces = [Piece(opening, True), *reasoning, Piece(closing, True)]
    runs = groupby(pieces, key=lambda piece: piece.has_loss)
    return [Piece("".join(piece.text for piece in run), has_loss) for has_loss, run in runs]


def _line(line: str, has_loss: bool = True) -> Piece:
    return Piece(f"{line}\n", has_loss)


def _reasoning(problem: Problem, traces: Traces, rng: random.Random) -> Iterable[Piece]:
    if traces.form in ("equation", "dots"):
        equation = _equation(problem, traces)
        return [_line(equation if traces.form == "equation" else "." * len(equation))]
    if rationale := rationale_of(problem.solution):
        return [_line(rationale)]
    if found := read_sum(problem.text):
        return _with_checks(found.walk(traces.style).remaining(), traces, rng)
    puzzle = read_puzzle(problem.text)
    ops = operations_of(problem.gold)
    if puzzle and ops and solves(problem.gold, puzzle.numbers, puzzle.target):
        return _searched(puzzle, ops, traces, rng)
    raise NoExample(
        f"Problem {problem.id} has no worked solution, and a reasoning trace can be generated "
        "only for Countdown and for +, - and * of two numbers. Use a source with solutions, "
        "or the form direct."
    )


def _equation(problem: Problem, traces: Traces) -> str:
    if equations := equations_of(problem.solution):
        return equations
    if CHAIN.fullmatch(problem.text):
        return f"{problem.text} = {problem.gold}"
    if found := read_sum(problem.text):
        return f"{found.top} {found.sign} {found.bottom} = {problem.gold}"
    if puzzle := read_puzzle(problem.text):
        return f"{problem.gold} = {puzzle.target}"
    raise NoExample(
        f"The form {traces.form} needs an equation, and problem {problem.id} has none. "
        "Give it a solution with one, such as 48 / 2 = 24, or use another form."
    )


def _with_checks(lines: Iterable[Line], traces: Traces, rng: random.Random) -> Iterator[Piece]:
    for line in lines:
        if line.errors and rng.random() < traces.slips:
            yield _line(rng.choice(line.errors), has_loss=False)
            yield _line(check_line(line, passed=False))
            yield _line(f"{WAIT} {line.text}")
            continue
        yield _line(line.text)
        if line.errors and rng.random() < traces.checks:
            yield _line(check_line(line, passed=True))


def _searched(
    puzzle: CountdownProblem, solution: list[BinaryOp], traces: Traces, rng: random.Random
) -> Iterator[Piece]:
    tried: list[list[BinaryOp]] = []
    while len(tried) < MOST_DEAD_ENDS and rng.random() < traces.dead_ends:
        draws = (puzzle.dead_end(rng) for _ in range(DRAWS_FOR_A_DEAD_END))
        if not (path := next((path for path in draws if path and path not in tried), None)):
            break
        tried.append(path)
        yield from _with_checks(puzzle.lines(path, traces.style), traces, rng)
        yield from map(_line, puzzle.giving_up(path, traces.style))
    yield from _with_checks(puzzle.lines(solution, traces.style), traces, rng)
    if traces.dead_ends:
        yield _line(puzzle.comparison(puzzle.target))


def rationale_of(solution: str) -> str:
    return _FINAL_LINE.sub("", _OUR_TAGS.sub("", _ANNOTATION.sub("", solution)).strip()).strip()


def equations_of(solution: str) -> str:
    return "\n".join(_ANNOTATION.findall(solution) or _EQUATION.findall(solution))
