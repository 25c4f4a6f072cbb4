import json
import math

import pytest
import torch
from transformers import AutoModelForCausalLM, AutoTokenizer

from rl.core.store.files import read_rows
from rl.core.store.layout import RunFolder
from rl.core.types import UserError
from rl.sampling.backends.local import LocalQueue
from rl.study.recipes.load import load_recipe
from rl.verdict.report import build_report
from tests.running import eval_recipe, run_recipe


def texts(folder):
    return {(row["problem_id"], row["sample"]): row["text"] for row in read_rows(folder.samples)}


def test_topping_up_draws_only_the_new_samples_and_equals_asking_at_once(
    tiny_recipe, tmp_path, monkeypatch
):
    folder = eval_recipe(load_recipe(tiny_recipe, ["eval.samples=64"]))
    first = folder.samples.read_bytes()
    drawn, add = [], LocalQueue.add
    monkeypatch.setattr(LocalQueue, "add", lambda s, asked: drawn.extend(asked) or add(s, asked))
    eval_recipe(load_recipe(tiny_recipe, ["eval.samples=256"]))
    assert len(drawn) == 6 * (256 - 64)
    assert folder.samples.read_bytes().startswith(first)
    at_once = eval_recipe(load_recipe(tiny_recipe, ["eval.samples=256", f"out={tmp_path / 'b'}"]))
    assert texts(folder) == texts(at_once)


def test_an_evaluation_resumes_after_a_torn_line(tiny_recipe):
    folder = eval_recipe(load_recipe(tiny_recipe))
    whole = folder.samples.read_bytes()
    folder.samples.write_bytes(whole[: len(whole) // 2 + 3])
    eval_recipe(load_recipe(tiny_recipe))
    assert folder.samples.read_bytes() == whole


def test_reach_is_the_bases_exact_probability_of_the_right_samples(tiny_recipe):
    recipe = load_recipe(tiny_recipe, ["eval.samples=6", "eval.problems=8", "eval.temperature=0.8"])
    run = run_recipe(recipe)
    model = AutoModelForCausalLM.from_pretrained(recipe.model)
    tokenizer = AutoTokenizer.from_pretrained(recipe.model)
    base, trained = (list(read_rows(run.eval(name).samples)) for name in ("base", "trained"))

    def logprob(problem_id, tokens, temperature):
        prompt = tokenizer.encode(problem_id.replace("+", " + ") + " =")
        logits = model(torch.tensor([prompt + list(tokens)])).logits[0, len(prompt) - 1 : -1]
        return (logits / temperature).log_softmax(-1)[range(len(tokens)), tokens].sum().item()

    rows = list(read_rows(run.eval("trained").root / "reach.jsonl"))
    assert any(row["log_mass"] for row in rows)
    for row in rows:
        id_ = row["problem_id"]
        right = [tuple(r["token_ids"]) for r in trained if r["problem_id"] == id_ and r["correct"]]
        expected = [math.exp(-logprob(id_, tokens, 1) / len(tokens)) for tokens in right]
        assert row["trained_perplexity"] == pytest.approx(expected, abs=1e-3)
        assert len(row["base_perplexity"]) == 6
        is_new = right and not any(r["correct"] for r in base if r["problem_id"] == id_)
        if is_new:
            mass = sum(math.exp(logprob(id_, tokens, 0.8)) for tokens in set(right))
            assert math.exp(row["log_mass"]) == pytest.approx(mass, rel=1e-3)
        else:
            assert row["log_mass"] is None


def test_controls_draw_afresh_and_tune_on_other_problems(tiny_recipe):
    run_recipe(load_recipe(tiny_recipe))  # controls can be added to a finished run
    keys = [
        "controls.resample=true",
        "controls.temperatures=[1, 50]",
        "controls.prompts=['Q {problem} =']",
    ]
    run = run_recipe(load_recipe(tiny_recipe, keys))
    base, again = texts(run.eval("base")), texts(run.eval("control-resample"))
    assert base.keys() == again.keys()
    assert base != again
    assert not base.keys() & texts(run.eval("tuning-t1")).keys()
    listed = json.loads(run.record.read_text())["controls"]
    assert list(listed) == ["control-resample", "control-t1", "control-prompt-1"]
    prompt = json.loads(run.eval("control-prompt-1").record.read_text())["prompt"]
    assert prompt["template"] == "Q {problem} ="
    run_recipe(load_recipe(tiny_recipe, ["controls.prompts=['R {problem} =']"]))
    prompt = json.loads(run.eval("control-prompt-1").record.read_text())["prompt"]
    assert prompt["template"] == "R {problem} ="


def test_snapshots_are_evaluated_and_are_the_models_of_their_steps(tiny_recipe, tmp_path):
    run = run_recipe(load_recipe(tiny_recipe, ["eval.every=3", "train.steps=6"]))
    assert [path.name for path in run.eval("base").root.parent.glob("step-*")] == ["step-3"]
    short = run_recipe(load_recipe(tiny_recipe, ["train.steps=3", f"out={tmp_path / 'short'}"]))
    weights = "model.safetensors"
    assert (run.snapshot(3) / weights).read_bytes() == (short.model / weights).read_bytes()


def test_seeds_share_one_base_and_more_can_be_added(tiny_recipe):
    run_recipe(load_recipe(tiny_recipe, ["seeds=[0]"]))
    study = run_recipe(load_recipe(tiny_recipe, ["seeds=[0, 1]"]))
    assert json.loads(study.record.read_text())["members"] == ["seed-0", "seed-1"]
    first, second = (RunFolder(study.root / f"seed-{seed}") for seed in (0, 1))
    assert texts(first.eval("base")) == texts(second.eval("base")) == texts(study.eval("base"))
    assert texts(first.eval("trained")) != texts(second.eval("trained"))
    with pytest.raises(UserError, match=r"train\.lr"):
        run_recipe(load_recipe(tiny_recipe, ["seeds=[0, 1]", "train.lr=0.1"]))


def test_reach_is_reported_only_against_the_base_that_scored_it(tiny_recipe):
    run = run_recipe(load_recipe(tiny_recipe, ["controls.resample=true"]))

    def sections(base):
        report = build_report([run.eval(base).root, run.eval("trained").root])
        return [section.title for section in report.sections]

    assert "Reach" in sections("base")
    assert "Reach" not in sections("control-resample")
