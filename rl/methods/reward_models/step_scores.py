"""How well a reward model's step scores find errors, and tell right solutions from wrong."""

from collections.abc import Sequence
from itertools import pairwise

import numpy as np

THRESHOLD = 0.5


def first_below(scores: Sequence[float]) -> int | None:
    """The first step that a model, or a label, calls wrong. Place 0 is the bare problem."""
    return next((at for at, score in enumerate(scores) if at and score < THRESHOLD), None)


def largest_drop(scores: Sequence[float]) -> int:
    """The step that costs the most. Unlike a threshold, this suits a chance of success too."""
    return 1 + int(np.argmax([before - after for before, after in pairwise(scores)]))


def area_under_roc(scores: Sequence[float], correct: Sequence[bool]) -> float | None:
    """The chance that a right solution outscores a wrong one, with a tie as a half."""
    from scipy.stats import mannwhitneyu  # slow to import, and few reports need it

    values, is_right = np.asarray(scores), np.asarray(correct, bool)
    right, wrong = values[is_right], values[~is_right]
    if not (len(right) and len(wrong)):
        return None
    wins = mannwhitneyu(right, wrong, method="asymptotic").statistic
    return float(wins / len(right) / len(wrong))
