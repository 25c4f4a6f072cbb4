import json

import pytest

from rl.core.store.files import read_rows, write_rows
from rl.core.store.layout import RunFolder
from rl.sampling.settings import SamplingSettings
from rl.study.plan import plan
from rl.study.recipes.load import load_recipe
from rl.study.unused_keys import warn_of_unused_keys, warn_of_unused_overrides
from rl.training import loop
from rl.training.kinds import KINDS, Kind
from tests.running import run_recipe, train_recipe

STAGES = {"cold": {"kind": "sft", "traces.form": "direct"}, "rl": {}}


def test_a_new_kind_is_one_row(tiny_with, monkeypatch):
    def copy_golds(settings, _):
        rows = [{"problem": p.text, "response": p.gold} for p in settings.task.problems("train")]
        write_rows(settings.folder.data, rows)

    monkeypatch.setitem(KINDS, "golds", Kind("data", SamplingSettings, copy_golds))
    stages = {"data": {"kind": "golds"}, "tuned": {"kind": "sft", "sft.data": "data"}}
    top = train_recipe(tiny_with({"stages": stages}))
    assert len(list(read_rows(RunFolder(top.root / "tuned").metrics))) == 4


def test_one_cold_start_serves_several_algorithms(tiny_with, monkeypatch, evaluated, tmp_path):
    trained, train = [], loop.train_model
    monkeypatch.setattr(loop, "train_model", lambda r, *a: trained.append(r.out) or train(r, *a))
    arms = {"a": {}, "b": {"train.algorithm": "maxrl"}, "c": {"train.lr": 2e-3}}
    top = run_recipe(tiny_with({"stages": STAGES, "arms": arms}))
    names = [out.removeprefix(f"{top.root}/") for out in trained]
    assert names == ["a/cold", "a/rl", "b/rl", "c/cold", "c/rl"]
    assert evaluated.count("cold/trained") == 2

    # The copy is what the arm would have made alone.
    alone = run_recipe(tiny_with({"arms": {"b": arms["b"]}}, f"out={tmp_path / 'alone'}"))
    for file in (
        "cold/model/model.safetensors",
        "cold/eval/trained/samples.jsonl",
        "rl/model/model.safetensors",
        "rl/eval/base/samples.jsonl",
    ):
        assert (top.root / "b" / file).read_bytes() == (alone.root / "b" / file).read_bytes()
    assert json.loads((top.root / "b/cold/run.json").read_text())["kernels"]["engine"] == "tree"


@pytest.mark.parametrize(
    ("keys", "warning"),
    [
        (["kind=sft", "train.kl=0.5"], "train.kl has no effect: the kind sft does not read it"),
        (["strategy.width=9"], "strategy.width has no effect: the strategy single does not"),
        (["collect.keep=2"], "collect.keep has no effect"),
        (["train.pass_k=2"], "it needs train.algorithm=pass-at-k"),
        (["new.layers=2"], "it needs model=new"),
        (["stages.a={kind: sft, reward.format: 1}"], "reward.format has no effect in a"),
        (["budgets.v={strategy: {name: vote, turns: 2}}"], "strategy.turns has no effect in v"),
        (["stages.a={kind: sft}", "stages.b={}", "train.kl=0.5"], None),
        (["strategy={name: vote, confidence: 0.9}"], None),
    ],
)
def test_a_key_that_nothing_reads_gets_a_warning(keys, warning, capsys):
    warn_of_unused_keys(plan(load_recipe(None, ["model=m", "task=arithmetic", *keys])))
    said = capsys.readouterr().err
    assert (warning in said and said.count("Warning") == 1) if warning else not said


def test_an_evaluation_warns_only_of_training_keys_that_were_typed(capsys):
    warn_of_unused_overrides(load_recipe("quickstart", ["train.kl=1"]), ["train.kl"])
    assert capsys.readouterr().err.count("has no effect") == 1
