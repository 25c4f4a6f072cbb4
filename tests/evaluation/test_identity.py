"""Samples belong to the weights that drew them, and keep their folders from release to release."""

import json
import shutil
from dataclasses import replace

import pytest

from rl.evaluation.identity import in_own_folder
from rl.evaluation.spec import EvalSpec
from rl.sampling.settings.strategy import Strategy
from rl.study.recipes.load import load_recipe
from tests.running import eval_recipe, run_recipe, train_recipe


def forget_digest(folder):
    record = json.loads(folder.record.read_text())
    del record["weights"]
    folder.record.write_text(json.dumps(record))


@pytest.mark.parametrize("has_digest", [True, False])
def test_a_retrained_model_gets_samples_of_its_own(has_digest, tiny_recipe, tmp_path):
    run = run_recipe(load_recipe(tiny_recipe, ["train.lr=0.05", "eval.every=3"]))
    old = run.eval("trained").samples.read_bytes()
    if not has_digest:
        forget_digest(run.eval("trained"))
    shutil.rmtree(run.model)
    shutil.rmtree(run.checkpoints)
    run_recipe(load_recipe(tiny_recipe))
    fresh = run_recipe(load_recipe(tiny_recipe, [f"out={tmp_path / 'fresh'}"]))
    assert run.eval("trained").samples.read_bytes() == fresh.eval("trained").samples.read_bytes()
    assert run.eval("stale-1-trained").samples.read_bytes() == old
    assert old != fresh.eval("trained").samples.read_bytes()
    assert run.evaluated_steps() == []


def test_weights_that_were_swapped_by_hand_are_evaluated_again(tiny_recipe, adder, evaluated):
    run = run_recipe(load_recipe(tiny_recipe))
    shutil.copy(adder() / "model.safetensors", run.model)
    run_recipe(load_recipe(tiny_recipe))
    run_recipe(load_recipe(tiny_recipe))
    assert evaluated == ["run/base", "run/trained", "run/trained"]


@pytest.mark.parametrize("samples", [16, 32])
def test_an_evaluation_never_mixes_two_models_under_one_path(samples, tiny_recipe, tmp_path):
    run = train_recipe(load_recipe(tiny_recipe))
    keys = [f"model={run.model}", f"out={tmp_path / 'e'}"]
    drawn = (folder := eval_recipe(load_recipe(tiny_recipe, keys))).samples.read_bytes()
    train_recipe(load_recipe(tiny_recipe, ["train.steps=6"]))
    eval_recipe(load_recipe(tiny_recipe, [*keys, f"eval.samples={samples}"]))
    fresh = eval_recipe(
        load_recipe(tiny_recipe, [*keys, f"eval.samples={samples}", f"out={tmp_path / 'fresh'}"])
    )
    assert folder.samples.read_bytes() == fresh.samples.read_bytes()
    assert (folder.root / "stale-1-eval" / "samples.jsonl").read_bytes() == drawn


def test_a_later_key_renames_a_folder_only_when_it_is_off_its_default(tiny_recipe, tmp_path):
    class Later(Strategy):
        particles: int = 64

    spec = EvalSpec.of(load_recipe(tiny_recipe), "budget")
    now, later, changed = (
        in_own_folder(replace(spec, strategy=each), tmp_path).folder
        for each in (Strategy(), Later(), Later(particles=8))
    )
    assert now == later != changed
