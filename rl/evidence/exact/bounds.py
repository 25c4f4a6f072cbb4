"""pass@k for any k, from bounds on each problem's chance of success."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import pairwise

import numpy as np

from rl.verdict.statistics.passk import Floats

LARGEST_K = 10**6
SAME = 0.005  # curves that are closer than this have not crossed


@dataclass(frozen=True)
class Crossing:
    k: int  # from here on, the other model's lower bound leads
    leader: str
    certain_from: int | None  # where that lower bound passes the other's upper bound


def pass_at_k_of(chances: Floats, ks: Sequence[int]) -> list[float]:
    """The mean over problems of 1 - (1 - p)^k."""
    with np.errstate(divide="ignore"):
        misses = np.log1p(-np.minimum(chances, 1))
    return (0.0 - np.expm1(np.outer(ks, misses)).mean(axis=1)).tolist()


def log_spaced_ks(count: int) -> list[int]:
    return np.unique(np.geomspace(1, LARGEST_K, count).round().astype(int)).tolist()


def crossings(base: Floats, trained: Floats) -> list[Crossing]:
    """Where the lead changes, to within 1%. Each has a row of `[low, high]` for each problem."""
    ks = log_spaced_ks(1400)
    models = {"base": base, "trained": trained}
    low, high = (
        {m: np.array(pass_at_k_of(b[:, end], ks)) for m, b in models.items()} for end in (0, 1)
    )
    lead = low["trained"] - low["base"]
    clear = np.flatnonzero(abs(lead) > SAME)
    found = []
    for before, after in pairwise(clear):
        if lead[before] * lead[after] < 0:
            at = before + int(np.argmax(lead[before:] * lead[before] <= 0))
            leader, other = ("trained", "base") if lead[after] > 0 else ("base", "trained")
            certain = np.flatnonzero(low[leader][at:] > high[other][at:])
            found.append(Crossing(ks[at], leader, ks[at + certain[0]] if len(certain) else None))
    return found
