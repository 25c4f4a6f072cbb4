"""From the recipe's `sft.data` to examples, none of them on a held-out problem."""

import random
from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import islice
from pathlib import Path
from typing import TypeVar

from rl.core.console import plural, warn
from rl.core.schema import Config
from rl.core.types import Problem, UserError, stable_hash
from rl.methods.scratchpads import NoTrace, write_response
from rl.methods.tools.examples import write_tool_trace
from rl.tasks.base import BaseTask
from rl.tasks.file import File
from rl.tasks.tables.folders import is_saved_dataset, training_split
from rl.training.sft.files import SftExample, holds_responses, read_examples
from rl.training.sft.settings import SftSettings, SftSource, SupervisedSettings

S = TypeVar("S", bound=Config)
TRIED = 8


def _laid_over(general: S, own: S) -> S:
    return general.model_copy(update={key: getattr(own, key) for key in own.model_fields_set})


def _with_traces(
    problems: Sequence[Problem], source: SftSource, settings: SftSettings
) -> Iterator[SftExample]:
    traces = _laid_over(settings.traces, source.traces)
    strategy = _laid_over(settings.strategy, source.strategy)
    lacking: dict[str, NoTrace] = {}
    for place, problem in enumerate([*problems] * source.draws):
        rng = random.Random(stable_hash(settings.seed, "trace", place))
        bare = replace(problem, text=problem.question, chat=())  # a trace is written from this
        try:
            if strategy.uses_tools:
                response = write_tool_trace(bare, strategy, traces, rng)
            else:
                response = write_response(bare, traces, rng)
            yield SftExample(problem, tuple(response), hint=source.hint, strategy=strategy)
        except NoTrace as why:
            lacking[problem.id] = why
    if first := next(iter(lacking.values()), None):
        if all(problem.id in lacking for problem in problems):
            raise first
        warn(f"Left out {plural(len(lacking), 'problem')} with no trace. The first: {first}")


def check_file(path: str, key: str = "sft.data") -> None:
    if not ((file := Path(path).expanduser()).is_file() or is_saved_dataset(file)):
        hub = "A data set on the hub goes there as {task: {hub: NAME}}."
        raise UserError(
            f"{key} names {path}, which is no collect stage and no file (the current folder is "
            f"{Path.cwd()}). {hub if key == 'sft.data' else 'Check the path.'}"
        )


def examples_of(source: SftSource, settings: SftSettings) -> Iterator[SftExample]:
    if not source.path:
        return _with_traces((source.task or settings.task).problems("train"), source, settings)
    check_file(source.path)
    if holds_responses(path := training_split(source.path), source.encoding):
        strategy = _laid_over(settings.strategy, source.strategy)
        examples = read_examples(path, source.encoding)
        return (replace(example, strategy=strategy) for example in examples)
    return _with_traces(File(path=(path,), encoding=source.encoding).everything, source, settings)


def held_out_identities(settings: SupervisedSettings) -> set[str]:
    task = settings.task
    held_out = (*task.problems("validation"), *task.problems("test"))
    return {task.identity(problem.user_text) for problem in held_out}


def _warn_if_graded_wrong(examples: Sequence[SftExample], task: BaseTask) -> None:
    """A user's grader may not expect the tags around the reasoning and the answer."""
    problems = {problem.text: problem for problem in task.problems("train")}
    own = (e for e in examples if e.problem.text in problems and not e.strategy.uses_tools)
    tried = [
        ("".join(piece.text for piece in example.response), problems[example.problem.text])
        for example in islice(own, TRIED)
    ]
    if tried and not any(task.grade(*pair).correct for pair in tried):
        warn(
            f"The task grades the first {len(tried)} SFT responses wrong, such as one that ends "
            f"in {tried[0][0][-60:]!r}. Make its grader read the answer from such a response."
        )


def gather_examples(settings: SftSettings) -> list[SftExample]:
    task, held_out, leaks = settings.task, held_out_identities(settings), 0

    def is_fair(example: SftExample) -> bool:
        nonlocal leaks
        leaks += (leaked := bool(task.identities(example.problem) & held_out))
        return not leaked

    examples = [
        example
        for source in settings.sft.data
        for example in islice(filter(is_fair, examples_of(source, settings)), source.examples)
    ]
    if leaks:
        warn(f"Left out {plural(leaks, 'example')} of the task's validation or test problems.")
    if not examples:
        raise UserError("sft.data gives no example to learn from. Check its sources.")
    traces = (_laid_over(settings.traces, source.traces) for source in settings.sft.data)
    if all(each.paths == "solution" for each in traces):  # most guesses are meant to be wrong
        _warn_if_graded_wrong(examples, task)
    return examples
