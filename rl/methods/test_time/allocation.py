"""Test-time compute: how to allocate it over levels of difficulty, and how accuracy scales."""

from collections.abc import Sequence
from itertools import combinations
from statistics import fmean

import numpy as np

from rl.verdict.statistics.passk import Floats

GRID = 2000  # costs are rounded up to this fraction of the budget


def allocate(gains: Floats, costs: Floats, budget: float) -> list[int]:
    """An option for each level: the most accuracy within a mean number of tokens.

    `gains` and `costs` are (level, option), as each level's part of the overall mean.
    Of equal plans the cheaper is taken, and the cheapest of all if none is within the budget.
    """
    units = np.ceil(costs / budget * GRID - 1e-9).astype(int)
    best: dict[int, tuple[float, list[int]]] = {0: (0.0, [])}  # by the units used so far
    for level_gains, level_units in zip(gains.tolist(), units.tolist(), strict=True):
        longer: dict[int, tuple[float, list[int]]] = {}
        for used, (gained, plan) in best.items():
            for option, (gain, cost) in enumerate(zip(level_gains, level_units, strict=True)):
                if used + cost <= GRID and gained + gain > longer.get(used + cost, (-1,))[0]:
                    longer[used + cost] = gained + gain, [*plan, option]
        best = longer
    if not best:
        return costs.argmin(axis=1).tolist()
    return best[max(best, key=lambda used: (round(best[used][0], 9), -used))][1]


def scaling(thinking: Sequence[float], accuracy: Sequence[float]) -> float | None:
    """The mean slope over all pairs of budgets. Pairs that thought equally long have none."""
    pairs = combinations(zip(thinking, accuracy, strict=True), 2)
    slopes = [(high - low) / (b - a) for (a, low), (b, high) in pairs if a != b]
    return fmean(slopes) if slopes else None
