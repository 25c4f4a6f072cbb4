import json
import time
from dataclasses import replace
from math import log
from pathlib import Path

import numpy as np
import pytest

from rl.core import UserError
from rl.report.build import report_on
from rl.results.types import Evaluation, RunResults, Tally


def evaluation(correct, n=16, tally=None, **fields):
    tallies = {f"p{i}": Tally(n, int(c), **tally or {}) for i, c in enumerate(correct)}
    return Evaluation(Path("samples.jsonl"), tallies, **fields)


def report(base, trained=None, k=None, **results):
    found = report_on(RunResults(base, trained, **results), 0.03, k).to_json()
    return json.loads(json.dumps(found, allow_nan=False))


BASE, EXPANDED = evaluation([0, 8] * 60), evaluation([8, 8] * 60)


def test_counts_alone_give_the_ranges_the_gap_and_the_histogram():
    found = report(BASE, EXPANDED)
    assert found["ahead"] == {"trained": [[1, 16]], "base": []}
    assert found["sampling_efficiency_gap"] == {"base": 0.25, "trained": 0}
    assert found["accuracy_histogram"]["base"] == [60, 0, 0, 0, 0, 60, 0, 0, 0, 0, 0, 0]
    assert found["cover_at_tau"]["base"]["0.5"] == 0.5
    assert found["pass_hat_k"]["trained"]["2"] == pytest.approx(8 / 16 * 7 / 15)
    assert found["maj_at_k"] == {}
    assert not {"diversity", "tokens", "reach", "controls"} & found.keys()


def test_answers_and_tokens_add_their_evidence():
    known = {"wrong_votes": (6,), "unparsed": 4, "tokens": 160, "distinct_texts": 5}
    found = report(evaluation([6] * 3, tally=known))
    assert (found["maj_at_k"]["base"]["1"], found["maj_at_k"]["base"]["16"]) == (0.375, 0.5)
    assert found["diversity"]["base"] == {
        "distinct_answers": 2,
        "answer_entropy": 1,
        "unparsed": 4,
        "distinct_texts": 5,
        "samples": 16,
    }
    assert found["tokens"]["base"]["spent"] == [10, 20, 40, 80, 160]


def test_reach_extends_the_sentence_and_survives_a_vanishing_probability():
    scores = {"temperature": 0.6, "base_perplexity": [1, 2, 9], "trained_perplexity": [3]}
    masses = {"p0": log(0.01), "p2": log(0.001), "p4": -5000.0, "p1": None}
    rows = [{"problem_id": id_, "log_mass": mass, **scores} for id_, mass in masses.items()]
    found = report(BASE, replace(EXPANDED, evidence={"reach": rows}))
    assert (
        "Of the 60 newly solved problems, the base would probably solve at least 1 in 160 tries "
        "and at least 2 in 1,600 tries"
    ) in found["sentence"]
    powers = [each["log10_tries_at_most"] for each in found["reach"]["problems"]]
    assert powers == pytest.approx([2, 3, 2171.47], abs=0.01)
    assert [each["50"] for each in found["reach"]["perplexity"].values()] == [2, 3]


def test_only_a_control_that_matches_the_trained_model_enters_the_sentence():
    controls = [
        replace(BASE, label="the base again"),
        replace(EXPANDED, label="a better prompt"),
        evaluation([8, 8, 0, 8] * 30, label="half as good"),
    ]
    found = report(BASE, EXPANDED, controls=controls)
    states = [control["gap"]["16"] for control in found["controls"]]
    assert states == ["no clear effect", "closes", "closes part"]
    assert found["verdict"] == "expanded"
    assert "closes the gap at k = 1 and k = 16: a better prompt" in found["sentence"]
    assert found["sentence"].count("A control") == 1


def test_an_underpowered_control_closes_nothing():
    small = evaluation([8] * 4, n=8, label="barely begun")
    found = report(BASE, EXPANDED, controls=[small])
    assert found["controls"][0]["against_base"]["problems"] == 4
    assert "control" not in found["sentence"]


def test_checkpoints_run_from_the_base_to_the_final_model():
    checkpoints = {10: evaluation([4, 8] * 60), 20: evaluation([4])}
    found = report(BASE, EXPANDED, checkpoints=checkpoints, last_step=30)
    points = [(each["step"], each["pass_at_k"]["1"]) for each in found["checkpoints"]]
    assert points == [(0, 0.25), (10, 0.375), (30, 0.5)]


@pytest.mark.parametrize(
    ("second", "members_are", "verdict"),
    [
        (EXPANDED, "seeds", "expanded"),
        (BASE, "seeds", "inconclusive"),
        (None, "seeds", "inconclusive"),
        (EXPANDED, "models", None),
    ],
)
def test_members_share_a_verdict_only_as_seeds(second, members_are, verdict):
    members = {"seed-0": RunResults(BASE, EXPANDED), "seed-1": RunResults(BASE, second)}
    found = report(BASE, members_are=members_are, members=members)
    assert found["verdict"] == verdict
    assert [each["name"] for each in found["comparisons"]] == list(members)
    assert found["comparisons"][0]["verdict"] == "expanded"


def test_the_spread_over_seeds():
    members = {"seed-0": RunResults(BASE, EXPANDED), "seed-1": RunResults(BASE, BASE)}
    spread = report(BASE, members=members)["spread"]["16"]
    assert spread == pytest.approx({"mean": 0.25, "sd": 0.125**0.5, "min": 0, "max": 0.5})


def test_time_outs_and_a_rising_curve_are_warned_of():
    slow = evaluation([1, 0] * 20, tally={"timeouts": 2})
    warnings = "\n".join(report(evaluation([0] * 40), slow)["warnings"])
    assert "ran out of time on 80 samples of the trained model" in warnings
    assert "from k = 8 to 16, by 0.250 for the trained model" in warnings


def test_too_large_a_k_is_refused_with_the_problem():
    short = replace(EXPANDED, tallies={**EXPANDED.tallies, "p7": Tally(4, 1)})
    with pytest.raises(UserError, match='problem "p7" has 4 samples'):
        report(BASE, short, k=8)


def test_a_thousand_problems_are_analysed_quickly():
    random = np.random.default_rng(0)
    rates = random.beta(0.4, 0.8, 1000)
    base, trained = (evaluation(random.binomial(128, rates), 128) for _ in range(2))
    start = time.process_time()
    report(base, trained)
    assert time.process_time() - start < 3
