"""Two models on the same problems: what each solves, and what a control explains of the gap."""

from dataclasses import dataclass
from typing import Literal

import numpy as np
from numpy.typing import NDArray

from rl.verdict.statistics.band import Band, summarise
from rl.verdict.statistics.passk import Counts, pass_at_k

Closure = Literal[
    "no gap", "opposite effect", "no clear effect", "closes part", "may close", "closes"
]


@dataclass(frozen=True)
class Coverage:
    both: int
    base_only: int
    trained_only: int
    neither: int


@dataclass(frozen=True)
class NoiseFloor:
    """Of two disjoint sets of `samples` from one model, the first alone solves `problems`."""

    samples: int
    problems: float


def coverage(base: Counts, trained: Counts) -> Coverage:
    before, after = base.correct > 0, trained.correct > 0
    cells = (before & after, before & ~after, ~before & after, ~before & ~after)
    return Coverage(*(int(cell.sum()) for cell in cells))


def noise_floor(counts: Counts) -> NoiseFloor | None:
    half = int(counts.samples.min()) // 2
    if not half:
        return None
    # Solved by the two halves together but not by the second: the exact mean over all splits.
    solved = pass_at_k(counts, 2 * half).sum(axis=0)
    return NoiseFloor(half, float(solved[-1] - solved[half - 1]))


def paired_band(base: Counts, trained: Counts, k: int, comparisons: int = 1) -> Band:
    """For trained minus base, at 1..k. Row i of both must be the same problem."""
    return summarise(pass_at_k(trained, k) - pass_at_k(base, k), comparisons).band(len(base))


def ahead(band: Band) -> dict[str, list[list[int]]]:
    """For each model, the first and last k of every stretch where the band has it ahead."""
    return {"trained": stretches(band.low > 0), "base": stretches(band.high < 0)}


def stretches(flags: NDArray[np.bool_]) -> list[list[int]]:
    edges = np.flatnonzero(np.diff(flags, prepend=False, append=False))
    return [[int(start) + 1, int(end)] for start, end in edges.reshape(-1, 2)]


def closure(gap: Band, moved: Band, left: Band, k: int, margin: float) -> Closure:
    """`gap` is trained minus base, `moved` control minus base, and `left` trained minus control.

    Each step up needs a band that excludes something, so noise alone can close nothing.
    """
    at = k - 1
    if gap.low[at] <= 0 <= gap.high[at]:
        return "no gap"
    sign = 1 if gap.mean[at] > 0 else -1
    least_moved, most_moved = sorted((sign * moved.low[at], sign * moved.high[at]))
    least_left, most_left = sorted((sign * left.low[at], sign * left.high[at]))
    if most_moved < 0:
        return "opposite effect"
    if least_moved <= 0:
        return "no clear effect"
    if least_left > 0:
        return "closes part"
    return "closes" if most_left <= margin else "may close"
