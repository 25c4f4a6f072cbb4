"""A quick version of the simulations behind the tables in docs/verdict.md."""

import numpy as np
import pytest

from rl.analysis.band import summarise
from rl.analysis.power import detectable_gain, simulated_differences
from scripts.calibration import SIZES, WORLDS, false_calls, gain, reweighting, seed_trials


@pytest.mark.parametrize("problems", SIZES)
@pytest.mark.parametrize("world", WORLDS)
def test_a_model_against_itself_is_rarely_called_different(world, problems):
    trials = 200 if problems < 100 else 50
    simulation_error = np.sqrt(0.05 * 0.95 / trials)
    assert false_calls(world, problems, trials) <= 0.05 + simulation_error


def test_a_real_gain_is_found_and_lies_in_the_band():
    found, missed = gain(0.10, 120, 100)
    assert found >= 0.8
    assert missed <= 0.07


def test_pure_reweighting_is_recognised():
    found, ahead = reweighting(0, 120, 40)
    assert found >= 0.8
    assert ahead == 1


@pytest.mark.parametrize(("seeds", "spread"), [(2, 0.1), (3, 0), (10, 0.1)])
def test_the_band_over_seeds_holds_where_seeds_differ_and_their_mean_is_nothing(seeds, spread):
    trials = 60
    *_, missed = seed_trials(seeds, 0, spread, trials)
    assert missed <= 0.05 + np.sqrt(0.05 * 0.95 / trials)


def test_a_gain_that_seeds_share_is_found_and_lies_in_their_band():
    found, _, missed = seed_trials(5, 0.2, 0.03, 30)
    assert found >= 0.8
    assert missed <= 0.1


def test_the_gain_that_the_doctor_calls_detectable_is_mostly_detected():
    gain, random = detectable_gain(100, 8), np.random.default_rng(1)
    bands = (summarise(simulated_differences(random, 100, 8, gain)).band(100) for _ in range(100))
    assert 65 <= sum(band.low[-1] > 0 for band in bands) <= 95
    assert detectable_gain(500, 8) < gain < detectable_gain(100, 8, comparisons=5)
    assert detectable_gain(5, 8) is None
