"""The problems that a verdict turns on, each with a sample of both models."""

from dataclasses import dataclass

from rl.analysis.novelty import BASE_TRIES
from rl.console import plural
from rl.core import Problem
from rl.report import verdict
from rl.report.rows import Selection
from rl.results.comparison import Comparison
from rl.results.types import Example, Side

MOST_SHOWN = 10


@dataclass(frozen=True)
class Attempts:
    """One model's, at one problem."""

    side: Side
    name: str
    correct: int
    tries: int
    example: Example | None


@dataclass(frozen=True)
class NewProblems:
    title: str
    about: str
    shown: list[tuple[Problem, list[Attempts]]]


def new_problems(selection: Selection) -> NewProblems | None:
    """The new ones or, where there are none and the verdict is inconclusive, the open ones."""
    entry = selection.only_entry
    if not (entry and entry.pooled.verdict):
        return None
    new, still_open = verdict.new_ids(entry.pooled), verdict.open_ids(entry.pooled)
    if new:
        where = " in at least one seed" if len(entry.rows) > 1 else ""
        about = f"Training made {plural(len(new), 'problem')} new{where}."
        if still_open:
            about += f" The upper bound also allows for {plural(len(still_open), 'open problem')}."
    elif still_open and entry.pooled.verdict == "inconclusive":
        about = (
            f"The trained model solved these. The base has had fewer than {BASE_TRIES:,} tries "
            "at each, or a success may be a guess."
        )
    else:
        return None
    if len(new or still_open) > MOST_SHOWN:
        about += (
            f" Here are the {MOST_SHOWN} that the trained model solves most often, and report.json "
            "lists them all."
        )

    candidates = []
    for seed in entry.pooled.seeds:
        flags = seed.novelty.is_new if new else seed.novelty.is_open
        rates = seed.passes["trained"][:, 0]
        candidates += [(rates[row], seed, row) for row in flags.nonzero()[0].tolist()]
    shown: dict[str, tuple[Problem, list[Attempts]]] = {}
    for _, seed, row in sorted(candidates, key=lambda each: -each[0]):
        problem = seed.problems[row]
        if len(shown) < MOST_SHOWN and problem.id not in shown:
            shown[problem.id] = problem, _attempts(selection, seed, row)
    return NewProblems("New problems" if new else "Open problems", about, list(shown.values()))


def _attempts(selection: Selection, seed: Comparison, row: int) -> list[Attempts]:
    found = []
    for side, evaluation in seed.at_best.items():
        tally = evaluation.tallies[seed.problems[row].id]
        correct, tries = tally.correct, tally.samples
        if side == "base":
            correct, tries = (
                int(seed.novelty.base.correct[row]),
                int(seed.novelty.base.samples[row]),
            )
        example = max(tally.examples, key=lambda each: each.correct, default=None)
        found.append(Attempts(side, selection.labels.get(side, side), correct, tries, example))
    return found
