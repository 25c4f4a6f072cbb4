"""The model that is loaded is the one that was saved, or it is refused."""

import json
import random
import shutil
from pathlib import Path

import pytest
import torch
from peft import AutoPeftModelForCausalLM, LoraConfig, get_peft_model
from safetensors.torch import load_file, save_file
from transformers import AutoConfig, AutoModelForCausalLM, AutoModelForImageTextToText

import rl
from rl.core.store.digests import weights_digest
from rl.core.store.files import read_rows
from rl.core.types import UserError
from rl.sampling.backends import loading
from rl.sampling.backends.adapters import Parts
from rl.sampling.backends.checkpoints import check_model, plain_checkpoint, with_weights
from rl.sampling.backends.loading import load_model
from rl.sampling.backends.weights import is_on_bf16
from rl.study.recipes.load import load_recipe
from tests.grpo.both_trainers import flat
from tests.running import run_recipe, train_recipe
from tests.tiny import byte_tokenizer, tiny_model

IDS = torch.arange(1, 12)[None]
WEIGHTS, ADAPTER = "model.safetensors", "adapter_model.safetensors"
EXPERTS = {"num_experts": 4, "num_experts_per_tok": 2, "moe_intermediate_size": 16}


def logits(model):
    with torch.no_grad():
        return model(IDS).logits.float()


def saved(model, folder, **options):
    model.save_pretrained(folder, **options)
    byte_tokenizer().save_pretrained(folder)
    return folder


def with_adapter(base, folder, loader=AutoModelForCausalLM, **options):
    """Saves an adapter that changes `base`, and returns the two as PEFT runs them."""
    config = {"r": 2, "target_modules": "all-linear", "init_lora_weights": False} | options
    torch.manual_seed(1)
    model = get_peft_model(loader.from_pretrained(base), LoraConfig(**config)).eval()
    model.save_pretrained(folder, save_embedding_layers=False)
    return model


def edit_tensors(file, change):
    tensors = {name: tensor.clone() for name, tensor in load_file(file).items()}
    save_file(change(tensors), file, {"format": "pt"})


def rename(file, change):
    edit_tensors(file, lambda tensors: {change(name): each for name, each in tensors.items()})


def edit_json(file, **changes):
    file.write_text(json.dumps(json.loads(file.read_text()) | changes))


def assert_loads_as(folder, expected):
    """Both in our engine, and in a library that is given a plain checkpoint."""
    torch.testing.assert_close(
        logits(load_model(str(folder), tree=False).model), expected, atol=1e-3, rtol=0
    )
    with plain_checkpoint(str(folder)) as plain:
        assert not Path(plain, "adapter_config.json").exists()
        theirs = AutoModelForCausalLM.from_pretrained(plain)
        torch.testing.assert_close(logits(theirs), expected, atol=1e-3, rtol=0)


def assert_refused(folder, message):
    """Both by the check that reads no weights, and by the loader."""
    with pytest.raises(UserError, match=message):
        check_model(str(folder))
    with pytest.raises(UserError, match=message):
        load_model(str(folder), tree=False)


@pytest.fixture
def base(tmp_path):
    return saved(tiny_model("llama"), tmp_path / "base")


@pytest.mark.parametrize(
    ("family", "options"), [("llama", {}), ("gpt2", {}), ("qwen3_moe", EXPERTS)]
)
def test_any_stack_of_wrappers_is_removed(family, options, tmp_path):
    model, rng = tiny_model(family, **options), random.Random(family)
    folder = saved(model, tmp_path / "model")
    outer = "".join(rng.sample(["module.", "_orig_mod.", "_fsdp_wrapped_module."], 3))
    inner = ".1._fsdp_wrapped_module._checkpoint_wrapped_module."
    rename(folder / WEIGHTS, lambda name: outer + name.replace(".1.", inner, 1))
    assert_loads_as(folder, logits(model))


