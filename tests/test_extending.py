"""The examples of docs/python.md, as they stand there, on a tiny model."""

import re
import shlex
from pathlib import Path

import pytest

from rl.core.store.files import read_rows
from rl.core.types import UserError
from rl.study.recipes.load import load_recipe
from rl.training.sft.data import gather_examples
from tests.running import eval_recipe, train_recipe

PAGE = (Path(__file__).parents[1] / "docs/python.md").read_text()


@pytest.fixture
def example(tiny_recipe, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)

    def load(file, *more):
        code, command = re.findall(rf"```python\n(# {file}\n.*?)```\s+```sh\n(.*?)```", PAGE, re.S)[
            0
        ]
        (tmp_path / file).write_text(code)
        return load_recipe(tiny_recipe, [*shlex.split(command)[3:], *more])

    return load


def test_a_task(example):
    recipe = example("my_task.py")
    problem = recipe.task.problems("test")[0]
    assert recipe.task.grade(f" {problem.id[::-1]}", problem).correct
    assert len(list(read_rows(eval_recipe(recipe).samples))) == 6 * 16


def test_a_reward(example):
    row = next(read_rows(train_recipe(example("my_reward.py", "train.steps=1")).metrics))
    assert (
        row["shaping"] == pytest.approx(row["rewards/my_reward.py:brevity"] / 2) and row["shaping"]
    )


def test_a_reward_in_trls_form(example):
    row = next(read_rows(train_recipe(example("my_trl_reward.py", "train.steps=1")).metrics))
    assert row["shaping"] == pytest.approx(row["rewards/my_trl_reward.py:closeness"])
    assert row["shaping"] < 0


def test_an_advantage(example, tiny_recipe, tmp_path):
    def norm(recipe):
        return next(read_rows(train_recipe(recipe).metrics))["grad_norm"]

    # With rewards of 0 and 1, marking the best is Dr. GRPO's advantage. It replaces RLOO's.
    ours = norm(example("my_advantage.py", "train.steps=1", "train.algorithm=rloo"))
    keys = ["train.steps=1", "train.algorithm=dr-grpo", f"out={tmp_path / 'other'}"]
    assert 0 < ours == pytest.approx(norm(load_recipe(tiny_recipe, keys)), rel=1e-4)


def test_a_strategy(example):
    rows = list(read_rows(eval_recipe(example("my_strategy.py")).samples))
    assert len(rows) == 12 and all(row["tokens"] >= 4 * len(row["token_ids"]) for row in rows)


@pytest.mark.parametrize(
    ("key", "body", "message"),
    [
        ("train.advantage", "return [1]", "Return one finite number for each"),
        ("train.advantage", "return 1 / 0", r"ZeroDivisionError.*line 2"),
        ("strategy.name", "return 'text'", "returned str"),
        ("strategy.name", "yield given[0].sample(2)", "`yield from`"),
        ("strategy.name", "yield from given[0].rate([])", "Set strategy.reward_model"),
    ],
)
def test_a_faulty_function_is_explained(key, body, message, tiny_recipe, tmp_path):
    (file := tmp_path / "faulty.py").write_text(f"def f(*given):\n    {body}\n")
    run = train_recipe if key.startswith("train") else eval_recipe
    with pytest.raises(UserError, match=message):
        run(load_recipe(tiny_recipe, [f"{key}={file}:f"]))


@pytest.mark.parametrize(
    ("setting", "expected"),
    [
        ("train.advantage={}", "rewards, correct"),
        ("strategy.name={}", "model"),
        ("task.name={}", ""),
    ],
)
def test_wrong_arguments_are_refused_before_any_work(setting, expected, tiny_recipe, tmp_path):
    (file := tmp_path / "three.py").write_text("def f(a, b, c):\n    pass\n")
    recipe = load_recipe(tiny_recipe, [setting.format(f"{file}:f")])
    with pytest.raises(UserError, match=rf"takes \(a, b, c\), and is called with \({expected}\)"):
        train_recipe(recipe)
    assert not Path(recipe.out).exists()


@pytest.mark.parametrize(("test", "is_refused"), [("==", True), ("in", False)])
def test_a_grader_that_fails_the_sft_data_is_refused(test, is_refused, tiny_recipe, tmp_path):
    (file := tmp_path / "worked.py").write_text(
        "from rl import Problem\n"
        "def problems():\n"
        "    return [Problem(str(n), f'{n}+1', str(n + 1), solution='Add.') for n in range(40)]\n"
        f"def grade(response, problem):\n    return problem.gold {test} response\n"
    )
    task = f"task={{name: {file}:problems, grader: {file}:grade}}"
    recipe = load_recipe(tiny_recipe, [task, "kind=sft"])
    if is_refused:
        with pytest.raises(UserError, match="grade grades the first 8 SFT responses wrong"):
            train_recipe(recipe)
        assert not Path(recipe.out).exists()
    else:
        assert len(gather_examples(recipe)) == len(recipe.task.problems("train"))
