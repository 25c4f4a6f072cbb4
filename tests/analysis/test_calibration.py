"""A quick version of the simulations behind the tables in docs/verdict.md."""

import numpy as np
import pytest

from rl.verdict.statistics.seeds import band_over_seeds
from scripts import calibration
from scripts.calibration import EASY, HARD, odds_times, share_called, sharpened, taught, trials


@pytest.mark.parametrize("truth", [odds_times(10), odds_times(100), sharpened])
def test_reweighting_is_not_called_expanded(truth):
    assert share_called(trials(20, truth), "expanded") <= 0.05


@pytest.mark.parametrize("shape", [EASY, HARD])
def test_new_problems_are_found(shape):
    assert share_called(trials(20, taught(0.1), shape=shape), "expanded") >= 0.95


def test_no_change_gets_an_answer():
    assert share_called(trials(20, odds_times(1)), "not expanded", "unchanged") >= 0.9


def test_a_base_that_guesses_does_not_hide_new_problems():
    assert share_called(trials(10, taught(0.1), shape=EASY, guess=0.001), "inconclusive") >= 0.9


def test_seeds_that_all_learn_new_problems_are_expanded():
    assert share_called(trials(5, calibration.seeds_taught(0.15, 0, 3)), "expanded") == 1


@pytest.mark.parametrize("case", calibration.BAND_CASES)
def test_the_band_rarely_misses(case):
    simulation_error = np.sqrt(0.05 * 0.95 / 300)
    assert calibration.band_misses(calibration.BAND_CASES[case], 30, 300) <= 0.05 + simulation_error


@pytest.mark.parametrize("seeds", [2, 10])
def test_the_band_over_seeds_holds_where_seeds_differ_and_their_mean_is_nothing(seeds):
    random, misses = np.random.default_rng(0), 0
    for _ in range(100):
        differences = random.normal(0, 0.1, (seeds, 1, 1)) + random.normal(0, 0.1, (seeds, 30, 1))
        band = band_over_seeds(differences)
        misses += not band.low[0] <= 0 <= band.high[0]
    assert misses <= 7
