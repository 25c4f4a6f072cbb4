from dataclasses import replace

import numpy as np
import pytest
from scipy.stats import binom, binomtest

from rl.verdict.statistics.novelty import BASE_TRIES, Novelty, Share, is_solved, share_bounds
from rl.verdict.statistics.passk import Counts
from rl.verdict.statistics.power import detectable_share
from rl.verdict.statistics.verdict import Judgement, Trend, decide, next_tries

FLAT = Trend(base_ahead=False, rose=False, within_margin=False)
ROSE = FLAT._replace(rose=True)


def evaluated(correct, samples=32, guess_rate=0.0):
    counts = Counts(np.full(len(correct), samples), np.array(correct))
    return counts, np.full(len(correct), guess_rate)


def with_new(new, problems=120, base_samples=BASE_TRIES):
    """The trained model always succeeds. So does the base, except on the first `new` problems."""
    base = evaluated([0] * new + [base_samples] * (problems - new), base_samples)
    return Novelty.of(base, evaluated([32] * problems))


@pytest.mark.parametrize(
    ("low", "high", "trend", "verdict"),
    [
        (0.011, 0.04, Trend(True, True, True), "expanded"),
        (0.01, 0.2, Trend(True, True, True), "narrowed"),
        (0, 0.049, Trend(False, True, True), "reweighted"),
        (0, 0.049, Trend(False, False, True), "unchanged"),
        (0, 0.049, Trend(False, False, False), "not expanded"),
        (0.01, 0.05, Trend(False, True, True), "inconclusive"),
    ],
)
def test_the_first_row_that_applies_is_the_verdict(low, high, trend, verdict):
    assert decide(Share(low, high), trend) == verdict


@pytest.mark.parametrize("new", [0, 1, 7, 120])
@pytest.mark.parametrize("comparisons", [1, 5])
def test_whole_weights_give_the_clopper_pearson_bounds(new, comparisons):
    exact = binomtest(new, 120).proportion_ci(1 - 0.1 / comparisons)
    assert with_new(new).share(comparisons) == pytest.approx(tuple(exact), abs=1e-9)


def test_ruling_out_five_percent_takes_59_problems():
    assert share_bounds(0, 0, 59).high < 0.05 < share_bounds(0, 0, 58).high


def test_a_problem_is_open_until_the_base_has_failed_it_4096_times():
    short, full = with_new(12, base_samples=BASE_TRIES - 1), with_new(12)
    assert (short.is_new.sum(), short.is_open.sum(), short.share().low) == (0, 12, 0)
    assert (full.is_new.sum(), full.is_open.sum()) == (12, 0)


def test_under_other_settings_a_success_counts_and_a_failure_does_not():
    elsewhere = evaluated([1, 0], BASE_TRIES)
    novelty = Novelty.of(evaluated([0, 0]), evaluated([32, 32]), [elsewhere])
    assert novelty.is_open.tolist() == [False, True]
    assert not novelty.is_new.any()


def study(seed):
    """A random judgement, and the running count of the base's successes on further tries."""
    random = np.random.default_rng(seed)
    problems, guess_rate = random.choice([20, 70, 120]), random.choice([0, 0.001])
    is_hard = random.random(problems) < random.uniform(0, 0.15)
    rates = np.where(is_hard, random.choice([0, 2e-4, 3e-3], problems), 0.5)
    base = evaluated(random.binomial(32, rates), guess_rate=guess_rate)
    seeds = []
    for _ in range(random.integers(1, 3)):
        trained = random.binomial(32, random.uniform(0, 0.6, problems))
        seeds.append(Novelty.of(base, evaluated(trained, guess_rate=guess_rate)))
    successes = (random.random((problems, BASE_TRIES + 1)) < rates[:, None]).cumsum(axis=1)
    return Judgement(seeds, Trend(*(random.random(3) < [0.2, 0.5, 0.5]))), successes


def rounds(judgement, successes, cap):
    """Yields the judgement at the start and after each round, until no tries are left to draw."""
    yield judgement
    rows = np.arange(len(successes))
    while True:
        more, tried = np.zeros_like(rows), judgement.seeds[0].base.samples
        for novelty in judgement.seeds:
            for row, count in next_tries(novelty, cap).items():
                more[row] = count
        if not more.any():
            return
        further = Counts(more, successes[rows, tried + more] - successes[rows, tried])
        judgement = replace(judgement, seeds=[seed.after(further) for seed in judgement.seeds])
        yield judgement


