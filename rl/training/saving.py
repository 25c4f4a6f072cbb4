"""Saving the policy as a plain `from_pretrained` folder."""

from pathlib import Path
from typing import Any

import torch
from peft import PeftModel
from peft.tuners.lora import LoraLayer, ParamWrapper
from torch import Tensor

from rl.core.store.layout import adapter_of
from rl.sampling.backends.adapters import is_available
from rl.sampling.backends.weights import is_plain


def _adapted(layer: Any) -> Tensor:
    """The experts of a mixture are one parameter, with no linear layer around it."""
    return layer.get_param() if isinstance(layer, ParamWrapper) else layer.get_base_layer().weight


def _plain_weights(model: Any) -> dict[str, Tensor]:
    """Copies on the CPU, with adapters merged in and tied weights once."""
    deltas = {id(_adapted(each)): each for each in model.modules() if isinstance(each, LoraLayer)}
    weights, seen = {}, set()
    for name, tensor in model.state_dict(keep_vars=True).items():
        if id(tensor) in seen or ".lora_" in name:
            continue
        seen.add(id(tensor))
        if tensor.shape != getattr(tensor, "ds_shape", tensor.shape):
            raise RuntimeError(f"{name} is still sharded")
        if layer := deltas.get(id(tensor)):  # in fp32, as bf16 would round a small change away
            tensor = tensor.float() + layer.get_delta_weight("default")
        weights[name.replace(".base_layer", "")] = tensor.to("cpu", copy=True)
    return weights


@torch.no_grad()
def save_policy(model: Any, tokenizer: Any, folder: Path) -> None:
    """`model` is unwrapped and gathered. A LoRA adapter is also saved alone, in a subfolder.

    That is left out if PEFT would load its base as other weights than it was trained on.
    """
    base = model.get_base_model() if isinstance(model, PeftModel) else model
    base.save_pretrained(folder, state_dict=_plain_weights(base))
    tokenizer.save_pretrained(folder)
    if base is model:
        return
    start = model.peft_config["default"].base_model_name_or_path
    if not is_available(start) or is_plain(start):  # a base may be deleted during training
        model.save_pretrained(
            adapter_of(folder), selected_adapters=["default"], save_embedding_layers=False
        )
