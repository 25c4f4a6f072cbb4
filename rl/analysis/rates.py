"""Intervals over problems for a rate, and for a paired difference of two rates."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from rl.analysis.band import summarise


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
