"""What happens between steps: dynamic sampling, the budget, validation and resets."""

import shutil
from itertools import pairwise
from statistics import fmean

import pytest

from rl.core.store.files import read_rows
from rl.core.types import UserError
from rl.study.recipes.load import load_recipe
from rl.training.grpo.resets import stalled_validations
from rl.training.grpo.rollouts import Rollouts
from scripts.kill_check import without_times
from tests.running import train_recipe

PRORL = ["train.algorithm=prorl", "train.updates=2", "train.kl=0.05", "train.validate_every=2"]


def metrics(recipe, *overrides):
    return list(read_rows(train_recipe(load_recipe(recipe, overrides)).metrics))


@pytest.fixture
def batches(monkeypatch):
    seen, roll_out = [], Rollouts.roll_out
    monkeypatch.setattr(Rollouts, "roll_out", lambda *a: seen.append(roll_out(*a)) or seen[-1])
    return seen


def test_dynamic_sampling_fills_the_batch_with_mixed_groups(tiny_recipe, batches):
    rows = metrics(tiny_recipe, "train.rounds=20", "train.samples=3", "train.steps=3")
    for batch in batches:
        assert [set(batch["score"][at : at + 3]) for at in (0, 3, 6, 9)] == [{0, 1}] * 4
    assert rows[-1]["sampled"] > 3 * 12
    assert rows[0]["all_wrong"] + rows[0]["all_right"] > 0  # of all that was drawn


def test_a_batch_that_cannot_be_filled_stops_at_its_rounds(tiny_recipe):
    rows = metrics(tiny_recipe, "train.algorithm=dapo", "task.digits=9", "train.steps=2")
    assert [(row["sampled"], row["grad_norm"]) for row in rows] == [(128, 0), (256, 0)]


@pytest.mark.parametrize("keys", [[], ["train.algorithm=dapo"], PRORL])
def test_every_algorithm_spends_the_same_budget(keys, tiny_recipe):
    rows = metrics(tiny_recipe, *keys, "train.steps=99", "train.max_samples=208")
    assert rows[-1]["sampled"] == 208
    assert sum(row["sampled"] == 208 for row in rows) == (2 if keys is PRORL else 1)


def test_the_controls_pay_nothing_for_being_right(tiny_recipe, tmp_path):
    rows = metrics(
        tiny_recipe, "train.algorithm=random-reward", "task.digits=9", "train.samples=32"
    )
    assert not any(row["accuracy"] for row in rows)
    assert fmean(row["reward"] for row in rows) == pytest.approx(0.5, abs=0.08)
    first = metrics(tiny_recipe, "train.algorithm=format-reward", f"out={tmp_path / 'form'}")[0]
    assert first["reward"] == first["rewards/format"] > first["accuracy"]
    assert "rewards/correct" not in first


@pytest.mark.parametrize("extra", [[], ["train.lora=4"]])
def test_a_reset_zeroes_the_kl_and_survives_a_resume(extra, tiny_recipe):
    keys = [*PRORL, "train.reset_every=4", "train.reset_patience=0", "train.steps=10", *extra]
    run = train_recipe(load_recipe(tiny_recipe, [*keys, "train.save_every=6"]))
    rows, weights = list(read_rows(run.metrics)), (run.model / "model.safetensors").read_bytes()
    assert [row["step"] for row in rows if row.get("reset")] == [4, 8]
    assert [row["step"] for row in rows if row["kl"] < 1e-9] == [1, 5, 9]
    assert [row["step"] for row in rows if "validation" in row] == [2, 4, 6, 8, 10]

    shutil.rmtree(run.model)
    again = metrics(tiny_recipe, *keys, "train.save_every=6")
    assert list(map(without_times, again)) == list(map(without_times, rows))
    assert (run.model / "model.safetensors").read_bytes() == weights


def test_after_a_reset_adam_moves_each_weight_by_the_learning_rate(tiny_recipe):
    from safetensors.torch import load_file

    keys = ["train.reset_every=2", "eval.every=1", "train.rounds=9", "train.steps=5"]
    run = train_recipe(load_recipe(tiny_recipe, keys))
    name = "model.layers.0.mlp.up_proj.weight"
    weights = [load_file(run.snapshot(step) / "model.safetensors")[name] for step in (1, 2, 3, 4)]
    moves = [float((b - a).abs().median()) for a, b in pairwise(weights)]
    assert [move == pytest.approx(1e-3, rel=0.01) for move in moves] == [False, True, False]


def test_stalled_validation_brings_a_reset(tiny_recipe):
    keys = ["train.lr=1e-12", "train.validate_every=1", "train.reset_patience=2", "train.steps=6"]
    rows = metrics(tiny_recipe, *keys, "train.validate_samples=32")
    assert len({row["validation"] for row in rows}) == 1
    assert 0 < rows[0]["validation"] < 1
    assert [row["step"] for row in rows if row.get("reset")] == [3, 5]


def test_a_stall_is_counted_from_the_best_since_the_last_reset():
    history = [{"validation": 0.5}, {}, {"validation": 0.4}, {"validation": 0.3}]
    assert stalled_validations(history) == 2
    history[-1]["reset"] = 1
    assert stalled_validations([*history, {"validation": 0.35}]) == 0
    assert stalled_validations([*history, {"validation": 0.3}]) == 1


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        (["train.algorithm=drgrpo"], r"^[^\n]*Did you mean dr-grpo\?$"),
        (["train.algorithm=pass-at-k", "train.pass_k=8"], "pass_k must be below train.samples"),
        (["train.reset_patience=1"], "needs validation"),
        (["train.max_samples=3"], "less than one group"),
    ],
)
def test_keys_that_do_not_fit_are_refused(keys, message, tiny_recipe):
    with pytest.raises(UserError, match=message):
        load_recipe(tiny_recipe, keys)
