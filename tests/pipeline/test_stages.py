import json
import shutil

import pytest

from rl.core.store.files import read_rows
from rl.core.store.layout import RunFolder
from rl.core.types import UserError
from rl.study.plan import plan
from rl.study.recipes.load import load_recipe
from rl.verdict.report import build_report
from tests import running


@pytest.fixture
def staged(tiny_with):
    return lambda stages, *overrides: tiny_with({"stages": stages}, *overrides)


CHAIN = {
    "rl": {},
    "sample": {"kind": "collect", "collect": {"problems": 20, "samples": 16}},
    "afresh": {"kind": "sft", "model": "base", "sft.data": "sample"},
    "more": {"eval.against": "rl"},
}


def test_stages_link_by_name_and_a_typed_model_is_only_the_first(staged):
    recipe = staged(CHAIN, "model=other", "train.steps=9", "stages.more.train.steps=2")
    rl, sample, afresh, more = plan(recipe).runs
    assert [run.model for run in (rl, afresh)] == ["other"] * 2
    assert (sample.model, more.model) == (str(rl.product), str(afresh.product))
    assert (afresh.sft.data[0].path, more.eval.against) == (str(sample.product), rl.out)
    assert (rl.train.steps, more.train.steps) == (9, 2)
    assert len({run.seed for run in plan(staged(CHAIN, "seeds=[0, 1]")).runs}) == 8


@pytest.mark.parametrize(
    ("stages", "message"),
    [
        ({"a": {"model": "b"}, "b": {}}, "model is b, which is no earlier stage"),
        ({"a": {}, "b": {"kind": "sft", "sft.data": "a"}}, "no earlier stage of kind collect"),
        ({"a": {"kind": "stf"}}, "The stage a: kind cannot be 'stf'. Did you mean sft"),
        ({"a": {"model": "new"}}, "have to be trained on examples first"),
        ({"a": {"seeds": [1]}}, "is the whole study's"),
        ({"base": {}}, "cannot name its folder"),
        ({"a": {"collect.hint": "{problem}"}}, "has no {answer}"),
    ],
)
def test_a_bad_stage_is_refused_before_any_work(stages, message, staged):
    with pytest.raises(UserError, match=message):
        staged(stages)


def test_a_chain_does_nothing_twice_even_after_a_move(staged, evaluated, tmp_path):
    top = running.run_recipe(staged(CHAIN))
    once = ["rl/base", "rl/trained", "sample/collect", "afresh/trained", "more/trained"]
    assert evaluated == once
    report = build_report([top.root]).to_json()
    rl, afresh, more = report["comparisons"]
    assert [each["name"] for each in report["comparisons"]] == ["rl", "afresh", "more"]
    assert afresh["pass_at_k"]["base"] == rl["pass_at_k"]["base"]
    assert more["pass_at_k"]["base"] == rl["pass_at_k"]["trained"]
    assert [row["against"] for row in report["summary"]] == [None, None, "rl"]
    assert not (RunFolder(top.root / "more").eval("base").root / "reach.jsonl").exists()
    seen = [
        set(json.loads((top.root / name / "model" / "training.json").read_text())["problems"])
        for name in ("afresh", "more")
    ]
    assert seen[0] < seen[1]

    moved = shutil.move(top.root, tmp_path / "elsewhere")
    running.run_recipe(staged(CHAIN, f"out={moved}"))
    assert evaluated == once

    # The last stage could go on, but not one that others have built on. So nothing changes.
    with pytest.raises(UserError, match=r"train\.steps: was 4"):
        running.run_recipe(staged(CHAIN, f"out={moved}", "train.steps=6"))
    running.run_recipe(staged(CHAIN, f"out={moved}", "stages.more.train.steps=6"))
    assert evaluated == [*once, "more/trained"]


def test_a_stage_is_never_paired_with_another_model_than_it_was_built_on(staged):
    top = running.train_recipe(staged({"a": {}, "b": {}}))
    running.train_recipe(staged({"a": {"train.steps": 6}}))
    with pytest.raises(UserError, match="What model names has changed"):
        running.train_recipe(staged({"a": {"train.steps": 6}, "b": {}}))
    shutil.rmtree(top.root / "a")
    with pytest.raises(UserError, match="later stages were built on it"):
        running.train_recipe(staged({"a": {}, "b": {}}))


@pytest.mark.parametrize(
    ("keys", "message"),
    [({"eval.against": "typo"}, "there is no typo"), ({"sft.data": "typo"}, "no earlier stage")],
)
def test_a_dangling_link_is_refused_before_any_work(keys, message, staged, tmp_path):
    with pytest.raises(UserError, match=message):
        running.run_recipe(staged({"a": {}, "b": {"kind": "sft", **keys}}))
    assert not (tmp_path / "run").exists()


def test_a_refusal_in_a_later_arm_leaves_the_earlier_as_it_was(tiny_recipe):
    arms = ["arms.a={}", "arms.b.train.schedule=linear"]
    top = running.train_recipe(load_recipe(tiny_recipe, arms))
    with pytest.raises(UserError, match="another recipe"):
        running.train_recipe(load_recipe(tiny_recipe, [*arms, "train.steps=6"]))
    assert RunFolder(top.root / "a").model.exists()
    running.train_recipe(load_recipe(tiny_recipe, arms))


def test_an_eval_stage_compares_two_prompts(staged, evaluated):
    other = {"kind": "eval", "prompt.template": "so {problem}", "eval.against": "plain"}
    top = running.run_recipe(staged({"plain": {"kind": "eval"}, "other": other}))
    assert evaluated == ["plain/base", "other/trained"]
    (only,) = build_report([top.root]).to_json()["comparisons"]
    run = RunFolder(top.root / only["name"])
    records = (json.loads(run.eval(role).record.read_text()) for role in ("base", "trained"))
    assert [record["prompt"]["template"] for record in records] == ["{problem} =", "so {problem}"]


def test_a_new_model_learns_its_working_and_the_probe_shows_that_it_uses_it(tmp_path):
    keys = [
        *("model=new", "kind=sft", "new={layers: 2, width: 64}", f"out={tmp_path}"),
        *("task={name: arithmetic, digits: 1}", "prompt.style=scratchpad", "traces.style=compact"),
        *("train={steps: 120, prompts: 16, lr: 0.003, save_every: 200}", "sampling.max_tokens=24"),
        "eval={problems: 6, samples: 4, probe: true, reach: false}",
    ]
    run = running.run_recipe(load_recipe(None, keys))
    losses = [row["loss"] for row in read_rows(run.metrics)]
    assert losses[-1] < losses[0] / 20
    assert all(row["finish"] == "stop" for row in read_rows(run.eval("trained").samples))
    rows = list(read_rows(run.eval("trained").root / "probe.jsonl"))
    assert {row["edit"] for row in rows} >= {"cut", "intact"}
    assert all(row["text"].startswith("<scratch>\n") for row in rows)
    report = build_report([run.root])
    assert {"probe", "controller"} <= report.to_json().keys()
    # Random weights run on to the limit, and a higher one would not help them.
    assert any(row["finish"] == "length" for row in read_rows(run.eval("base").samples))
    assert not any("truncated" in warning for warning in report.warnings)
