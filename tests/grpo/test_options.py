"""What researchers set beside the algorithm, from the recipe to the folder."""

import json
import shutil
from dataclasses import fields

import pytest
import torch
from transformers import AutoModelForCausalLM, AutoTokenizer
from trl import GRPOConfig

import rl
from rl.core.store.files import read_rows
from rl.core.types import Problem
from rl.sampling.backends.loading import load_model
from rl.study.recipes.load import load_recipe
from rl.study.recipes.recipe import Recipe
from rl.training.grpo.problems import Curriculum
from rl.training.grpo.setup import build_trainer, start_rollouts
from rl.training.grpo.trl_options import ALWAYS_HONOURED, HONOURED_IF
from rl.training.other_trainers import OURS
from tests.tiny import CHAT_TEMPLATE


def weights(folder):
    return torch.cat(
        [p.flatten() for p in AutoModelForCausalLM.from_pretrained(folder).parameters()]
    )


@pytest.mark.parametrize(
    ("word", "says"),
    [
        ("num_generations=8", "num_generations is not a recipe key. Ours is train.samples"),
        ("train.beta=0.1", "Ours is train.kl"),
        ("actor_rollout_ref.rollout.n=8", "rollout.n is not a recipe key. Ours is train.samples"),
        ("arms.a.train.learning_rate=1", "The arm a: .* Ours is train.lr"),
        ("data.train_files=a.parquet", "Ours is task.path"),
        ("trainer.n_gpus_per_node=8", "Ours is rlvr launch --ranks"),
        ("train.trl.beta=0.1", "Set train.kl"),
        ("train.trl.top_p=0.9", "top_p cannot be set"),
        ("train.trl.top_entropy_quantile=0.2", "top_entropy_quantile .* tree cannot honour"),
        ("train.trl.loss_type=bnpo", "bnpo, which the token tree cannot honour"),
        ("train.trl.delta=much", "delta cannot be 'much'"),
        ("train.trl={save_total_limit: 10}", "save_total_limit would have no effect"),
        ("train.trl.hub_model_id=me/mine", "hub_model_id would have no effect"),
        ("train.trl.sapo_temperature_pos=2", "no effect without train.trl.loss_type=sapo"),
        ("train.trl.vllm_model_impl=auto", "no effect without train.rollouts=vllm-colocate"),
        ("train={optimizer: muon, trl: {adam_epsilon: 0.1}}", "without train.optimizer=adamw"),
        ("train.trl.router_aux_loss_coef=0.1", "tree cannot honour"),
        ("train.trl.detla=2", "Did you mean delta"),
        ("train.algorithm=distill", "train.teacher and"),
    ],
)
def test_a_refusal_names_the_key_and_the_fix(word, says, tiny_recipe, tmp_path):
    with pytest.raises(rl.UserError, match=says):
        rl.train(tiny_recipe, [word])
    assert not (tmp_path / "run").exists()


@pytest.mark.parametrize("section", ["", "train.", "arms.a.train."])
def test_every_key_of_another_trainer_gets_its_own_line(section, tiny_recipe):
    words = [f"{section}{word}" for word in ("num_generations=8", "beta=0.1", "learning_rate=1")]
    with pytest.raises(rl.UserError) as refusal:
        rl.train(tiny_recipe, words)
    ours = [line.split("Ours is ")[1] for line in str(refusal.value).splitlines()]
    assert ours == ["train.samples.", "train.kl.", "train.lr."]


def test_every_option_that_we_honour_is_one_of_trls():
    honoured = {*ALWAYS_HONOURED, *(name for names, *_ in HONOURED_IF for name in names.split())}
    assert honoured <= {each.name for each in fields(GRPOConfig)}


def test_every_key_that_we_point_to_exists():
    keys = {each for each in OURS.values() if not each.startswith("rlvr launch")}
    assert keys - set(Recipe.dotted_keys()) == {"task.hub", "task.validation.path"}


def test_the_optimisers_keys_and_trls_reach_the_trainer(tiny_recipe):
    keys = ["train={weight_decay: 0.1, adam_betas: [0.8, 0.95], lora: 2, lora_alpha: 5}"]
    recipe = load_recipe(tiny_recipe, [*keys, "train.trl.adam_epsilon=1e-15"])
    loaded = load_model(recipe.model, tree=True)
    trainer = build_trainer(loaded, start_rollouts(recipe, loaded, recipe.task.problems("train")))
    group = trainer.create_optimizer().param_groups[0]
    assert (group["weight_decay"], group["betas"], group["eps"]) == (0.1, (0.8, 0.95), 1e-15)
    assert trainer.model.peft_config["default"].lora_alpha == 5


