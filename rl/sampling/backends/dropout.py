"""Turns dropout off. With it, training would score a sample under another policy than drew it."""

import re
from typing import Any

import torch
from transformers import PreTrainedConfig

# A mixture's jitter is noise of the same kind. PhiMoE also reads router_jitter_noise in inference.
_RATE = re.compile(r"dropout|pdrop|layerdrop|^(input_)?jitter_noise$")


def zero_rates(holder: Any) -> None:
    """Sets the dropout rates of one layer to 0, or those of a config and the configs in it."""
    for name, value in vars(holder).items():
        if isinstance(value, PreTrainedConfig):
            zero_rates(value)
        elif isinstance(value, float) and _RATE.search(name):
            setattr(holder, name, 0.0)


def turn_off_dropout(model: Any) -> None:
    """Attention seldom has a dropout layer: it reads a rate from itself or from its config."""
    for module in model.modules():
        if isinstance(module, torch.nn.Dropout):
            module.p = 0.0
        zero_rates(module)
