"""The verdict's rule, and which further tries of the base could still change a verdict."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Literal, NamedTuple, Self

import numpy as np

from rl.verdict.statistics.band import Band
from rl.verdict.statistics.novelty import BASE_TRIES, Novelty, Share, share_over_seeds

Outcome = Literal["expanded", "narrowed", "reweighted", "unchanged", "not expanded", "inconclusive"]

EXPANDED_ABOVE = 0.01  # shares of new problems
RULED_OUT_BELOW = 0.05
DEFAULT_MARGIN = 0.03
MOST_PROBLEMS = 1_000_000
TRIES_IN_ROUND = 1024  # enough to fill a batch, and few enough to stop soon after a verdict
FIRST_TRIES = 32


class Trend(NamedTuple):
    """What the verdict takes from the pass@k curves."""

    base_ahead: bool  # clearly, at the largest k
    rose: bool  # pass@1 did, clearly, with each model at its best for pass@1
    within_margin: bool  # the whole band is

    @classmethod
    def of(cls, band: Band, band_at_1: Band, margin: float) -> Self:
        within = band.low.min() >= -margin and band.high.max() <= margin
        return cls(bool(band.high[-1] < 0), bool(band_at_1.low[0] > 0), bool(within))

    def or_all_of(self, seeds: Sequence["Trend"]) -> "Trend":
        """What every seed shows holds for them together, or two seeds would say less than one."""
        return Trend(
            self.base_ahead or all(seed.base_ahead for seed in seeds),
            self.rose or all(seed.rose for seed in seeds),
            self.within_margin or all(seed.within_margin for seed in seeds),
        )


def decide(new: Share, trend: Trend) -> Outcome:
    if new.low > EXPANDED_ABOVE:
        return "expanded"
    if trend.base_ahead:
        return "narrowed"
    if new.high >= RULED_OUT_BELOW:
        return "inconclusive"
    if trend.rose:
        return "reweighted"
    return "unchanged" if trend.within_margin else "not expanded"


@dataclass(frozen=True)
class Judgement:
    """All that one verdict rests on: that of one trained model, or of several seeds together."""

    seeds: Sequence[Novelty]
    trend: Trend
    comparisons: int = 1  # how many verdicts share the chance of an error

    @property
    def new(self) -> Share:
        return share_over_seeds(self.seeds, self.comparisons)

    @property
    def verdict(self) -> Outcome:
        return decide(self.new, self.trend)

    def is_fixed(self, cap: int = BASE_TRIES) -> bool:
        """Whether no outcome of the base's remaining tries, up to `cap` each, can change it.

        Stopping then needs no sequential correction: finishing would give the same verdict.
        """
        solved, failed = zip(*(seed.extremes(cap) for seed in self.seeds), strict=True)
        extremes = replace(self, seeds=solved), replace(self, seeds=failed)
        return all(extreme.verdict == self.verdict for extreme in extremes)

    @property
    def problems_needed(self) -> int | None:
        """About how many problems in all would end `inconclusive`, if they were like these.

        It is None where the base's remaining tries come first, and where no number would do.
        """
        if self.verdict != "inconclusive" or not self.is_fixed():
            return None
        # The tries stopped early here, and on a larger test set they would go on. Most open
        # problems are then solved by the base, so all are taken to be.
        seeds = [seed.extremes(BASE_TRIES)[0] for seed in self.seeds]
        problems = len(self.seeds[0])
        while problems < MOST_PROBLEMS:
            # The next number with two significant digits: more would be false precision.
            step = 10 ** max(int(math.log10(problems)) - 1, 0)
            problems = (problems // step + 1) * step
            new = share_over_seeds(seeds, self.comparisons, problems)
            if decide(new, self.trend) != "inconclusive":
                return problems
        return None


def next_tries(
    novelty: Novelty, cap: int = BASE_TRIES, size: int = TRIES_IN_ROUND
) -> dict[int, int]:
    """The base's further tries for one round of about `size`, by the problem's row.

    The heaviest open problems go first, as they move the bounds most. Each has its tries doubled,
    so that little is drawn after its first success.
    """
    rows = np.flatnonzero(novelty.wants_tries(cap))
    tried = novelty.base.samples

    def priority(row: int) -> tuple[bool, float, int]:
        # Weights are rounded, so that among near equals a problem that was begun is finished.
        return bool(novelty.trained_solved[row]), round(novelty.weight[row], 2), tried[row]

    tries: dict[int, int] = {}
    for row in sorted(rows.tolist(), key=priority, reverse=True):
        doubled = max(2 ** int(tried[row]).bit_length(), FIRST_TRIES)
        tries[row] = min(doubled, cap) - int(tried[row])
        if sum(tries.values()) >= size:
            break
    return tries
