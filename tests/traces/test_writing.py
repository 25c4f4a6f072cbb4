import json
import random

import pytest

from rl.core.loops import has_loop
from rl.core.types import Problem
from rl.methods.scratchpads import (
    Traces,
    count_phrases,
    examine,
    reasoning_of,
    write_response,
)
from rl.sampling.response_format import NoExample
from tests.traces.written import BUSY, SUM, TASKS, problems, written

STYLES = ["nye", "compact"]


@pytest.mark.parametrize(
    ("keys", "reasoning"),
    [
        ({}, "4 8 + 7 5 , C: 0\n4 + 7 , 3 C: 1\n, 2 3 C: 1\n1 2 3"),
        ({"style": "compact"}, "8+5+0=13\n4+7+1=12"),
        ({"form": "equation"}, "48 + 75 = 123"),
        ({"form": "dots"}, "............."),
    ],
)
def test_the_forms_of_a_sum(keys, reasoning):
    assert written(SUM, **keys) == f"<scratch>\n{reasoning}\n</scratch>\n<answer>123</answer>"


def test_the_forms_with_nothing_before_the_answer():
    assert written(SUM, form="direct") == "<answer>123</answer>"
    assert written(SUM, form="answer-first", style="compact", tag="think") == (
        "<answer>123</answer>\n<think>\n8+5+0=13\n4+7+1=12\n</think>"
    )


@pytest.mark.parametrize("name", TASKS)
@pytest.mark.parametrize("form", ["scratchpad", "direct", "equation", "dots", "answer-first"])
def test_every_form_is_graded_right(name, form):
    for problem in problems(name):
        response = written(problem, form=form, **BUSY)
        sampled = "".join(response.partition("</answer>")[:2])  # where sampling stops
        assert TASKS[name].grade(sampled, problem).correct, response
        assert not has_loop(response)


@pytest.mark.parametrize("name", TASKS)
@pytest.mark.parametrize("style", STYLES)
def test_traces_are_sound_and_their_behaviours_are_counted(name, style):
    for seed, problem in enumerate(problems(name)):
        traces = Traces(style=style, tag=["think", "scratch"][seed % 2], **BUSY)
        pieces = write_response(problem, traces, random.Random(seed))
        response = "".join(piece.text for piece in pieces)
        errors = [piece.text.strip() for piece in pieces if not piece.has_loss]
        found = examine(problem.text, response)
        assert found.sound, response
        assert [response[step.start : step.end] for step in found.steps if not step.valid] == errors
        assert (found.backtracks, found.wrong_to_right) == (len(errors), len(errors))
        assert found.right_to_wrong == 0
        assert found.checks == response.count(", ok") + len(errors) + found.switches
        assert found.switches == response.count("another way")
        by_phrase = count_phrases(response)
        assert vars(by_phrase) == {move: getattr(found, move) for move in vars(by_phrase)}


def test_rates_are_as_asked():
    problem = Problem("long", f"{'7' * 20} + {'58' * 10}", str(int("7" * 20) + int("58" * 10)))
    text = "".join(written(problem, seed, slips=0.2, checks=0.5) for seed in range(50))
    errors = text.count("Wait")
    assert errors / 1000 == pytest.approx(0.2, abs=0.04)
    assert text.count(", ok") / (1000 - errors) == pytest.approx(0.5, abs=0.05)
    assert written(problems("countdown")[2], dead_ends=1).count("another way") == 3


@pytest.mark.parametrize("style", STYLES)
@pytest.mark.parametrize(
    "text",
    ["0 + 0", "7 + 99995", "1000 - 999", "5 - 5", "0 * 307", "12 * 1005"]
    + [f"{digits} {sign} {digits}" for digits in ("9" * 30, "1" + "0" * 29) for sign in "+*"],
)
def test_awkward_operands(text, style):
    top, sign, bottom = text.split()
    value = {"+": int.__add__, "-": int.__sub__, "*": int.__mul__}[sign](int(top), int(bottom))
    response = written(Problem("p", text, str(value)), style=style, checks=1)
    assert examine(text, response).sound
    assert not has_loop(response)
    assert not has_loop(reasoning_of(response))


def test_a_solution_is_the_rationale():
    solution = "Half is 48/2 = <<48/2=24>>24.\nIn all, 48+24 = <<48+24=72>>72.\n#### 72"
    problem = Problem("clips", "How many?", "72", solution=solution)
    assert reasoning_of(written(problem)) == "Half is 48/2 = 24.\nIn all, 48+24 = 72."
    assert reasoning_of(written(problem, form="equation")) == "48/2=24\n48+24=72"
    plain = Problem("clips", "How many?", "72", solution="She has 3 x 24 = 72, in all.")
    assert reasoning_of(written(plain, form="equation")) == "3 x 24 = 72"


@pytest.mark.parametrize("form", ["scratchpad", "equation", "dots", "answer-first"])
def test_a_problem_with_no_reasoning_is_refused(form):
    problem = Problem("capital", "The capital of Peru?", "Lima")
    with pytest.raises(NoExample, match="capital"):
        written(problem, form=form)
    assert written(problem, form="direct") == "<answer>Lima</answer>"


def test_gsm8k(shared_data):
    lines = (shared_data / "benchmarks" / "gsm8k_train.jsonl").read_text().splitlines()[:400]
    for row in map(json.loads, lines):
        problem = Problem(row["id"], row["problem"], row["answer"], solution=row["solution"])
        response = written(problem)
        assert "<<" not in response and "####" not in response
        assert TASKS["add"].grade(response, problem).correct
        assert not has_loop(response)
        if "<<" in problem.solution:
            assert len(reasoning_of(written(problem, form="dots"))) == len(
                reasoning_of(written(problem, form="equation"))
            )
