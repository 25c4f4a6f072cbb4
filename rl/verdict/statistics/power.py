"""The smallest share of new problems that a test set of some size would show as `expanded`."""

from scipy.special import betaincinv

from rl.verdict.statistics.novelty import share_bounds
from rl.verdict.statistics.verdict import EXPANDED_ABOVE

POWER = 0.8


def detectable_share(problems: int, comparisons: int = 1) -> float | None:
    """For new problems that the trained model solves reliably. None if no share would show."""
    for needed in range(1, problems + 1):
        if share_bounds(needed, needed, problems, comparisons).low > EXPANDED_ABOVE:
            # The share at which a test set holds that many with the chance `POWER`.
            return float(betaincinv(needed, problems - needed + 1, POWER))
    return None
