"""Multiple-choice problems keep their options, and their gold is the option that the file means."""

import csv
import json

import pytest

from rl.core.types import UserError
from rl.tasks.file import File

COLOURS = ["red", "green", "blue", "black"]
ASKED = "Grass?\nA) red\nB) green\nC) blue\nD) black"
LAYOUTS = {
    "letter": {"choices": COLOURS, "answer": "B"},
    "text": {"options": COLOURS, "answer": "green"},
    "one cell": {"options": "A) red B) green C) blue D) black", "answer": "b"},
    "aqua": {"options": ["A)red", "B)green", "C)blue", "D)black"], "correct": "B"},
    "arc": {"choices": {"text": COLOURS, "label": list("1234")}, "answerKey": "2"},
    "object": {"options": dict(zip("ABCD", COLOURS, strict=True)), "answer": "(B)"},
    "columns": dict(zip("ABCD", COLOURS, strict=True)) | {"answer": "B"},
}


@pytest.fixture
def task(tmp_path):
    def written(*rows, suffix="jsonl"):
        path = tmp_path / f"rows.{suffix}"
        with path.open("w", newline="") as file:
            if suffix == "csv":
                csv.writer(file).writerows([rows[0], *(row.values() for row in rows)])
            else:
                file.writelines(json.dumps(row) + "\n" for row in rows)
        return File(path=str(path))

    return written


def numbered(*answers):
    return [{"question": f"Q{n}?", "choices": COLOURS, "answer": a} for n, a in enumerate(answers)]


@pytest.mark.parametrize("suffix", ["jsonl", "csv"])
@pytest.mark.parametrize("layout", LAYOUTS)
def test_the_options_follow_the_question(layout, suffix, task):
    (problem,) = task({"question": "Grass?"} | LAYOUTS[layout], suffix=suffix).load()
    assert (problem.text, problem.gold) == (ASKED, "B")


def test_options_that_the_question_lists_are_not_listed_again(task):
    assert task({"question": ASKED} | LAYOUTS["letter"]).load()[0].text == ASKED


@pytest.mark.parametrize(("answers", "golds"), [((0, 2), "AC"), ((4, 2), "DB")])
def test_the_whole_file_settles_where_positions_start(answers, golds, task):
    assert "".join(problem.gold for problem in task(*numbered(*answers)).load()) == golds


def test_positions_that_could_start_at_0_or_1_are_refused(task):
    with pytest.raises(UserError, match=r"line 1: the answer 1 means 'green'.*'red'.*letters"):
        task(*numbered(1, 2)).load()


def test_an_answer_that_is_no_option_is_listed(task, capsys):
    assert len(task(*numbered("A", "pink")).load()) == 1
    assert "line 2: the answer 'pink' is none of its 4 options" in capsys.readouterr().err


@pytest.mark.parametrize(
    ("answer", "correct"), [("B", 1), ("56", 1), ("A", 0), ("54", 0), ("1", 0)]
)
def test_a_response_gives_the_letter_or_the_text(answer, correct, task):
    source = task({"question": "8 sevens?", "choices": [54, 56, 58], "answer": "B"})
    assert source.grade(f"\\boxed{{{answer}}}", source.load()[0]).correct == correct


def test_operands_in_columns_a_and_b_are_not_options(task):
    (problem,) = task({"question": "3 * 1?", "a": 3, "b": 1, "answer": 3}).load()
    assert (problem.text, problem.gold) == ("3 * 1?", "3")
