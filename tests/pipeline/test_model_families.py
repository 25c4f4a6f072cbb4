"""Models whose layout needs more than Llama's, from training to the report."""

import pytest
import torch
from peft import PeftModel
from transformers import AutoConfig, AutoModelForCausalLM, AutoModelForImageTextToText

from rl.cli.doctor.shape import shape_of
from rl.core.store.files import read_rows
from rl.study.recipes.load import load_recipe
from tests.running import run_recipe, train_recipe
from tests.tiny import byte_tokenizer, tiny_model

EXPERTS = {
    "qwen3_moe": {"num_experts": 4, "num_experts_per_tok": 2, "moe_intermediate_size": 16},
    "mixtral": {"num_local_experts": 4, "num_experts_per_tok": 2},
}


def saved(model, folder):
    model.save_pretrained(folder)
    byte_tokenizer().save_pretrained(folder)
    return folder


@pytest.mark.parametrize("family", EXPERTS)
def test_lora_on_a_mixture_of_experts_exports_the_merged_model(family, tiny_recipe, tmp_path):
    start = saved(tiny_model(family, **EXPERTS[family]), tmp_path / "start")
    words = [f"model={start}", "train.lora=2", "train.algorithm=random-reward", "train.steps=2"]
    run = train_recipe(load_recipe(tiny_recipe, words))
    base, merged = (AutoModelForCausalLM.from_pretrained(each) for each in (start, run.model))
    experts = [name for name, _ in base.named_parameters() if "experts" in name]
    assert not any(torch.equal(base.get_parameter(n), merged.get_parameter(n)) for n in experts)
    ids, adapted = torch.arange(1, 9)[None], PeftModel.from_pretrained(base, run.model / "adapter")
    assert torch.allclose(merged(ids).logits, adapted(ids).logits, atol=1e-4)


def mistral3():
    vision = {"model_type": "pixtral", "hidden_size": 8, "intermediate_size": 8, "head_dim": 8}
    vision |= {"num_hidden_layers": 1, "num_attention_heads": 1}
    text = tiny_model("mistral").config.to_dict()
    config = AutoConfig.for_model(
        "mistral3", text_config=text, vision_config=vision, image_token_index=256
    )
    return AutoModelForImageTextToText.from_config(config)


@pytest.mark.parametrize("make", [lambda: tiny_model("gemma4_text"), mistral3])
def test_a_newer_family_is_examined_trained_and_evaluated(make, tiny_recipe, tmp_path):
    words = ["train.algorithm=random-reward", "train.steps=1", "eval.samples=2"]
    recipe = load_recipe(tiny_recipe, [f"model={saved(make(), tmp_path / 'start')}", *words])
    assert shape_of(recipe).layers == 2
    run = run_recipe(recipe)
    assert next(read_rows(run.metrics))["grad_norm"] > 0
    assert len(list(read_rows(run.eval("trained").samples))) == 12
