import pytest

from rl.core.store.files import read_rows
from rl.core.types import UserError
from rl.study.recipes.load import load_recipe
from tests.running import train_recipe


def test_terms_are_weighted_and_logged_apart_from_correctness(tiny_recipe, tmp_path, monkeypatch):
    (tmp_path / "even_rewards.py").write_text(
        "def even(response, problem):\n    return response.strip().endswith(tuple('02468'))\n"
    )
    monkeypatch.chdir(tmp_path)
    weights = ["reward.format=0.5", "reward.length=0.1", "reward.custom={even_rewards:even: 2}"]
    run = train_recipe(load_recipe(tiny_recipe, weights))
    for row in read_rows(run.metrics):
        shaping = 0.5 * row["rewards/format"] + 2 * row["rewards/even_rewards:even"]
        assert row["reward"] == pytest.approx(row["accuracy"] + shaping - 0.1 * row["length"] / 5)
        assert 0 < row["rewards/even_rewards:even"] < 1
        assert row["timeouts"] == 0


def test_a_shaping_term_alone_steers_the_model(tiny_recipe):
    overrides = ["reward.correct=0", "reward.length=1", "train.steps=25", "train.lr=3e-3"]
    rows = list(read_rows(train_recipe(load_recipe(tiny_recipe, overrides)).metrics))
    assert rows[-1]["length"] < rows[0]["length"] - 0.3


@pytest.mark.parametrize(
    ("body", "message"), [("1 / 0", "ZeroDivisionError"), ("None", "returned None")]
)
def test_a_broken_reward_function_is_named(body, message, tiny_recipe, tmp_path):
    path = tmp_path / f"broken{len(body)}.py"
    path.write_text(f"def mine(response, problem):\n    return {body}\n")
    with pytest.raises(UserError, match=message):
        train_recipe(load_recipe(tiny_recipe, [f"reward.custom={path}:mine"]))


def test_all_weights_of_zero_are_refused(tiny_recipe):
    with pytest.raises(UserError, match="nothing to learn"):
        load_recipe(tiny_recipe, ["reward.correct=0"])