@pytest.mark.parametrize("is_our_run", [False, True])
def test_a_small_update_survives_a_merge_in_bf16(is_our_run, tiny_recipe, adder, tmp_path):
    plain = AutoModelForCausalLM.from_pretrained(adder(), dtype="bfloat16")
    base, folder = saved(plain, tmp_path / "base"), tmp_path / "adapter"
    if is_our_run:
        folder = rl.train(tiny_recipe, [f"model={base}", "train.lora=4", "train.lr=1e-5"])
    else:
        with_adapter(base, folder, lora_alpha=0.002)
    before = flat(plain.float().parameters())
    update = flat(load_model(str(folder), tree=False).model.parameters()) - before
    with plain_checkpoint(str(folder)) as copy:
        merged = AutoModelForCausalLM.from_pretrained(copy)
        assert merged.dtype == torch.bfloat16

    def share_kept(weights):
        return float((weights.float() - before) @ update / (update @ update))

    assert share_kept(flat(merged.parameters())) == pytest.approx(1, abs=0.1)
    assert share_kept((before + update).bfloat16()) < 0.85


@pytest.mark.parametrize("more", [{}, {"quantization_config": {"quant_method": "bitsandbytes"}}])
def test_quantised_weights_are_not_rounded_to_bf16(more, tmp_path):
    config = {"model_type": "llama", "dtype": "bfloat16", **more}
    (tmp_path / "config.json").write_text(json.dumps(config))
    assert is_on_bf16(Parts(str(tmp_path), (tmp_path / "adapter",))) is (not more)


def test_shards_and_pickles_are_read_and_a_lost_shard_is_named(base, tmp_path):
    model = tiny_model("llama", tie_word_embeddings=True)
    sharded = saved(model, tmp_path / "sharded", max_shard_size="20KB")
    with plain_checkpoint(str(sharded)) as plain:
        assert plain == str(sharded)
    (shard := sorted(sharded.glob("*.safetensors"))[1]).unlink()
    assert_refused(sharded, f"lacks {shard.name}")

    pickled = saved(model, tmp_path / "pickled")
    (pickled / WEIGHTS).unlink()
    tensors = {f"module.{name}": each for name, each in model.state_dict().items()}
    torch.save(tensors, pickled / "pytorch_model.bin")
    assert_loads_as(pickled, logits(model))


def test_every_tensor_that_is_missing_unused_or_misshapen_is_named(base):
    whole = {name: each.clone() for name, each in load_file(base / WEIGHTS).items()}
    for name in ["lm_head.weight", *random.Random(0).sample(sorted(whole), 3)]:
        save_file({key: whole[key] for key in whole if key != name}, base / WEIGHTS)
        assert_refused(base, f"Missing: {name}\n")
        save_file(whole | {name: whole[name][1:].clone()}, base / WEIGHTS)
        assert_refused(base, f"Of another shape: {name}")
    save_file(whole, base / WEIGHTS)
    edit_json(base / "config.json", num_hidden_layers=1)
    assert_refused(base, r"Unused: model\.layers\.1\.")


def test_a_lost_expert_is_refused(tmp_path):
    folder = saved(tiny_model("qwen3_moe", **EXPERTS), tmp_path)
    edit_tensors(folder / WEIGHTS, lambda all_: {k: all_[k] for k in all_ if "experts.3" not in k})
    assert_refused(folder, "experts")


def test_old_buffers_and_heads_for_drafts_are_no_fault(base):
    expected = logits(AutoModelForCausalLM.from_pretrained(base))
    edit_json(base / "config.json", num_nextn_predict_layers=1)
    spare = ["layers.0.self_attn.rotary_emb.inv_freq", "layers.2.eh_proj.weight", "mtp_layers.0.w"]
    edit_tensors(base / WEIGHTS, lambda own: own | {f"model.{n}": torch.ones(4) for n in spare})
    assert_loads_as(base, expected)


def test_a_head_that_has_parted_from_its_embeddings_is_kept(base):
    expected = logits(AutoModelForCausalLM.from_pretrained(base))
    edit_json(base / "config.json", tie_word_embeddings=True)
    assert_loads_as(base, expected)
    with plain_checkpoint(str(base)) as plain:
        assert not AutoConfig.from_pretrained(plain).tie_word_embeddings


