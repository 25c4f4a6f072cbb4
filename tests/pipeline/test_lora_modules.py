import pytest
import torch
from safetensors.torch import load_file

from rl.cli.doctor.shape import shape_of
from rl.core.types import UserError
from rl.study.recipes.load import load_recipe
from tests.pipeline.test_model_families import EXPERTS, saved
from tests.running import run_recipe, train_recipe
from tests.tiny import tiny_model


@pytest.mark.parametrize("kind", [["kind=grpo"], ["kind=sft", "sampling.stop=[]"]])
def test_only_the_named_layers_train_and_the_estimate_counts_them(kind, tiny_recipe, adder):
    words = [*kind, "train.lora=2", "train.lora_modules=[v_proj, mlp.up_proj]"]
    recipe = load_recipe(tiny_recipe, [*words, "train.steps=2"])
    run = train_recipe(recipe)
    before, after = (load_file(each / "model.safetensors") for each in (adder(), run.model))
    moved = {name.split(".")[-2] for name in before if not torch.equal(before[name], after[name])}
    assert moved == {"v_proj", "up_proj"}
    adapter = load_file(run.model / "adapter/adapter_model.safetensors")
    assert sum(each.numel() for each in adapter.values()) == shape_of(recipe).trainable


@pytest.mark.parametrize("names", ["v_prj", "[q_proj, v_prj]", "lm_head", "embed_tokens", "mlp"])
def test_a_name_of_no_linear_layer_is_refused_before_any_work(names, tiny_recipe, tmp_path):
    stages = f"stages={{first: {{}}, second: {{train: {{lora: 2, lora_modules: {names}}}}}}}"
    with pytest.raises(UserError, match=r"names no linear layer.*v_proj"):
        run_recipe(load_recipe(tiny_recipe, [stages]))
    assert not (tmp_path / "run").exists()


def test_the_experts_of_a_mixture_can_be_named(tiny_recipe, tmp_path):
    start = saved(tiny_model("qwen3_moe", **EXPERTS["qwen3_moe"]), tmp_path / "start")
    words = [f"model={start}", "train.lora=2", "train.algorithm=random-reward", "train.steps=1"]
    with pytest.raises(UserError, match="without also targeting gate_proj"):
        train_recipe(load_recipe(tiny_recipe, [*words, "train.lora_modules=up_proj"]))
    run = train_recipe(load_recipe(tiny_recipe, [*words, "train.lora_modules=[q_proj, down_proj]"]))
    assert any("experts" in n for n in load_file(run.model / "adapter/adapter_model.safetensors"))


def test_pefts_words_are_understood(tiny_recipe):
    assert load_recipe(tiny_recipe, ["train.lora_modules=all-linear"]).train.lora_modules == ()
    with pytest.raises(UserError, match=r"train\.lora_modules"):
        load_recipe(tiny_recipe, ["actor_rollout_ref.model.target_modules=[q_proj]"])
