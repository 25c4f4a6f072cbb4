from itertools import combinations
from math import comb

import numpy as np
import passk_inference
import pytest

from rl.core.types import UserError
from rl.verdict.statistics.band import student, summarise
from rl.verdict.statistics.gap import Coverage, coverage, noise_floor, paired_band
from rl.verdict.statistics.passk import Counts, pass_at_k


def counts(correct, samples=32):
    return Counts(np.full(len(correct), samples), np.array(correct))


@pytest.mark.parametrize(("n", "c"), [(1, 0), (1, 1), (10, 3), (128, 1), (2000, 7), (64, 64)])
def test_pass_at_k_is_the_exact_formula(n, c):
    exact = [1 - comb(n - c, k) / comb(n, k) for k in range(1, n + 1)]
    assert pass_at_k(counts([c], n), n)[0] == pytest.approx(exact, abs=1e-12)


@pytest.mark.parametrize("k", [0, 33])
def test_an_impossible_k_is_refused(k):
    with pytest.raises(UserError, match="from 1 to 32"):
        pass_at_k(counts([1]), k)


@pytest.mark.parametrize("trained_samples", [64, 100])
def test_with_many_problems_the_band_is_that_of_passk_inference(trained_samples):
    random = np.random.default_rng(1)
    rates = random.beta(0.4, 0.6, 1000)
    base = counts(random.binomial(64, rates), 64)
    sharper = rates**2 / (rates**2 + 0.3 * (1 - rates) ** 2)
    trained = counts(random.binomial(trained_samples, sharper), trained_samples)
    oracle = passk_inference.compare(base.correct, base.samples, trained.correct, trained.samples)
    band = paired_band(base, trained, 64)
    assert band.mean == pytest.approx(oracle["mean"], abs=1e-10)
    assert band.low == pytest.approx(oracle["lower"], abs=0.002)
    assert band.high == pytest.approx(oracle["upper"], abs=0.002)


def test_the_order_of_problems_does_not_move_the_band():
    random = np.random.default_rng(2)
    differences = random.integers(-4, 5, (50, 8)) / 4
    first, second = (summarise(d).band(50) for d in (differences, random.permutation(differences)))
    assert first.low == pytest.approx(second.low, abs=1e-12)


@pytest.mark.parametrize(("freedom", "quantile"), [(4, 2.776), (9, 2.262), (29, 2.045)])
def test_student_quantiles(freedom, quantile):
    assert student(1.959964, freedom) == pytest.approx(quantile, abs=0.002)


@pytest.mark.parametrize("problems", [30, 120, 500])
def test_no_variance_is_bounded_by_about_three_over_problems(problems):
    band = paired_band(counts([0] * problems), counts([0] * problems), 32)
    assert band.high == pytest.approx(3 / problems, rel=0.06)
    assert band.low == pytest.approx(-3 / problems, rel=0.06)


@pytest.mark.parametrize(("gains", "is_ahead"), [(6, True), (5, False)])
def test_five_heads_in_a_row_are_not_rare_enough(gains, is_ahead):
    band = paired_band(counts([0] * 120), counts([9] * gains + [0] * (120 - gains)), 32)
    assert (band.low[-1] > 0) == is_ahead


def test_coverage():
    found = coverage(counts([1, 2, 3, 0, 0, 0, 0]), counts([5, 0, 0, 1, 1, 1, 0]))
    assert found == Coverage(both=1, base_only=2, trained_only=3, neither=1)


def test_the_noise_floor_is_the_mean_over_all_splits():
    halves = [set(half) for half in combinations(range(6), 3)]
    alone = sum(set(range(c)) <= half for c in (1, 2, 5) for half in halves) / len(halves)
    assert noise_floor(counts([0, 1, 2, 5], 6)).problems == pytest.approx(alone)
    assert noise_floor(counts([1], 1)) is None
