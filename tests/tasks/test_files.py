import csv
import json
from dataclasses import replace

import pyarrow
import pyarrow.parquet
import pytest

from rl.core.types import UserError
from rl.tasks.file import File

CHAT = [{"role": "user", "content": "How many pins?"}]
LAYOUTS = {
    "plain": {"Question": "How many pins?", "Final Answer": 1200.0},
    "trl": {"prompt": "How many pins?", "solution": "1200"},
    "trl chat": {"prompt": CHAT, "solution": "$1200$"},
    "verl": {"prompt": CHAT, "reward_model": {"style": "rule", "ground_truth": "1200"}},
    "open-r1": {"problem": "How many pins?", "solution": "It is $7$.", "answer": "1200"},
    "gsm8k": {"question": "How many pins?", "answer": "600*2 = <<600*2=1200>>1200\n#### 1,200"},
    "math": {
        "problem": "How many pins?",
        "solution": "#### Work\n\\boxed{{1}} so $\\boxed{1200}$.",
    },
    "svamp": {"Body": "How many", "Question": "pins?", "Answer": "1200.0"},
    "olympiadbench": {"question": "How many pins?", "context": None, "final_answer": ["$1200$"]},
}


@pytest.fixture
def task(tmp_path):
    def written(rows, suffix="jsonl", **keys):
        path = tmp_path / f"rows.{suffix}"
        if suffix == "parquet":
            pyarrow.parquet.write_table(pyarrow.Table.from_pylist(rows), path)
        elif suffix == "csv":
            with path.open("w", newline="") as file:
                csv.writer(file).writerows([rows[0], *(row.values() for row in rows)])
        else:
            path.write_text("".join(json.dumps(row) + "\n" for row in rows))
        return File(path=str(path), **keys)

    return written


@pytest.mark.parametrize("layout", LAYOUTS)
@pytest.mark.parametrize("suffix", ["jsonl", "parquet", "csv"])
def test_every_layout_gives_the_same_problem(layout, suffix, task):
    (problem,) = task([LAYOUTS[layout]], suffix).load()
    assert (problem.text, problem.gold) == ("How many pins?", "1200")
    assert [replace(problem, solution="")] == task([LAYOUTS["trl"]]).load()
    assert bool(problem.solution) == (layout in ("open-r1", "gsm8k", "math"))


def test_columns_can_be_named(task):
    rows = [{"q": "Two?", "answer": "no", "meta": {"a": 2}, "n": "007", "level": 3, "source": "s"}]
    (problem,) = task(rows, columns={"problem": "Q", "answer": "meta.a", "id": "n"}).load()
    assert (problem.id, problem.gold) == ("007", "2")
    assert problem.tags == {"difficulty": "3", "source": "s"}
    with pytest.raises(UserError, match=r"line 1 has no problem column.*q, answer.*task\.columns"):
        task(rows).load()
    with pytest.raises(UserError, match="no column levl"):
        task(rows, columns={"problem": "q", "difficulty": "levl"}).load()


def test_nothing_is_dropped_in_silence_and_nothing_is_said_twice(task, capsys):
    answers = [("a", 1), ("A ", "1.0"), ("b", 1), ("b", 2), ("c", None), ("d", "}{"), ("e", [1, 2])]
    rows = [{"problem": text, "answer": answer} for text, answer in answers]
    rows += [
        {"problem": "f", "solution": "Adding gives $5$."},
        {"problem": "g", "answer": "\frac12"},
    ]
    rows += [{"problem": "h", "answer": "#DIV/0!"}]
    loaded = task(rows)
    splits = ("train", "validation", "test")
    assert [p.text for split in splits for p in loaded.problems(split)] == ["a"]
    said = capsys.readouterr().err
    assert all(said.count(f"line {line}:") == 1 for line in range(2, len(rows) + 1))
    assert "different answers" in said


def test_duplicate_ids_are_refused(task):
    rows = [{"id": 1, "problem": text, "answer": 1} for text in "ab"]
    with pytest.raises(UserError, match=r"line 2 has the id 1.*line 1"):
        task(rows).load()
    assert len({p.id for p in task(rows, columns={"id": "hash"}).load()}) == 2


def test_an_answer_is_read_from_an_object_that_holds_only_it_and_its_question(task):
    def rows(**gold):
        return [{"prompt": CHAT, "reward_model": {"ground_truth": gold}}]

    assert task(rows(question="How many pins?", target="12")).load()[0].gold == "12"
    puzzle = rows(numbers=[3, 4], target=12)
    with pytest.raises(UserError, match=r"columns\.answer=reward_model\.ground_truth\.target"):
        task(puzzle).load()
    named = {"answer": "reward_model.ground_truth.target"}
    assert task(puzzle, columns=named).load()[0].gold == "12"


def test_several_files(task):
    first = task([{"problem": "a", "answer": 1}]).path
    second = task([{"question": "b", "answer": 2}], "csv").path
    assert [problem.gold for problem in File(path=first + second).load()] == ["1", "2"]


def test_the_benchmarks_golds_load_and_verify(shared_data):
    paths = sorted((shared_data / "benchmarks").glob("*.jsonl"))
    assert paths
    for path in paths:
        audit = File(path=str(path)).audit()
        rows = len(path.read_bytes().splitlines())
        assert sum(map(len, vars(audit).values())) == rows
        assert len(audit.unusable) <= 0.005 * rows, audit.unusable
