"""Gives each tag one spelling in a report, so that `algebra` and `ALGEBRA` are one group."""

import unicodedata
from collections import Counter
from collections.abc import Iterator
from dataclasses import replace

from rl.verdict.readers.types import Evaluation, RunResults


def _evaluations(results: RunResults) -> Iterator[Evaluation]:
    for each in (results.base, results.trained, *results.controls, *results.checkpoints.values()):
        if each:
            yield from filter(None, (each, each.best, each.best_at_1))
    for part in (*results.members.values(), *results.benchmarks.values()):
        yield from _evaluations(part)


def _key(value: str) -> str:
    """Ignore case, spacing and a closing full stop. Other marks count, as `C` is not `C++`."""
    return " ".join(unicodedata.normalize("NFKC", value).casefold().split()).removesuffix(".")


def unify_tags(results: RunResults) -> None:
    """Respell the tags of every evaluation's problems in place, each in its commonest spelling."""
    evaluations = list(_evaluations(results))
    uses: Counter[tuple[str, str]] = Counter()
    for evaluation in evaluations:
        for problem in evaluation.problems.values():
            uses.update(problem.tags.items())

    # A tie goes to lower case, so that the order of the rows does not matter.
    spellings: dict[tuple[str, str], str] = {}
    for tag, value in sorted(uses, key=lambda pair: (uses[pair], pair), reverse=True):
        spellings.setdefault((tag, _key(value)), value)
    if len(spellings) == len(uses):
        return

    for evaluation in evaluations:
        for id_, problem in evaluation.problems.items():
            tags = {tag: spellings[tag, _key(value)] for tag, value in problem.tags.items()}
            evaluation.problems[id_] = replace(problem, tags=tags)
