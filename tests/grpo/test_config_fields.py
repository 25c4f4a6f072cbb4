"""Each field of TRL's `GRPOConfig` is honoured on the tree, or leads to TRL's own path."""

import inspect
import re
from dataclasses import dataclass, fields

import pytest
import torch
import transformers
import trl
from peft import IA3Config

import rl
from rl.training.grpo.obstacles import (
    LEFT_TO_TRL,
    READ_BY_US,
    SAMPLER_NEEDS,
    TREE_NEEDS,
    obstacle_to_tree,
)
from tests.grpo.both_trainers import build, flat

FIELDS = [field.name for field in fields(trl.GRPOConfig) if field.init]
RULES_OUT = dict.fromkeys(TREE_NEEDS | SAMPLER_NEEDS, True) | {
    "top_entropy_quantile": 0.2,
    "optim": "adalomo",
    "ds3_gather_for_generation": False,
    "max_completion_length": None,
    "repetition_penalty": 1.1,
}


def test_every_field_is_in_just_one_table():
    """A new field of a later TRL fails here. Read what it does, and add it to its table."""
    assert sorted([*TREE_NEEDS, *SAMPLER_NEEDS, *READ_BY_US, *LEFT_TO_TRL]) == sorted(FIELDS)


def test_no_field_that_is_left_to_trl_is_read_in_the_code_that_we_replace():
    replaced = [
        transformers.Trainer.training_step,
        trl.GRPOTrainer.training_step,
        trl.GRPOTrainer._generate_single_turn,
        trl.GRPOTrainer._get_per_token_logps_and_entropies,
    ]
    source = "".join(inspect.getsource(each) for each in replaced)
    setup = inspect.getsource(trl.GRPOTrainer.__init__)
    source += setup[setup.index("generation_kwargs = {\n") : setup.index("self._dist =")]
    read = set(re.findall(r"(?:self|args)\.(?:args\.)?(\w+)", source)) & set(FIELDS)
    assert {"top_p", "torch_empty_cache_steps", "cache_implementation"} <= read
    assert read & set(LEFT_TO_TRL) == {"pad_to_multiple_of"}  # the tree has no padding


def test_each_field_that_the_tree_cannot_honour_rules_it_out(adder, tmp_path, monkeypatch):
    trainer = build(rl.GRPOTrainer, adder(), tmp_path)
    assert obstacle_to_tree(trainer) is None
    for name, value in RULES_OUT.items():
        with monkeypatch.context() as changed:
            changed.setattr(trainer.args, name, value)
            assert obstacle_to_tree(trainer) == f"{name} is {value}"


def test_a_field_of_a_later_trl_rules_the_tree_out_once_it_is_set(adder, tmp_path, monkeypatch):
    @dataclass
    class Later(trl.GRPOConfig):
        novelty: float = 0.0

    monkeypatch.setattr(trl, "GRPOConfig", Later)
    assert build(rl.GRPOTrainer, adder(), tmp_path).on_tree
    assert not build(rl.GRPOTrainer, adder(), tmp_path, {"novelty": 1.0}).on_tree


@pytest.mark.parametrize(
    ("family", "arguments", "says"),
    [
        ("llama", {"config": {"min_p": 0.1}}, "min_p is 0.1"),
        ("llama", {"config": {"top_entropy_quantile": 0.2}}, "top_entropy_quantile is 0.2"),
        ("llama", {"peft_config": IA3Config(task_type="CAUSAL_LM")}, "not a plain LoRA"),
        ("gpt2", {}, "dropout in its attention"),
        ("bloom", {}, "its attention cannot be replaced"),
    ],
)
def test_trls_own_path_is_announced_once_and_is_trls_bit_for_bit(
    family, arguments, says, adder, tmp_path, capsys
):
    weights = []
    for cls in (rl.GRPOTrainer, trl.GRPOTrainer):
        trainer = build(cls, adder(family), tmp_path, **arguments)
        trainer.train()
        weights.append(flat(trainer.model.parameters()))
    assert torch.equal(*weights)
    assert capsys.readouterr().err.count(says) == 1


@pytest.mark.parametrize("method", ["compute_loss", "training_step"])
def test_a_subclass_with_its_own_loss_takes_trls_path(method, adder, tmp_path, capsys):
    mine = type("Mine", (rl.GRPOTrainer,), {method: lambda *_: None})
    assert not build(mine, adder(), tmp_path).on_tree
    assert f"Mine overrides {method}" in capsys.readouterr().err


def test_a_models_own_generation_config_is_not_ignored(adder, tmp_path):
    trainer = build(rl.GRPOTrainer, adder(), tmp_path)
    trainer.model.generation_config.update(top_k=20, temperature=0.7, do_sample=True)
    assert obstacle_to_tree(trainer) is None  # TRL overrides these too
    trainer.model.generation_config.suppress_tokens = [7]
    assert "suppress_tokens" in obstacle_to_tree(trainer)