def test_chat_template_arguments_shape_the_prompt(adder, tiny_recipe, tmp_path):
    shutil.copytree(adder(), model := tmp_path / "chat")
    tokenizer = AutoTokenizer.from_pretrained(model)
    tokenizer.chat_template = CHAT_TEMPLATE + "{% if think is false %}!{% endif %}"
    tokenizer.save_pretrained(model)
    keys = [f"model={model}", "prompt.style=chat", "sampling.chat_template_kwargs.think=false"]
    recipe = load_recipe(tiny_recipe, keys)
    rollouts = start_rollouts(recipe, load_model(recipe.model, tree=True), [Problem("p", "1", "1")])
    assert rollouts.harness.prompt(rollouts.problems[0]).text.endswith("[assistant]!")


def test_only_problems_with_a_pass_rate_in_range_are_trained_on(tiny_recipe, tmp_path):
    rl.train(tiny_recipe, {"train.pass_rate": [0.1, 0.9]})
    (folder,) = (tmp_path / "run/eval").glob("pass-rate-*")
    texts = {row["problem_id"]: row["problem"] for row in read_rows(folder / "problems.jsonl")}
    solved = {texts[r["problem_id"]] for r in read_rows(folder / "samples.jsonl") if r["correct"]}
    trained = {row["problem"] for row in read_rows(tmp_path / "run/rollouts.jsonl")}
    assert trained and trained <= solved < set(texts.values())


def test_a_curriculum_draws_most_from_the_level_that_is_half_solved():
    rates = {"mastered": 1.0, "within reach": 0.4, "too hard": 0.0}
    curriculum = Curriculum.over([Problem(level, "", "", {"difficulty": level}) for level in rates])
    curriculum.learn([*rates.items()] * 50)
    drawn = [curriculum.problem_at(0, at).id for at in range(400)]
    assert drawn.count("within reach") > 340 and set(drawn) == set(rates)


def test_a_run_with_a_curriculum_and_forward_kl_resumes_bit_for_bit(tiny_recipe, tmp_path):
    keys = {
        "task.digits": [1, 2],
        "task.size": 40,
        "train.curriculum": True,
        "train.forward_kl": 0.2,
    }
    whole = rl.train(tiny_recipe, keys, out=tmp_path / "whole")
    rl.train(tiny_recipe, keys | {"train.steps": 2})
    assert torch.equal(weights(rl.train(tiny_recipe, keys)), weights(whole))
    logs = [(tmp_path / name / "rollouts.jsonl").read_text() for name in ("run", "whole")]
    assert logs[0] == logs[1]
    first, *_, last = read_rows(tmp_path / "run/metrics.jsonl")
    assert abs(first["forward_kl"]) < 1e-4 < abs(last["forward_kl"])
    assert last["pass_rate/2 digits"] < first["pass_rate/2 digits"]

    live = rl.load(tmp_path / "run")
    page = live.save(tmp_path / "page").read_text()
    assert list(live.to_json()["reward"]) == list("1234")
    assert json.loads(logs[0].splitlines()[0])["problem"] in page


def test_interpolation_is_a_stage_that_is_judged_against_the_base(tiny_recipe, adder, tmp_path):
    mixing = {
        "kind": "interpolate",
        "model": "base",
        "interpolate": {"trained": "rl", "weight": 0.25},
    }
    found = rl.run(tiny_recipe, {"stages": {"rl": {}, "mixed": mixing}, "eval.reach": False})
    base, trained, mixed = map(
        weights, (adder(), tmp_path / "run/rl/model", tmp_path / "run/mixed/model")
    )
    assert not torch.equal(base, trained)
    assert torch.allclose(mixed, 0.75 * base + 0.25 * trained, atol=1e-6)
    assert found.members["mixed"].pass_at_k["base"] == found.members["rl"].pass_at_k["base"]
    card = (tmp_path / "run/rl/model/README.md").read_text()
    assert f"The verdict is {found.members['rl'].verdict}" in card and "steps: 4" in card
