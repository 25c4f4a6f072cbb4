import json

from rl.tasks.file import File


def write(path, numbers):
    rows = ({"problem": f"What is {n} + 1?", "answer": n + 1} for n in numbers)
    path.write_text("".join(json.dumps(row) + "\n" for row in rows))
    return str(path)


def texts(task, split):
    return {problem.text for problem in task.problems(split)}


def test_more_rows_or_another_order_move_no_problem_across(tmp_path):
    small = File(path=write(tmp_path / "small.jsonl", range(100)))
    large = File(path=write(tmp_path / "large.jsonl", reversed(range(300))))
    for split in ("train", "validation", "test"):
        assert set() < texts(small, split) < texts(large, split)
    assert sum(len(texts(large, split)) for split in ("train", "validation", "test")) == 300


def test_a_test_source_stays_whole_and_its_problems_leave_training(tmp_path, capsys):
    test = write(tmp_path / "test.jsonl", range(80, 120))
    task = File(path=write(tmp_path / "train.jsonl", range(100)), test=test, answer="first")
    assert len(texts(task, "test")) == 40
    assert len(texts(task, "train") | texts(task, "validation")) == 80
    assert task.source("test").answer == "first"
    assert "among the test problems too" in capsys.readouterr().err
