"""From the recipe's `sft.data` to examples, none of them on a held-out problem."""

import random
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import replace
from itertools import islice
from pathlib import Path
from typing import Any

from rl.core.console import plural, warn
from rl.core.types import Problem, UserError, stable_hash
from rl.sampling.response_format import NoExample, Piece
from rl.tasks.base import BaseTask
from rl.tasks.file import File
from rl.tasks.tables.folders import is_saved_dataset, training_split
from rl.training.sft.files import SftExample, holds_responses, read_examples
from rl.training.sft.held_out import HeldOut
from rl.training.sft.settings import SftSettings, SftSource

# By a strategy's name: the function that writes responses which follow that strategy's protocol.
# It is given the problem, the strategy's keys, the response format and a random stream.
EXAMPLE_WRITERS: dict[str, Callable[[Problem, Any, Any, random.Random], list[Piece]]] = {}
TRIED = 8  # the examples that are graded, to see whether the grader can read them


def _written_examples(
    problems: Sequence[Problem], source: SftSource, settings: SftSettings
) -> Iterator[SftExample]:
    """Yields `source.draws` worked responses for each problem that can be given one."""
    response_format = source.response_format(settings)
    strategy = source.strategy.laid_over(settings.strategy)
    writer = EXAMPLE_WRITERS.get(strategy.name)
    lacking: dict[str, NoExample] = {}
    for place, problem in enumerate([*problems] * source.draws):
        rng = random.Random(stable_hash(settings.seed, "trace", place))
        bare = replace(problem, text=problem.question, chat=())
        try:
            if writer:
                response = writer(bare, strategy, response_format, rng)
            else:
                response = response_format.write(bare, rng)
        except NoExample as why:
            lacking[problem.id] = why
            continue
        yield SftExample(
            problem,
            tuple(response),
            hint=source.hint,
            strategy=strategy,
            tag_key=response_format.tag_key,
        )
    if lacking:
        first = next(iter(lacking.values()))
        if all(problem.id in lacking for problem in problems):
            raise first
        warn(f"Left out {plural(len(lacking), 'problem')} with no trace. The first: {first}")


def check_file(path: str, key: str = "sft.data") -> None:
    if not ((file := Path(path).expanduser()).is_file() or is_saved_dataset(file)):
        hub = "A data set on the hub goes there as {task: {hub: NAME}}."
        raise UserError(
            f"{key} names {path}, which is no earlier stage and no file (the current folder is "
            f"{Path.cwd()}). {hub if key == 'sft.data' else 'Check the path.'}"
        )


def examples_of(source: SftSource, settings: SftSettings) -> Iterator[SftExample]:
    if not source.path:
        return _written_examples((source.task or settings.task).problems("train"), source, settings)
    check_file(source.path)
    if holds_responses(path := training_split(source.path), source.encoding):
        strategy = source.strategy.laid_over(settings.strategy)
        examples = read_examples(path, source.encoding)
        return (replace(example, strategy=strategy) for example in examples)
    return _written_examples(
        File(path=(path,), encoding=source.encoding).everything, source, settings
    )


def _check_grades(examples: Iterable[SftExample], task: BaseTask) -> None:
    """Refuses a user's grader that would fail a model for answering as it was taught.

    It may not expect the tags around the reasoning and the answer.
    """
    problems = {problem.text: problem for problem in task.problems("train")}
    own = (e for e in examples if e.problem.text in problems and not e.strategy.uses_tools)
    tried = [
        ("".join(piece.text for piece in example.response), problems[example.problem.text])
        for example in islice(own, TRIED)
    ]
    if not tried or any(task.grade(*pair).correct for pair in tried):
        return
    finding = (
        f"grades the first {len(tried)} SFT responses wrong, such as one that ends in "
        f"{tried[0][0][-60:]!r}."
    )
    if task.graders():
        raise UserError(
            f"{task.graders()[0]} {finding} Make it read the answer from such a response, or give "
            "sft.data a file of responses that it accepts."
        )
    warn(f"The verifier {finding} Check that they end in their answers.")


def check_grader(settings: SftSettings) -> None:
    """Tries a user's grader on the task's own examples, which need no earlier stage."""
    if not settings.task.graders() or settings.folder.model.exists():
        return
    sources = settings.sft.data
    if all(not each.path and each.response_format(settings).is_always_right for each in sources):
        _check_grades(examples_of(sources[0], settings), settings.task)


def gather_examples(settings: SftSettings) -> list[SftExample]:
    """Returns the examples of all sources, but for those on a validation or test problem."""
    task, held_out = settings.task, HeldOut(settings.task)
    examples: list[SftExample] = []
    leaks = 0
    for source in settings.sft.data:
        taken = 0
        is_held_out = held_out.is_asked_in if source.path else held_out.has
        for example in examples_of(source, settings):
            if is_held_out(example.problem):
                leaks += 1
                continue
            examples.append(example)
            taken += 1
            if taken == source.examples:
                break
    if leaks:
        warn(f"Left out {plural(leaks, 'example')} of the task's validation or test problems.")
    if not examples:
        raise UserError("sft.data gives no example to learn from. Check its sources.")
    if all(source.response_format(settings).is_always_right for source in settings.sft.data):
        _check_grades(examples, task)
    return examples