def test_stopping_early_gives_the_verdict_that_finishing_would():
    stopped_early = set()
    for seed in range(60):
        history = list(rounds(*study(seed), BASE_TRIES))
        stopped = next(each for each in history if each.is_fixed())
        finished = history[-1]
        assert stopped.verdict == finished.verdict
        assert stopped.new.low <= finished.new.low <= finished.new.high <= stopped.new.high
        if stopped is not finished:
            stopped_early.add(stopped.verdict)
    assert stopped_early > {"expanded", "narrowed", "inconclusive"}  # and one that rules out 5%


@pytest.mark.parametrize("cap", [0, 100, BASE_TRIES - 1, BASE_TRIES])
def test_only_the_full_cap_can_give_expanded(cap):
    judgement = Judgement([with_new(12, base_samples=32)], ROSE)
    *_, finished = rounds(judgement, np.zeros((120, BASE_TRIES + 1), dtype=int), cap)
    assert finished.is_fixed(cap)
    assert finished.seeds[0].base.samples.max() == max(cap, 32)
    assert finished.verdict == ("expanded" if cap == BASE_TRIES else "inconclusive")


def test_tries_double_and_go_to_the_heaviest_open_problems():
    trained = evaluated([1, 32, 0, 32, 8])
    assert next_tries(Novelty.of(evaluated([0, 0, 0, 1, 0]), trained)) == {0: 32, 1: 32, 4: 32}
    assert next_tries(Novelty.of(evaluated([0, 0, 0, 1, 0], 512), trained)) == {1: 512, 4: 512}


@pytest.mark.parametrize(("tries", "verdict"), [(128, "reweighted"), (512, "inconclusive")])
def test_a_success_of_the_base_that_may_be_a_guess_settles_nothing(tries, verdict):
    base = evaluated([1] * 12 + [tries] * 108, tries, guess_rate=0.001)
    judgement = Judgement([Novelty.of(base, evaluated([32] * 120))], ROSE)
    assert judgement.verdict == verdict
    assert judgement.is_fixed()


def test_a_success_of_the_trained_model_that_may_be_a_guess_settles_nothing():
    base = evaluated([0] * 40 + [BASE_TRIES] * 80, BASE_TRIES)
    for guess_rate, verdict in ((0, "expanded"), (0.05, "inconclusive")):
        trained = evaluated([2] * 120, guess_rate=guess_rate)
        assert Judgement([Novelty.of(base, trained)], ROSE).verdict == verdict


def test_a_choice_of_two_answers_can_be_solved():
    assert is_solved(*evaluated([16, 22, 30], guess_rate=0.5)).tolist() == [False, False, True]


@pytest.mark.parametrize("samples", [1, 2, 4, 7])
@pytest.mark.parametrize("problems", [60, 120, 500])
def test_fewer_than_eight_samples_keep_the_upper_bound_valid(samples, problems):
    """5% are new, in the way that few samples miss most easily: every problem is rarely solved."""
    solved = 1 - 0.95 ** (samples / 8)
    chance_of_a_miss = 0
    for lucky in range(30):
        trained = evaluated([1] * lucky + [0] * (problems - lucky), samples)
        if Novelty.of(evaluated([0] * problems, BASE_TRIES), trained).share().high < 0.05:
            chance_of_a_miss += binom.pmf(lucky, problems, solved)
    assert chance_of_a_miss <= 0.05


@pytest.mark.parametrize(
    ("new", "verdict"), [((12, 8), "expanded"), ((0, 1), "reweighted"), ((12, 0), "inconclusive")]
)
def test_a_joint_verdict_holds_for_every_seed(new, verdict):
    assert Judgement([with_new(each) for each in new], ROSE).verdict == verdict


def test_the_problems_asked_for_would_give_a_verdict():
    assert Judgement([with_new(0, 30)], ROSE).problems_needed == 59
    assert Judgement([with_new(0, 59)], ROSE).problems_needed is None
    # An open problem whose tries could not change this verdict does not inflate the number.
    assert Judgement([with_new(1, 30, base_samples=32)], ROSE).problems_needed == 59
    assert Judgement([with_new(12, base_samples=32)], ROSE).problems_needed is None


def test_the_detectable_share_is_detected_four_times_in_five():
    verdicts = [Judgement([with_new(new)], FLAT).verdict for new in range(20)]
    needed = verdicts.index("expanded")
    assert binom.sf(needed - 1, 120, detectable_share(120)) == pytest.approx(0.8)
    assert detectable_share(500) < detectable_share(120) < detectable_share(120, comparisons=5)
