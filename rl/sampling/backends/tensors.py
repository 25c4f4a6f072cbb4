"""Reads a checkpoint's tensors under their own names, whatever wrapped the model that was saved."""

import os
import re
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import TYPE_CHECKING

from rl.core.store.files import read_json
from rl.core.types import UserError

if TYPE_CHECKING:
    from torch import Tensor

# Each list is in the order in which transformers and PEFT look for a file.
MODEL_WEIGHTS = (
    *("model.safetensors", "model.safetensors.index.json"),
    *("pytorch_model.bin", "pytorch_model.bin.index.json"),
)
ADAPTER_WEIGHTS = ("adapter_model.safetensors", "adapter_model.bin")
# torch.compile, FSDP, activation checkpointing and Lightning wrap any layer. DDP and DeepSpeed wrap
# the whole model, and further in, `module` may be a layer's own name.
_WRAPPER = re.compile(
    r"\b(_orig_mod|_fsdp_wrapped_module|_fpw_module|_checkpoint_wrapped_module|_forward_module)\."
)
_OUTER_WRAPPER = re.compile(r"^(module\.)+")


def model_file(model: str, name: str) -> Path | None:
    """Finds a file in a model's folder, or fetches it from the hub."""
    if os.path.isdir(model):  # noqa: PTH112 (never raises)
        return path if (path := Path(model, name)).is_file() else None
    from transformers.utils import cached_file

    try:
        return Path(cached_file(model, name))
    except (OSError, ValueError):
        return None


def weight_files(model: str, names: Iterable[str] = MODEL_WEIGHTS) -> list[Path]:
    """Returns the first of `names` that the model has, or the shards that it lists."""
    first = next(filter(None, (model_file(model, name) for name in names)), None)
    if first is None or first.suffix != ".json":
        return [first] if first else []
    shards = []
    for name in sorted(set(read_json(first)["weight_map"].values())):
        if not (shard := model_file(model, name)):
            raise UserError(f"{model} lacks {name}, which {first.name} lists. Restore that file.")
        shards.append(shard)
    return shards


def read_tensors(files: Iterable[Path]) -> dict[str, "Tensor"]:
    """Maps the files into memory, so that a tensor is read from disk only when it is used."""
    from transformers.modeling_utils import load_state_dict

    tensors = {}
    for file in files:
        tensors.update(load_state_dict(file))
    return tensors


def unwrapped(tensors: Mapping[str, "Tensor"]) -> dict[str, "Tensor"]:
    """Removes the wrappers' prefixes from the tensors' names."""
    renamed = {}
    for name, tensor in tensors.items():
        own_name = _OUTER_WRAPPER.sub("", _WRAPPER.sub("", name))
        if own_name in renamed:
            raise UserError(
                f"The checkpoint holds {own_name} twice, with and without a wrapper's prefix. "
                "Save the model again into an empty folder."
            )
        renamed[own_name] = tensor
    return renamed


def refuse_misfits(model: str, config: str, faults: Mapping[str, Iterable[str]]) -> None:
    """Refuses a checkpoint if `faults` lists any tensor. Its keys say what is wrong with them."""
    lines = []
    for fault, tensors in faults.items():
        if names := sorted(tensors):
            more = f" and {len(names) - 4} more" if len(names) > 4 else ""
            lines.append(f"  {fault}: {', '.join(names[:4])}{more}\n")
    if lines:
        raise UserError(
            f"The tensors of {model} do not fit {config}.\n{''.join(lines)}"
            "Save it again with save_pretrained, from the whole model that was trained."
        )
