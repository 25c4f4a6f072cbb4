import json
from pathlib import Path

import pytest

from rl.core.store.layout import RunFolder
from rl.core.types import UserError
from rl.study.plan import plan
from rl.study.recipes.load import load_recipe
from rl.verdict.report import build_report
from tests import running


@pytest.fixture
def study(tiny_with):
    return lambda arms, *overrides: tiny_with({"arms": arms}, *overrides)


def test_an_arm_changes_only_its_keys_and_brings_its_own_presets(study):
    arms = {"plain": {"train": {"algorithm": "grpo"}}, "hot": {"train.temperature": 2}, "same": {}}
    runs = plan(study(arms, "arms.same.train.lr=0.5")).runs
    assert [(r.train.lr, r.train.steps) for r in runs] == [(1e-3, 4), (1e-3, 4), (0.5, 4)]
    path = Path(runs[0].out).parents[1] / "tiny.yaml"
    path.write_text(path.read_text().replace("train:\n  lr", "train:\n  algorithm: prorl\n  lr"))
    plain, hot, same = (run.train for run in plan(load_recipe(str(path))).runs)
    assert (plain.kl, plain.temperature, hot.kl, hot.temperature) == (0, 1, 1e-4, 2)
    assert same.temperature == 1.2


def test_a_typed_key_holds_in_every_arm(study):
    arms = {"a": {"train": {"steps": 9}}, "b": {"task": {"name": "countdown"}}, "c": {}}
    runs = plan(study(arms, "train.steps=2", "task.path=mine.csv", "arms.c=null")).runs
    assert [(run.train.steps, run.task.path) for run in runs] == [(2, ("mine.csv",))] * 2


@pytest.mark.parametrize(
    ("arms", "message"),
    [
        ({"a": {}, "b": {"train.lrr": 1}}, "The arm b: train.lrr is not a recipe key"),
        ({"../up": {}}, "cannot name its folder"),
        ({"eval": {}}, "cannot name its folder"),
        ({"a": {}, "A": {}}, "cannot name its folder"),
        ({"a": {"out": "x"}}, "is the whole study's"),
        (["a", "b"], "arms cannot be"),
    ],
)
def test_a_bad_arm_is_refused_before_any_work(arms, message, study):
    with pytest.raises(UserError, match=message):
        study(arms)


def test_arms_and_seeds_share_one_base_and_more_arms_can_join(study, evaluated):
    arms = {"grpo": {}, "maxrl": {"train.algorithm": "maxrl"}}
    top = running.run_recipe(study(arms, "seeds=[0, 1]", "controls.resample=true"))
    assert evaluated == [
        "run/base",
        "run/control-resample",
        *["seed-0/trained", "seed-1/trained"] * 2,
    ]
    report = build_report([top.root]).to_json()
    assert [[seed["name"] for seed in arm["comparisons"]] for arm in report["comparisons"]] == [
        ["seed-0", "seed-1"]
    ] * 2
    assert (report["verdict"], report["allowed_for"]) == (None, 2)
    record = json.loads(RunFolder(top.root / "maxrl" / "seed-1").record.read_text())["recipe"]
    assert (record["train"]["algorithm"], record["seed"]) == ("maxrl", 1)

    evaluated.clear()
    arms["longer"] = {"task.digits": 2, "seeds": []}
    running.run_recipe(
        study(arms, "arms.grpo.seeds=[0, 1]", "arms.maxrl.seeds=[0, 1]", "controls.resample=true")
    )
    assert evaluated == ["longer/base", "longer/control-resample", "longer/trained"]
    report = build_report([top.root]).to_json()
    assert (report["pass_at_k"], len(report["comparisons"])) == ({}, 3)

    arms["maxrl"]["train.lr"] = 0.5
    with pytest.raises(UserError, match=r"train\.lr: was"):
        running.run_recipe(study(arms, "seeds=[0, 1]", "controls.resample=true"))


def test_a_single_run_is_not_turned_into_a_study(study):
    running.train_recipe(study({}))
    with pytest.raises(UserError, match="started without arms"):
        running.train_recipe(study({"a": {}}))
