"""Two models at equal tokens: the one that writes less gets more samples."""

from dataclasses import dataclass

import numpy as np

from rl.verdict.statistics.band import Band, summarise
from rl.verdict.statistics.passk import Counts, Floats, pass_at_k

ROUNDING = 1e-9


@dataclass(frozen=True, eq=False)
class EqualTokens:
    """Index 0 is the cost of one sample of the model that writes more."""

    budgets: Floats  # tokens for a problem
    base_k: Floats
    trained_k: Floats
    base: Floats  # pass@k at those
    trained: Floats
    band: Band


def pass_between(counts: Counts, ks: Floats) -> Floats:
    """Each problem's pass@k, where a k of 2.3 is 3 tries with chance 0.3, and otherwise 2."""
    most = int(counts.samples.min())
    below = np.clip(np.floor(ks).astype(int), 1, most)
    above = np.minimum(below + 1, most)
    passes, part = pass_at_k(counts, int(above.max())), ks - below
    return passes[:, below - 1] + part * (passes[:, above - 1] - passes[:, below - 1])


def at_equal_tokens(
    base: Counts, trained: Counts, base_cost: float, trained_cost: float, comparisons: int = 1
) -> EqualTokens | None:
    """A cost is the mean tokens of a sample. None if no budget lies within both models' samples."""
    step = max(base_cost, trained_cost)
    most = min(base.samples.min() * base_cost, trained.samples.min() * trained_cost)
    if not (count := int(most / step + ROUNDING)):
        return None
    ks = np.arange(1.0, count + 1)
    base_k, trained_k = ks * (step / base_cost), ks * (step / trained_cost)
    before, after = pass_between(base, base_k), pass_between(trained, trained_k)
    band = summarise(after - before, comparisons).band(len(base))
    return EqualTokens(ks * step, base_k, trained_k, before.mean(axis=0), after.mean(axis=0), band)
