"""The share of problems that are new: the trained model solves them, and the base cannot.

The quantity is the mean over problems of (1 - (1 - p_trained)^8) * (1 - p_base)^4096. The
constants are fixed, so that verdicts can be compared. docs/verdict.md gives the reasoning.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple, Self

import numpy as np
from numpy.typing import NDArray
from scipy.special import betaincinv

from rl.verdict.statistics.band import ALPHA
from rl.verdict.statistics.passk import Counts, Floats, pass_at_k

Flags = NDArray[np.bool_]

TRAINED_TRIES = 8
BASE_TRIES = 4096
FAILURES_AT_ONE_SETTING = 512  # the most that count, as one prompt and top-p may rule an answer out
ABOVE_GUESSING = 4  # successes are trusted if their odds are this many times those of a guess


class Share(NamedTuple):
    """Bounds on the share of new problems. Each is one-sided."""

    low: float
    high: float


def share_bounds(confirmed: float, possible: float, problems: int, comparisons: int = 1) -> Share:
    """Clopper-Pearson bounds, from the summed weights of the surely and the possibly new."""
    alpha = ALPHA / comparisons
    low, high = 0.0, 1.0
    if confirmed > 0:
        low = float(betaincinv(confirmed, problems - confirmed + 1, alpha))
    if possible < problems:
        high = float(betaincinv(possible + 1, problems - possible, 1 - alpha))
    return Share(low, high)


def is_solved(counts: Counts, guess_rates: Floats) -> Flags:
    """Whether each problem has successes that guessing its answer would not explain.

    Odds are compared, as no rate of success is four times that of a guess between two answers.
    """
    right, wrong = counts.correct, counts.samples - counts.correct
    return (right > 0) & (right * (1 - guess_rates) >= ABOVE_GUESSING * guess_rates * wrong)


@dataclass(frozen=True, eq=False)
class Novelty:
    """What is known of each problem, towards calling it new. Every array has a row for each."""

    weight: Floats  # the trained model's unbiased pass@k, for k = `weight_k`
    weight_k: int  # 8, unless the trained model has fewer samples
    trained_solved: Flags
    base: Counts  # the tries that count towards the base's 4,096
    base_guess_rates: Floats
    succeeded_elsewhere: Flags  # the base, under other settings than those of `base`
    solved_elsewhere: Flags

    @classmethod
    def of(
        cls,
        base: tuple[Counts, Floats],
        trained: tuple[Counts, Floats],
        other_base: Sequence[tuple[Counts, Floats]] = (),
    ) -> Self:
        """Each evaluation is given as its counts, and how often it guesses each problem's answer.

        A success in `other_base` shows that a problem is not new. A failure there counts for
        nothing, as those settings may not suit the base.
        """
        k = min(TRAINED_TRIES, trained[0].max_k)
        weight = pass_at_k(trained[0], k)[:, -1]
        succeeded, solved = np.zeros((2, len(weight)), dtype=bool)
        for counts, guess_rates in other_base:
            succeeded |= counts.correct > 0
            solved |= is_solved(counts, guess_rates)
        return cls(weight, k, is_solved(*trained), *base, succeeded, solved)

    def __len__(self) -> int:
        return len(self.weight)

    def after(self, tries: Counts) -> Self:
        """With further tries of the base."""
        base = Counts(self.base.samples + tries.samples, self.base.correct + tries.correct)
        return replace(self, base=base)

    @property
    def base_failed(self) -> Flags:
        """The base has had no success so far, not even a lucky one."""
        return (self.base.correct == 0) & ~self.succeeded_elsewhere

    @property
    def is_new(self) -> Flags:
        return self.trained_solved & self.base_failed & (self.base.samples >= BASE_TRIES)

    @property
    def may_be_new(self) -> Flags:
        base_solved = is_solved(self.base, self.base_guess_rates) | self.solved_elsewhere
        return (self.weight > 0) & ~base_solved

    @property
    def is_open(self) -> Flags:
        """Neither new nor ruled out: the base is short of tries, or a success may be a guess."""
        return self.may_be_new & ~self.is_new

    def wants_tries(self, cap: int = BASE_TRIES) -> Flags:
        """The open problems on which the base can be tried further."""
        return (self.weight > 0) & self.base_failed & (self.base.samples < cap)

    def share(self, comparisons: int = 1, problems: int | None = None) -> Share:
        """With `problems`, it is projected to a test set of that many problems like these."""
        problems = problems or len(self)
        confirmed = self.weight[self.is_new].sum() * problems / len(self)
        possible = self.weight[self.may_be_new].sum() * problems / len(self)
        low, high = share_bounds(confirmed, possible, problems, comparisons)
        # pass@8 is at most 8/k times pass@k. The bound is scaled, and not the weights, because
        # the Clopper-Pearson bounds fail for weights above 1.
        return Share(low, min(high * TRAINED_TRIES / self.weight_k, 1.0))

    def extremes(self, cap: int) -> tuple[Self, Self]:
        """As it would be if the base solved all that it has yet to try, and if it failed all."""
        waiting = self.wants_tries(cap)
        solved = replace(
            self,
            succeeded_elsewhere=self.succeeded_elsewhere | waiting,
            solved_elsewhere=self.solved_elsewhere | waiting,
        )
        failures = np.where(waiting, cap - self.base.samples, 0)
        return solved, self.after(Counts(failures, np.zeros_like(failures)))


def share_over_seeds(
    seeds: Sequence[Novelty], comparisons: int = 1, problems: int | None = None
) -> Share:
    """The interval that takes in every seed's own, so that a claim holds for each of them."""
    shares = [seed.share(comparisons, problems) for seed in seeds]
    return Share(min(share.low for share in shares), max(share.high for share in shares))
