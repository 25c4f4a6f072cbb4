"""Two models on the same problems: curves, band, verdict and coverage."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from rl.analysis.band import Band, summarise
from rl.analysis.coverage import Coverage, NoiseFloor, coverage, noise_floor
from rl.analysis.passk import Counts, pass_at_k
from rl.analysis.verdict import DEFAULT_MARGIN, Outcome, decide, problems_to_settle


@dataclass(frozen=True)
class Comparison:
    k: int
    margin: float
    comparisons: int  # the number of comparisons that the band's level allows for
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
    unsettled = verdict == "inconclusive"
    return Comparison(
        k=k,
        margin=margin,
        comparisons=comparisons,
        band=band,
        verdict=verdict,
        problems_needed=problems_to_settle(differences, len(base), margin) if unsettled else None,
        coverage=coverage(base, trained),
        noise_floor=noise_floor(base),
    )
