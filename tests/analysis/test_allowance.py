import numpy as np

from rl.verdict.statistics.band import summarise
from rl.verdict.statistics.passk import Counts, pass_at_k

ARMS, PROBLEMS, K, STUDIES = 10, 150, 2, 80


def test_false_leads_stay_rare_over_a_whole_study():
    """No arm differs from the base, so any lead at K is false."""
    random = np.random.default_rng(0)
    rate = 1 - 0.5 ** (1 / K)  # every problem is a toss-up at K, where noise is largest
    false = {1: 0, ARMS: 0}
    for _ in range(STUDIES):
        base, *arms = (
            pass_at_k(Counts(np.full(PROBLEMS, K), random.binomial(K, rate, PROBLEMS)), K)
            for _ in range(ARMS + 1)
        )
        for comparisons in false:
            bands = (summarise(arm - base, comparisons).band(PROBLEMS) for arm in arms)
            false[comparisons] += any(band.low[-1] > 0 or band.high[-1] < 0 for band in bands)
    assert false[ARMS] / STUDIES <= 0.05
    assert false[1] / STUDIES >= 0.10
