from itertools import product

import numpy as np
import pytest

from rl.verdict.statistics.passk import Counts, pass_at_k
from rl.verdict.statistics.stopping import next_total, stopped_count


@pytest.mark.parametrize(("first", "max_k"), [(1, 12), (8, 11), (10, 12), (9, 9)])
def test_the_stopped_estimator_is_exactly_unbiased(first, max_k):
    outcomes = list(product([False, True], repeat=max_k))
    stopped = [stopped_count(first, sum(each[:first]), each[first:], max_k) for each in outcomes]
    estimates = pass_at_k(Counts(*np.array(stopped).T, stopped_at=max_k), max_k)
    successes = np.sum(outcomes, axis=1)
    for rate in (0.05, 0.5, 0.9):
        chances = rate**successes * (1 - rate) ** (max_k - successes)
        truth = 1 - (1 - rate) ** np.arange(1, max_k + 1)
        assert chances @ estimates == pytest.approx(truth, abs=1e-12)


def test_sampling_goes_on_until_the_eighth_success_or_max_k():
    assert stopped_count(16, 8, [], 256) == (16, 8)
    assert stopped_count(16, 6, [True, False], 256) is None
    assert stopped_count(16, 6, [True, False, True, True], 256) == (18, 7)
    assert stopped_count(16, 0, [False] * 16, 32) == (32, 0)


def test_batches_double_up_to_max_k():
    assert [next_total(tried, 100) for tried in (16, 24, 32, 64)] == [32, 32, 64, 100]
