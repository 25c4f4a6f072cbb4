import json
from dataclasses import replace
from math import log
from pathlib import Path

import pytest

from rl.core.types import UserError
from rl.verdict.readers.types import Evaluation, RunResults, Tally
from tests.report.studies import report_on


def evaluation(correct, n=16, tally=None, **fields):
    tallies = {f"p{i}": Tally(n, int(c), **tally or {}) for i, c in enumerate(correct)}
    return Evaluation(Path("samples.jsonl"), tallies, **fields)


def report(base, trained=None, k=None, **results):
    """report.json, and under `prose` the paragraphs of every section."""
    made = report_on(RunResults(base, trained, **results), k)
    prose = " ".join(text for section in made.sections for text in section.paragraphs)
    return json.loads(json.dumps(made.to_json(), allow_nan=False)) | {"prose": prose}


BASE, BETTER = evaluation([0, 8] * 60), evaluation([8, 8] * 60)


def test_counts_alone_give_the_ranges_the_gap_and_the_histogram():
    found = report(BASE, BETTER)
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


def test_reach_is_said_in_words_and_survives_a_vanishing_probability():
    scores = {"temperature": 0.6, "base_perplexity": [1, 2, 9], "trained_perplexity": [3]}
    masses = {"p0": log(0.01), "p2": log(0.001), "p4": -5000.0, "p1": None}
    rows = {id_: {"log_mass": mass, **scores} for id_, mass in masses.items()}
    found = report(BASE, replace(BETTER, evidence={"reach.jsonl": rows}))
    assert (
        "Of the 60 problems that only the trained model's samples solve, the base would probably "
        "solve at least 1 in 160 tries and at least 2 in 1,600 tries"
    ) in found["prose"]
    powers = [each["log10_tries_at_most"] for each in found["reach"]["problems"]]
    assert powers == pytest.approx([2, 3, 2171.47], abs=0.01)
    assert [each["50"] for each in found["reach"]["perplexity"].values()] == [2, 3]


def test_only_a_control_that_matches_the_trained_model_is_said_to_close_the_gap():
    controls = [
        replace(BASE, label="the base again"),
        replace(BETTER, label="a better prompt"),
        evaluation([8, 8, 0, 8] * 30, label="half as good"),
    ]
    found = report(BASE, BETTER, controls=controls)
    states = [control["gap"]["16"] for control in found["controls"]]
    assert states == ["no clear effect", "closes", "closes part"]
    assert "closes the gap at k = 1 and k = 16: a better prompt" in found["prose"]
    assert found["prose"].count("A control") == 1


def test_an_underpowered_control_closes_nothing():
    small = evaluation([8] * 4, n=8, label="barely begun")
    found = report(BASE, BETTER, controls=[small])
    assert found["controls"][0]["against_base"]["problems"] == 4
    assert "A control" not in found["prose"]


def test_checkpoints_run_from_the_base_to_the_final_model():
    checkpoints = {10: evaluation([4, 8] * 60), 20: evaluation([4])}
    found = report(BASE, BETTER, checkpoints=checkpoints, last_step=30)
    points = [(each["step"], each["pass_at_k"]["1"]) for each in found["checkpoints"]]
    assert points == [(0, 0.25), (10, 0.375), (30, 0.5)]


def test_the_spread_over_seeds():
    members = {"seed-0": RunResults(BASE, BETTER), "seed-1": RunResults(BASE, BASE)}
    spread = report(BASE, members=members)["spread"]["16"]
    assert spread == pytest.approx({"mean": 0.25, "sd": 0.125**0.5, "min": 0, "max": 0.5})


def test_too_large_a_k_is_refused_with_the_problem():
    short = replace(BETTER, tallies={**BETTER.tallies, "p7": Tally(4, 1)})
    with pytest.raises(UserError, match="problem 'p7' has 4 samples"):
        report(BASE, short, k=8)
