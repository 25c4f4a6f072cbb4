"""Checks the layers that a recipe names for LoRA, before any weights are loaded."""

import warnings
from typing import Any

import torch
from peft import inject_adapter_in_model

from rl.core.schema import suggest
from rl.core.types import UserError
from rl.training.arguments import lora_config
from rl.training.memory import linear_layers
from rl.training.settings import Train


def check_lora_modules(model: Any, train: Train) -> None:
    """Refuses a name that matches no layer, which PEFT passes over if another name does match.

    `model` is on the meta device, and is spoiled by the check.
    """
    config = lora_config(train)
    if not config or not train.lora_modules:
        return
    known = dict.fromkeys(path.rpartition(".")[2] for path in linear_layers(model))
    unmatched = [name for name in train.lora_modules if not linear_layers(model, (name,))]
    refusal = None
    try:
        with torch.device("meta"), warnings.catch_warnings(action="ignore"):
            inject_adapter_in_model(config, model)
    except ValueError as error:
        refusal = str(error).partition("\n")[0]
    for name in unmatched:
        # PEFT takes the names of a mixture's experts off this list, as they are not layers.
        if name in (config.target_modules or ()) and not (refusal and "fused" in refusal):
            raise UserError(
                f"train.lora_modules has {name!r}, which names no linear layer below the model's "
                f"head. {suggest(name, known)}"
            )
    if refusal:
        raise UserError(f"PEFT refuses train.lora_modules: {refusal}")
