"""The base's chance of success, from the right samples of two models. All chances are logs."""

import math
from collections.abc import Sequence

import numpy as np

from rl.analysis.passk import Floats

TINY = -30.0  # below this, 1 - (1 - p)^n is n p to every digit


def log_terms(base: Floats, trained: Floats, base_samples: int, trained_samples: int) -> Floats:
    """For each distinct right text: the base's chance of it, over the chance that it was drawn.

    Their sum is unbiased for the base's chance of success (Horvitz and Thompson's estimator).
    """
    with np.errstate(divide="ignore", invalid="ignore"):
        rare = np.logaddexp(math.log(base_samples) + base, math.log(trained_samples) + trained)
        missed = base_samples * np.log1p(-np.exp(np.minimum(base, 0)))
        missed += trained_samples * np.log1p(-np.exp(np.minimum(trained, 0)))
        drawn = np.where(rare < TINY, rare, np.log(-np.expm1(missed)))
        return np.where(np.isneginf(base), -np.inf, base - drawn)


def implied_pass_at_k(log_chances: Sequence[float], k: int) -> float:
    """An estimate above 1, which an unbiased one can be, stands for 1."""
    with np.errstate(divide="ignore"):
        return float(-np.expm1(k * np.log1p(-np.exp(np.minimum(log_chances, 0)))).mean()) + 0.0


def unseen_rate(samples: int) -> float:
    """With no success in this many samples, the rate is below this at 95%: about 3 / samples."""
    return -math.expm1(math.log(0.05) / samples)
