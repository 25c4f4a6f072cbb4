"""Two models on the same problems: what each solves, the verdict, and what a control explains."""

import math
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

import numpy as np
from numpy.typing import NDArray

from rl.analysis.band import Band, Differences, summarise
from rl.analysis.passk import Counts, pass_at_k

Outcome = Literal["expanded", "narrowed", "reweighted", "unchanged", "inconclusive"]

DEFAULT_MARGIN = 0.03
MOST_PROBLEMS = 1_000_000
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


def guessing_pass_at_k(golds: Sequence[str], k: int) -> float:
    """The pass@k of a guesser who never reads the problem, and draws other problems' answers."""
    if len(golds) < 2:
        return 0.0
    others = len(golds) - 1
    solved = sum(n * (1 - (1 - (n - 1) / others) ** k) for n in Counter(golds).values())
    return solved / len(golds)


def decide(band: Band, margin: float) -> Outcome:
    if band.low[-1] > 0:
        return "expanded"
    if band.high[-1] < 0:
        return "narrowed"
    if band.low[0] > 0 and band.high[-1] <= margin:
        return "reweighted"
    if band.low.min() >= -margin and band.high.max() <= margin:
        return "unchanged"
    return "inconclusive"


def problems_to_settle(differences: Differences, problems: int, margin: float) -> int | None:
    """About how many problems in all would give a verdict, if they were like those seen."""
    while problems < MOST_PROBLEMS:
        # The next number with two significant digits: more would be false precision.
        step = 10 ** max(int(math.log10(problems)) - 1, 0)
        problems = (problems // step + 1) * step
        if decide(differences.band(problems), margin) != "inconclusive":
            return problems
    return None


@dataclass(frozen=True)
class Comparison:
    k: int
    margin: float
    band: Band
    verdict: Outcome
    problems_needed: int | None  # only where the verdict is inconclusive
    coverage: Coverage
    noise_floor: NoiseFloor | None  # the base against itself

    @property
    def ahead(self) -> dict[str, list[list[int]]]:
        """For each model, the first and last k of every stretch where the band has it ahead."""
        return {"trained": stretches(self.band.low > 0), "base": stretches(self.band.high < 0)}


def stretches(flags: NDArray[np.bool_]) -> list[list[int]]:
    edges = np.flatnonzero(np.diff(flags, prepend=False, append=False))
    return [[int(start) + 1, int(end)] for start, end in edges.reshape(-1, 2)]


def compare(
    base: Counts, trained: Counts, k: int, margin: float = DEFAULT_MARGIN, comparisons: int = 1
) -> Comparison:
    """Row i of `base` and of `trained` must be the same problem."""
    differences = summarise(pass_at_k(trained, k) - pass_at_k(base, k), comparisons)
    band = differences.band(len(base))
    verdict = decide(band, margin)
    is_open = verdict == "inconclusive"
    needed = problems_to_settle(differences, len(base), margin) if is_open else None
    return Comparison(k, margin, band, verdict, needed, coverage(base, trained), noise_floor(base))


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
