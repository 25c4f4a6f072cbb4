"""What an evaluation records of how it was graded, and what a report makes of that."""

import json
import shutil
from pathlib import Path

import pytest

import rl
from rl.core.types import Problem, UserError
from rl.evaluation.sampling import evaluate
from rl.evaluation.spec import EvalSpec
from rl.rewards.verdict import VERSION
from rl.sampling.backends.local import LocalSampler
from rl.sampling.harness import make_harness, with_strategy
from rl.study.recipes.load import load_recipe
from tests.scripted import Scripted
from tests.tiny import byte_tokenizer, tiny_model

PROBLEMS = [Problem(f"p{n}", f"{n} + 0", str(n)) for n in range(10, 50)]
OWN = 'sampling.thinking=["<<", ">>"]'
RELEASED = Path(__file__).parents[1] / "release" / "kinds-1"


def recipe_with(*overrides):
    keys = ["prompt.template='{problem} ='", "sampling.max_tokens=80", "sampling.stop=[]"]
    return load_recipe("quickstart", [*keys, "eval.samples=8", *overrides])


def sampled(root, reply, *overrides):
    """An evaluation of a model that says `reply`, with the gold in the place of @."""
    spec = EvalSpec.of(recipe_with(f"out={root}", *overrides), "base", root, PROBLEMS)
    evaluate(spec, Scripted(lambda prompt, _: reply.replace("@", prompt[:2])))
    return spec.folder


def without_version(folder):
    record = json.loads(folder.record.read_text())
    assert record.pop("verifiers") == [VERSION]
    folder.record.write_text(json.dumps(record | {"format": 1}))


def warned(*folders, **options):
    warnings = rl.load(*folders, **options).to_json()["warnings"]
    return [each for each in warnings if "versions of the verifier" in each]


@pytest.mark.parametrize("template", ["{problem} =", "{problem} = <<"])
@pytest.mark.parametrize(("ending", "share"), [("", 0), (">> 3", 0), (">> @", 1)])
def test_the_recipes_thinking_markers_hold_in_sampling_and_regrading(
    tmp_path, template, ending, share
):
    reply = "<<" * ("<<" not in template) + r"\boxed{@}" + ending
    folder = sampled(tmp_path, reply, OWN, f"prompt.template='{template}'")
    for regrade in (False, True):
        assert rl.load(folder.root, regrade=regrade).pass_at_k["base"][1] == share


def test_the_tokenizer_gives_the_markers_unless_the_recipe_does():
    tokenizer = byte_tokenizer()
    tokenizer.add_tokens(["<|thought_start|>", "<|thought_end|>"])
    sampler = LocalSampler(tiny_model("llama"), tokenizer, on_tree=False)
    found = [
        make_harness(recipe, recipe.task, recipe.eval_decoding, sampler).thinking
        for recipe in (recipe_with(), recipe_with(OWN))
    ]
    assert found == [("<|thought_start|>", "<|thought_end|>"), ("<<", ">>")]


def test_budget_forcing_closes_the_models_own_block():
    recipe = recipe_with(OWN, "strategy={max_thinking: 8}")
    model = Scripted(["<<so 3 or perhaps 4", " 10"])
    harness = make_harness(recipe, recipe.task, recipe.eval_decoding, model)
    (graded,) = with_strategy(harness, recipe.strategy).attempt([(PROBLEMS[0], 0)])
    assert graded.verdict.correct and ">>\nFinal answer: 10" in graded.response


@pytest.mark.parametrize("markers", ["<<", '["<<"]', '["<<", "<<"]', '["<<", " "]'])
def test_thinking_markers_come_as_a_pair(markers):
    with pytest.raises(UserError, match=r"sampling\.thinking.*needs"):
        recipe_with(f"sampling.thinking={markers}")


def test_the_form_rule_is_a_key_and_an_option_of_the_report(tmp_path):
    loose = sampled(tmp_path / "a", r"\boxed{@0/10}", "task.allow_expressions=true")
    strict = sampled(
        tmp_path / "b", r"\boxed{@0/10}", "task.allow_expressions=true", "task.same_form=true"
    )
    assert rl.load(loose.root).pass_at_k["base"][1] == 1
    assert rl.load(loose.root, same_form=True).pass_at_k["base"][1] == 0
    assert rl.load(strict.root).pass_at_k["base"][1] == 0
    assert rl.load(strict.root, regrade=True).pass_at_k["base"][1] == 0


def test_samples_of_two_verifiers_are_compared_only_with_a_warning(tmp_path):
    old, new = (sampled(tmp_path / name, " @") for name in "ab")
    assert not warned(old.root, new.root)
    without_version(old)
    (warning,) = warned(old.root, new.root)
    assert f"version 1 in {old.samples}" in warning and "--regrade" in warning
    assert not warned(old.root, new.root, regrade=True)
    assert "from_prose" not in rl.load(old.root, new.root).to_json()  # the old one never said
    without_version(new)
    assert not warned(old.root, new.root)


def test_an_older_evaluation_that_is_extended_is_first_graded_again(tmp_path):
    without_version(folder := sampled(tmp_path, " @"))
    folder.samples.write_text(
        folder.samples.read_text().replace('"correct": true', '"correct": false')
    )
    sampled(tmp_path, " @", "eval.samples=9")
    assert json.loads(folder.record.read_text())["verifiers"] == [VERSION]
    assert rl.load(folder.root).pass_at_k["base"][1] == 1


def test_a_study_warns_once_of_a_member_that_another_verifier_graded(tmp_path):
    study = shutil.copytree(RELEASED / "seeds", tmp_path / "seeds")
    assert not warned(study)
    path = study / "seed-1/eval/trained/eval.json"
    path.write_text(json.dumps(json.loads(path.read_text()) | {"verifiers": [VERSION]}))
    assert len(warned(study)) == 1


@pytest.mark.parametrize("regrade", [False, True])
def test_the_report_says_whether_the_verdict_holds_without_prose(tmp_path, regrade):
    replies = {"wrong": " 3", "prose": "She has @ pens.", "boxed": r"So \boxed{@}."}
    wrong, prose, boxed = (sampled(tmp_path / name, text).root for name, text in replies.items())
    report = rl.load(boxed, prose, regrade=regrade).to_json()
    assert report["verdict"] != "narrowed" == report["from_prose"]["verdict_without"]
    assert report["from_prose"]["right"] == {"base": 0, "trained": 320}
    assert report["from_prose"]["verdict_holds"] is False
    assert "Without the 320 right samples read from unmarked prose" in str(report["warnings"])
    report = rl.load(wrong, boxed, regrade=regrade).to_json()
    assert report["from_prose"]["verdict_holds"] and "prose" not in str(report["warnings"]).replace(
        str(tmp_path), ""
    )
