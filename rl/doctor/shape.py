"""A model's sizes, from its config alone."""

from dataclasses import dataclass

import torch
import transformers
from transformers import AutoConfig, AutoModelForCausalLM
from transformers.pytorch_utils import Conv1D

from rl.config.recipe import NEW, Recipe
from rl.engine.layers import kv_widths
from rl.faults import model_error
from rl.sft.new_model import new_config


@dataclass(frozen=True)
class Shape:
    parameters: int
    trainable: int  # the adapter's, under LoRA
    layers: int
    hidden: int
    intermediate: int
    kv_width: int  # of one token's keys in one layer
    vocabulary: int
    context: int | None


def shape_of(recipe: Recipe) -> Shape:
    transformers.logging.set_verbosity_error()
    try:
        if recipe.model == NEW:
            whole = new_config(recipe.new)
        else:
            whole = AutoConfig.from_pretrained(recipe.model, trust_remote_code=False)
        with torch.device("meta"):
            model = AutoModelForCausalLM.from_config(whole, trust_remote_code=False)
    except (OSError, ValueError) as error:
        needs = "the config.json of a causal language model"
        raise model_error("read the config of", recipe.model, error, needs) from None
    parameters = sum(weight.numel() for weight in model.parameters())
    adapted = [m for m in model.base_model.modules() if isinstance(m, torch.nn.Linear | Conv1D)]
    rank, config = recipe.train.lora, whole.get_text_config()
    return Shape(
        parameters=parameters,
        trainable=rank * sum(sum(layer.weight.shape) for layer in adapted) if rank else parameters,
        layers=config.num_hidden_layers,
        hidden=config.hidden_size,
        intermediate=getattr(config, "intermediate_size", None) or 4 * config.hidden_size,
        kv_width=sum(kv_widths(whole)) // config.num_hidden_layers,
        vocabulary=config.vocab_size,
        context=getattr(config, "max_position_embeddings", None),
    )