def test_the_text_part_of_a_vision_model_takes_an_adapter_of_the_whole(tmp_path):
    text = tiny_model("qwen3_5_text", layer_types=["full_attention"] * 2).config.to_dict()
    vision = {"depth": 1, "hidden_size": 8, "intermediate_size": 8, "num_heads": 1}
    config = AutoConfig.for_model("qwen3_5", text_config=text, vision_config=vision)
    whole = AutoModelForImageTextToText.from_config(config).eval()
    folder = saved(whole, tmp_path / "whole")
    assert_loads_as(folder, logits(whole))
    adapted = with_adapter(folder, tmp_path / "adapter", AutoModelForImageTextToText)
    assert_loads_as(tmp_path / "adapter", logits(adapted))


@pytest.mark.parametrize(
    "options",
    [
        {"use_dora": True},
        {"target_modules": ["q_proj"], "modules_to_save": ["lm_head"]},
        {"target_modules": ["q_proj", "lm_head"]},
        {"target_modules": ["q_proj", "embed_tokens"]},
    ],
)
@pytest.mark.filterwarnings("ignore")
def test_an_adapter_on_tied_weights_gives_what_peft_gives(options, tmp_path):
    base = saved(tiny_model("llama", tie_word_embeddings=True), tmp_path / "base")
    expected = logits(with_adapter(base, tmp_path / "adapter", **options))
    rename(tmp_path / "adapter" / ADAPTER, lambda name: f"_orig_mod.{name}")
    assert_loads_as(tmp_path / "adapter", expected)


BROKEN_ADAPTERS = {
    "lora_alpha is 0": lambda folder: edit_json(folder / "adapter_config.json", lora_alpha=0),
    "lora_B tensors are 0": lambda folder: edit_tensors(
        folder / ADAPTER, lambda own: {name: own[name] * ("lora_A" in name) for name in own}
    ),
    r"Unused: \S*decoder": lambda folder: rename(
        folder / ADAPTER, lambda name: name.replace(".layers.1", ".decoder.1")
    ),
    r"Missing: \S*1.mlp.up_proj.lora_A.weight": lambda folder: edit_tensors(
        folder / ADAPTER, lambda own: {name: own[name] for name in own if "1.mlp.up" not in name}
    ),
    r"size mismatch for \S*lora_A": lambda folder: edit_json(folder / "adapter_config.json", r=4),
    "names the base '/gone'": lambda folder: edit_json(
        folder / "adapter_config.json", base_model_name_or_path="/gone"
    ),
}


@pytest.mark.parametrize("message", BROKEN_ADAPTERS)
def test_an_adapter_that_would_not_act_as_it_was_trained_is_refused(message, base, tmp_path):
    with_adapter(base, tmp_path / "adapter")
    BROKEN_ADAPTERS[message](tmp_path / "adapter")
    assert_refused(tmp_path / "adapter", message)


@pytest.mark.parametrize("is_merged", [False, True])
@pytest.mark.parametrize(
    ("weights", "adapter"),
    [("", "lora_adapter"), ("", "adapter"), ("", ""), ("actor/huggingface", "actor/lora_adapter")],
)
def test_an_adapter_beside_weights_acts_once(weights, adapter, is_merged, base, tmp_path):
    folder = tmp_path / "step"
    adapted = with_adapter(base, folder / adapter)
    expected = logits(adapted)
    saved(adapted.merge_and_unload() if is_merged else adapted.unload(), folder / weights)
    model = with_weights(str(folder))
    assert_loads_as(model, expected)
    before = weights_digest(model)
    edit_json(folder / adapter / "adapter_config.json", lora_alpha=3)
    assert weights_digest(model) != before


