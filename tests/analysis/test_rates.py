import numpy as np
import pytest

from rl.verdict.statistics.band import difference, rate


@pytest.mark.parametrize("truth", [0.03, 0.5, 0.9])
def test_a_rates_interval_covers_the_truth(truth):
    random = np.random.default_rng(0)
    found = [rate(random.binomial(1, truth, 40).tolist()) for _ in range(300)]
    assert np.mean([each.low <= truth <= each.high for each in found]) >= 0.93
    assert all(0 <= each.low <= each.mean <= each.high <= 1 for each in found)


def test_agreement_on_every_problem_leaves_about_three_in_n():
    assert rate([0.0] * 100).high == pytest.approx(0.03, abs=0.001)
    assert rate([1.0] * 100).low == pytest.approx(0.97, abs=0.001)


def test_pairing_removes_the_spread_between_problems():
    before = np.linspace(0, 0.9, 100)
    found = difference(before.tolist(), (before + 0.05).tolist())
    assert found.mean == pytest.approx(0.05)
    assert found.low > 0
