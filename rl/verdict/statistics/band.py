"""A band for the mean paired difference that holds at every k at once.

It is the multiplier bootstrap's band, with corrections that fade as problems are added.
docs/verdict.md gives the method and its calibration.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from statistics import NormalDist

import numpy as np
from scipy.special import ndtr, stdtrit

from rl.verdict.statistics.passk import Floats

ALPHA = 0.05
REPLICATES = 4000  # for each comparison allowed for: a thinner tail takes more
MOST_REPLICATES = 16_000
REPLICATES_AT_ONCE = 500
NO_VARIANCE = 1e-12
FEWEST_DIFFERING = 4  # below this the bound for unseen problems takes over


@dataclass(frozen=True, eq=False)
class Band:
    """Index 0 is k = 1."""

    mean: Floats
    low: Floats
    high: Floats


@dataclass(frozen=True, eq=False)
class Differences:
    """All that a band needs to know of the per-problem differences, for each k."""

    mean: Floats
    deviation: Floats
    lean: Floats  # from -1, where the long tail is all below the mean, to 1, where it is all above
    differing: Floats  # the effective share of the problems on which the models differ
    critical: float
    alpha: float  # the chance that the band may miss

    def band(self, problems: int) -> Band:
        """The band that this many problems give. Another number than the real one projects it."""
        if problems < 2:
            return Band(self.mean, np.full_like(self.mean, -1), np.full_like(self.mean, 1))
        # Where few problems differ, each k is only as sure as a t test on those few.
        few = np.maximum(self.differing * problems, FEWEST_DIFFERING)
        critical = np.maximum(
            student(self.critical, problems - 1), student(pointwise_critical(self.alpha), few)
        )
        seen = critical * self.deviation / np.sqrt(problems)
        # A share alpha of problem sets miss a kind of problem this common: 3 / problems at 5%.
        missed = 1 - self.alpha ** (1 / problems)

        def width(side: int) -> Floats:
            unseen = missed * (1 - side * self.mean)
            # Where a few problems make the variance, it is underestimated along their tail.
            tail = np.maximum(side * self.lean, 0) * unseen
            return np.maximum(np.hypot(seen, tail), unseen)

        return Band(
            self.mean, np.maximum(self.mean - width(-1), -1), np.minimum(self.mean + width(1), 1)
        )


def level(comparisons: int) -> float:
    """Bonferroni's: with each of this many bands at this level, all hold with a chance of 95%."""
    return 1 - ALPHA / comparisons


def summarise(differences: Floats, comparisons: int = 1) -> Differences:
    """`differences` has a row for each problem and a column for each k.

    `comparisons` is how many bands, this one included, share the chance of a miss.
    """
    mean = differences.mean(axis=0)
    centred = differences - mean
    squares = centred**2
    deviation = np.sqrt(squares.sum(axis=0) / max(len(differences) - 1, 1))
    varies = deviation > NO_VARIANCE
    lean = np.divide(
        (squares * centred).sum(axis=0),
        (squares * np.abs(centred)).sum(axis=0),
        out=np.zeros_like(mean),
        where=varies,
    )
    sizes = differences**2
    differing = np.divide(
        sizes.mean(axis=0) ** 2, (sizes**2).mean(axis=0), out=np.ones_like(mean), where=varies
    )
    alpha = ALPHA / comparisons
    replicates = min(REPLICATES * comparisons, MOST_REPLICATES)
    critical = critical_value(differences[:, varies], alpha, replicates)
    return Differences(mean, deviation, lean, differing, critical, alpha)


def pointwise_critical(alpha: float) -> float:
    return round(NormalDist().inv_cdf(1 - alpha / 2), 6)


def critical_value(differences: Floats, alpha: float, replicates: int) -> float:
    """The 1 - alpha quantile of the largest standardised error over k, by Gaussian multipliers."""
    if not differences.size:
        return pointwise_critical(alpha)
    # Equal rows share one multiplier. That is faster, and the problems' order cannot matter.
    rows, copies = np.unique(differences, axis=0, return_counts=True)
    scores = (rows - np.average(rows, axis=0, weights=copies)) * np.sqrt(copies)[:, None]
    scores /= np.linalg.norm(scores, axis=0)
    random = np.random.default_rng(0)
    largest = [
        np.abs(random.standard_normal((REPLICATES_AT_ONCE, len(rows))) @ scores).max(axis=1)
        for _ in range(replicates // REPLICATES_AT_ONCE)
    ]
    return max(float(np.quantile(largest, 1 - alpha)), pointwise_critical(alpha))


def student(z: float, freedom: int | Floats) -> Floats:
    """Student's quantile with the same tail as the normal quantile `z`."""
    return -stdtrit(freedom, ndtr(-z))


@dataclass(frozen=True)
class Estimate:
    mean: float
    low: float
    high: float
    problems: int


def difference(before: Sequence[float], after: Sequence[float], comparisons: int = 1) -> Estimate:
    """Each has a rate for every problem. The interval is the verdict's band, at a single k."""
    changes = np.subtract(after, before, dtype=np.float64)[:, None]
    band = summarise(changes, comparisons).band(len(changes))
    return Estimate(float(band.mean[0]), float(band.low[0]), float(band.high[0]), len(changes))


def rate(shares: Sequence[float], comparisons: int = 1) -> Estimate:
    """Measured from the nearer of 0 and 1, so that the band allows for the rarer outcome."""
    end = float(np.mean(shares) > 0.5)
    found = difference([end] * len(shares), shares, comparisons)
    low, high = max(end + found.low, 0.0), min(end + found.high, 1.0)
    return Estimate(float(np.mean(shares)), low, high, len(shares))
