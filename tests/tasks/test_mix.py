import json
from collections import Counter

from rl.tasks.mix import Mix


def write(path, numbers):
    rows = ({"id": i, "problem": f"Say {n}.", "answer": n} for i, n in enumerate(numbers))
    path.write_text("".join(json.dumps(row) + "\n" for row in rows))
    return str(path)


def parts(problems):
    return Counter(problem.id[0] for problem in problems)


def test_weights_hold_in_training_and_in_each_prefix_of_the_test():
    small = {"name": "countdown", "size": 30, "weight": 3}
    task = Mix(mix=[small, {"name": "arithmetic", "size": 100}])
    train, test = task.problems("train"), task.problems("test")
    assert parts(train) == {"1": 300, "2": 100}
    assert len({problem.id for problem in train}) == 130
    assert parts(test[:20]) == {"1": 15, "2": 5}
    assert len({problem.id for problem in test}) == len(test) == 130
    assert all(task.grade(problem.gold, problem).correct for problem in [*train, *test])
    assert Mix(**task.model_dump(mode="json")).everything == test


def test_no_problem_trains_through_one_part_and_tests_through_another(tmp_path, capsys):
    first = {
        "path": write(tmp_path / "a", range(100)),
        "test": write(tmp_path / "b", range(200, 240)),
    }
    task = Mix(mix=[first, write(tmp_path / "c", range(50, 300))])
    splits = [{p.text for p in task.problems(split)} for split in ("train", "validation", "test")]
    assert sum(map(len, splits)) == len(set.union(*splits)) == 300
    assert "among the test problems too" in capsys.readouterr().err
    task.problems("train")
    assert not capsys.readouterr().err


def test_each_problem_is_graded_by_its_own_task(tmp_path):
    loose = {"path": write(tmp_path / "a", [1000]), "tolerance": 0.01}
    task = Mix(mix=[loose, write(tmp_path / "b", [1001])], answer="first")
    response = "The answer is 1002.\n\nQuestion: 5 + 1?\nThe answer is 6."
    assert [task.grade(response, p).correct for p in task.everything] == [True, False]
