"""A band over training seeds and problems together. docs/verdict.md gives its calibration."""

import math

import numpy as np

from rl.verdict.statistics.band import Band, student, summarise
from rl.verdict.statistics.passk import Floats


def band_over_seeds(differences: Floats, comparisons: int = 1) -> Band:
    """For the mean over all seeds and problems. `differences` is by seed, problem and k.

    Seeds share the luck of the problems and of the base's samples, so averaging them leaves that
    in the band over problems. Their own spread is added in quadrature, at its own quantile.
    """
    seeds, problems, _ = differences.shape
    summary = summarise(differences.mean(axis=0), comparisons)
    band = summary.band(problems)
    if seeds < 2:
        return band
    # Sampling noise is in both terms. An estimate of it could be taken out, but would hide a real
    # spread whenever a few seeds happen to lie close together.
    error = differences.mean(axis=1).std(axis=0, ddof=1) / math.sqrt(seeds)
    between = student(summary.critical, seeds - 1) * error
    low = band.mean - np.hypot(band.mean - band.low, between)
    high = band.mean + np.hypot(band.high - band.mean, between)
    return Band(band.mean, np.maximum(low, -1), np.minimum(high, 1))