def test_an_adapter_that_names_no_base_is_trusted_only_where_verl_leaves_it(base, tmp_path):
    folder = shutil.copytree(base, tmp_path / "step")
    adapted = with_adapter(base, folder / "lora_adapter")
    edit_json(folder / "lora_adapter/adapter_config.json", base_model_name_or_path=None)
    assert_loads_as(folder, logits(adapted))
    saved(adapted.merge_and_unload(), folder)
    with pytest.raises(UserError, match="hold the adapter already"):
        check_model(str(folder), str(base))
    (folder / "lora_adapter").rename(folder / "lora")
    assert_refused(folder, "may not be the base")


def test_an_adapter_is_not_put_on_other_weights_beside_it(base, tmp_path):
    folder = saved(tiny_model("llama", initializer_range=0.1), tmp_path / "step")
    with_adapter(base, folder / "lora_adapter")
    assert_refused(folder, "may not be the base")


@pytest.mark.parametrize("key", ["trained", "train.teacher"])
def test_a_broken_model_is_refused_before_any_sampling(key, base, tiny_recipe):
    edit_tensors(base / WEIGHTS, lambda own: {k: own[k] for k in own if k != "model.norm.weight"})
    words = [f"{key}={base}", *["train.algorithm=distill"] * (key == "train.teacher")]
    recipe = load_recipe(tiny_recipe, words)
    with pytest.raises(UserError, match=r"Missing: model\.norm\.weight"):
        run_recipe(recipe)
    assert not recipe.folder.eval("base").root.exists()


STILL = ["train.algorithm=random-reward", "train.steps=1", "train.kl=0.1", "train.lr=1e-7"]


@pytest.mark.parametrize("words", [[], ["train.lora=2"]])
def test_training_and_its_reference_start_from_an_adapter(words, base, tiny_recipe, tmp_path):
    expected = logits(with_adapter(base, tmp_path / "adapter"))
    run = train_recipe(load_recipe(tiny_recipe, [f"model={tmp_path}/adapter", *STILL, *words]))
    first = next(read_rows(run.metrics))
    assert first["kl"] < 1e-6 < first["grad_norm"]
    assert_loads_as(run.model, expected)
    assert_loads_as(run.checkpoint(1), expected)
    assert not (run.model / "adapter").exists()


def test_an_exported_adapter_gives_the_merged_model(base, tiny_recipe, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    words = ["train.algorithm=random-reward", "train.steps=1", "train.lora=2", "train.lr=0.02"]
    model = rl.train(tiny_recipe, ["model=base", *words]).absolute()
    monkeypatch.chdir(model)
    expected = logits(AutoPeftModelForCausalLM.from_pretrained(model / "adapter"))
    assert_loads_as(model, expected)

    # On a GPU the adapter is kept apart from its base, but only while that is the same.
    monkeypatch.setattr(loading, "uses_bf16", lambda device: True)
    saved(tiny_model("llama", initializer_range=0.1), base)
    rounded = AutoModelForCausalLM.from_pretrained(model, dtype=torch.bfloat16)
    assert torch.equal(
        logits(load_model(str(model), tree=False, unmerged=True).model), logits(rounded)
    )


@pytest.mark.parametrize(
    ("family", "rates"),
    [
        ("llama", {"attention_dropout": 0.5}),
        ("gpt2", {"attn_pdrop": 0.5, "resid_pdrop": 0.5}),
        ("bloom", {"attention_dropout": 0.5, "hidden_dropout": 0.5}),
        ("opt", {"dropout": 0.5, "layerdrop": 0.5, "word_embed_proj_dim": 32}),
        ("mixtral", {"router_jitter_noise": 0.5}),
    ],
)
def test_a_model_in_training_gives_what_it_gives_in_sampling(family, rates, tmp_path):
    model = tiny_model(family, **rates)
    loaded = load_model(str(saved(model, tmp_path)), tree=False).model
    assert torch.equal(logits(loaded.train()), logits(model))


def test_dropout_adds_nothing_to_the_kl_term(tiny_recipe, tmp_path):
    folder = saved(tiny_model("llama", attention_dropout=0.5), tmp_path / "model")
    run = train_recipe(load_recipe(tiny_recipe, [f"model={folder}", *STILL, "train.engine=stock"]))
    assert next(read_rows(run.metrics))["kl"] < 1e-6
