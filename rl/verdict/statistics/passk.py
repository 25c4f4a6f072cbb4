"""Unbiased pass@k, and the other metrics that each problem's counts give."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from rl.core.types import UserError

Floats = NDArray[np.float64]
Ints = NDArray[np.int64]
ACCURACY_BINS = ("0", *(f"({i / 10:g}, {(i + 1) / 10:g}]" for i in range(9)), "(0.9, 1)", "1")


@dataclass(frozen=True, eq=False)
class Counts:
    """For each problem, how many samples one model drew and how many were correct."""

    samples: Ints
    correct: Ints
    # Set where sampling stopped early on solved problems: these counts give pass@k up to this k,
    # and no other metric. See `stopping`.
    stopped_at: int | None = None

    @property
    def max_k(self) -> int:
        return self.stopped_at or int(self.samples.min())

    def __len__(self) -> int:
        return len(self.samples)

    def take(self, rows: Ints) -> "Counts":
        return Counts(self.samples[rows], self.correct[rows], self.stopped_at)


def pass_at_k(counts: Counts, k: int) -> Floats:
    """1 - C(n-c, j) / C(n, j), with a row for each problem and a column for each j = 1..k."""
    fewest = counts.max_k
    if not 1 <= k <= fewest:
        raise UserError(
            f"k is {k}, and must be from 1 to {fewest}, the fewest samples that any problem has. "
            "Choose a k in that range, or draw more samples."
        )
    # The chance that j draws without replacement all miss, as a product: no binomial overflows.
    left = np.maximum(counts.samples[:, None] - np.arange(k), 1)
    return 1 - np.cumprod(np.maximum(left - counts.correct[:, None], 0) / left, axis=1)


def pass_hat_k(counts: Counts, k: int) -> Floats:
    """The mean of C(c, j) / C(n, j) for j = 1..k: the chance that all of j tries are right."""
    failures = Counts(counts.samples, counts.samples - counts.correct)
    return 1 - pass_at_k(failures, k).mean(axis=0)


def cover(counts: Counts, tau: float) -> float:
    """The share of problems on which at least `tau` of the samples are right."""
    return float(np.mean(counts.correct / counts.samples >= tau))


def accuracy_histogram(counts: Counts) -> Ints:
    """How many problems fall in each of `ACCURACY_BINS`."""
    tenths = -(-10 * counts.correct // counts.samples)  # rounded up, in integers: edges are exact
    bins = tenths + (counts.correct == counts.samples)
    return np.bincount(bins, minlength=len(ACCURACY_BINS))
