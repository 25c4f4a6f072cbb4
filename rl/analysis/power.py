"""The smallest gain at k = K that a test set of some size would show as `expanded`."""

from bisect import bisect_left
from statistics import NormalDist

import numpy as np

from rl.analysis.band import summarise
from rl.analysis.passk import Counts, Floats, pass_at_k

POWER = 0.8
POPULATION, MOST_K, LARGEST_GAIN = 2000, 32, 0.5


def simulated_differences(
    random: np.random.Generator, problems: int, k: int, gain: float
) -> Floats:
    """Half the problems are never solved, and `gain` of all go from that half to always solved.

    The others keep their rates, which are of every size, and so differ by sampling noise alone.
    """
    kind = random.random(problems)
    before = np.where(kind < LARGEST_GAIN, 0, random.beta(0.4, 0.8, problems))
    base, trained = (
        pass_at_k(Counts(np.full(problems, k), random.binomial(k, rates)), k)
        for rates in (before, np.where(kind < gain, 1 - 0.01 ** (1 / k), before))
    )
    return trained - base


def detectable_gain(problems: int, samples: int, comparisons: int = 1) -> float | None:
    """To a hundredth. None if not even the largest would show."""

    def is_detected(hundredths: int) -> bool:
        random, k = np.random.default_rng(0), min(samples, MOST_K)
        found = summarise(
            simulated_differences(random, POPULATION, k, hundredths / 100), comparisons
        )
        noise = NormalDist().inv_cdf(POWER) * found.deviation[-1] / np.sqrt(problems)
        return bool(found.band(problems).low[-1] > noise)

    gains = range(1, round(100 * LARGEST_GAIN) + 1)
    at = bisect_left(gains, True, key=is_detected)
    return gains[at] / 100 if at < len(gains) else None
