"""A comparison as it would be with other grades or settings, to see whether its verdict holds."""

from collections.abc import Callable, Collection
from dataclasses import replace

from rl.verdict.comparison import Comparison
from rl.verdict.readers.types import Evaluation, Side, Tally

MoreRight = Callable[[Tally], int]  # how many more samples count as right. It may be negative


def regraded(comparison: Comparison, sides: Collection[Side], more: MoreRight) -> Comparison:
    """Change the grades in all evaluations of these models, the base's further tries included."""
    own = {
        side: _regraded(each, more) if side in sides else each
        for side, each in comparison.own.items()
    }
    searched = {side: each.best or each for side, each in own.items()}
    return replace(comparison, own=own, at_best=searched if comparison.is_searched else own)


def _regraded(evaluation: Evaluation, more: MoreRight) -> Evaluation:
    tallies = dict(evaluation.tallies)
    for id_, tally in evaluation.tallies.items():
        if change := more(tally):
            stopped = tally.stopped_count
            if stopped:
                stopped = stopped[0], stopped[1] + change
            tallies[id_] = replace(tally, correct=tally.correct + change, stopped_count=stopped)
    return replace(
        evaluation,
        tallies=tallies,
        best=evaluation.best and _regraded(evaluation.best, more),
        best_at_1=evaluation.best_at_1 and _regraded(evaluation.best_at_1, more),
        further_tries=evaluation.further_tries and _regraded(evaluation.further_tries, more),
    )


def with_own_settings(comparison: Comparison, side: Side, k: int) -> Comparison:
    """Take one model under the recipe's settings in place of the search's choice."""
    return replace(comparison, at_best=comparison.at_best | {side: comparison.own[side]}, k=k)
