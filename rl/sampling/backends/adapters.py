"""Works out which weights and which LoRA adapters make up the model that a name stands for."""

import os
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Literal

from rl.core.store.adapter_folders import ADAPTER_CONFIG, VERL_ADAPTER, adapters_beside
from rl.core.store.files import read_json
from rl.core.store.layout import adapter_of
from rl.core.store.model_files import check_model_files
from rl.core.types import UserError
from rl.sampling.backends.tensors import (
    ADAPTER_WEIGHTS,
    model_file,
    read_tensors,
    unwrapped,
    weight_files,
)

if TYPE_CHECKING:
    from torch import Tensor

Relation = Literal["base", "merged", "other"]
BASE_KEY = "base_model_name_or_path"
BF16_ROUNDING = 2**-7  # relative. Many trainers merge in bf16


@dataclass(frozen=True)
class Parts:
    weights: str  # a folder or a hub name with a whole model
    adapters: tuple[Path, ...] = ()  # folders, in the order in which they are applied


def is_available(model: str) -> bool:
    """An adapter often names a path on the cluster where it was trained, or no base at all."""
    return bool(model) and any(model_file(model, name) for name in ("config.json", ADAPTER_CONFIG))


def _named_base(adapter: Path) -> str:
    return str(read_json(adapter / ADAPTER_CONFIG).get(BASE_KEY) or "")


def adapter_base(model: str) -> str | None:
    """Returns the base that a bare adapter names, and None for a model with weights of its own."""
    config = model_file(model, ADAPTER_CONFIG)
    return _named_base(config.parent) if config and not weight_files(model) else None


def adapter_tensors(adapter: Path) -> dict[str, "Tensor"]:
    if not (files := weight_files(str(adapter), ADAPTER_WEIGHTS)):
        raise UserError(f"The adapter {adapter} lacks {ADAPTER_WEIGHTS[0]}. Restore that file.")
    return unwrapped(read_tensors(files))


def _fetched_adapter(model: str, subfolder: str = "") -> Path | None:
    """Returns the folder of an adapter, once a hub model's files are in the cache."""
    if config := model_file(model, subfolder + ADAPTER_CONFIG):
        weight_files(model, [subfolder + name for name in ADAPTER_WEIGHTS])
    return config.parent if config else None


def relation(weights: str, adapter: Path, base: str) -> Relation | None:
    """Says whether `weights` are those of `base`, those with the adapter merged in, or others.

    It compares one tensor that the adapter changes. None means that there was none to compare.
    """
    if not is_available(base):
        return None
    check_model_files(base)
    lora = adapter_tensors(adapter)
    own, original = (unwrapped(read_tensors(weight_files(each))) for each in (weights, base))
    for key, down in lora.items():
        layer, _, part = key.partition(".lora_")
        name = layer.removeprefix("base_model.model.") + ".weight"
        up = lora.get(f"{layer}.lora_B.weight")
        if part != "A.weight" or up is None or not up.any() or name not in own.keys() & original:
            continue
        config = read_json(adapter / ADAPTER_CONFIG)
        scale = config["lora_alpha"] / len(down) ** (0.5 if config.get("use_rslora") else 1)
        update = scale * up.float() @ down.float()
        update = update.T if config.get("fan_in_fan_out") else update
        return _compare(own[name], original[name], update)
    return None


def _compare(own: "Tensor", original: "Tensor", update: "Tensor") -> Relation:
    if not own.shape == original.shape == update.shape or not own.is_floating_point():
        return "other"
    if own.equal(original.to(own.dtype)):  # a copy may have less precision than the base had
        return "base"
    error = (own.float() - original.float() - update).abs()
    allowed = BF16_ROUNDING * (original.float().abs() + update.abs().max())
    return "merged" if (error <= allowed).all() else "other"


def _unmerged_adapter(model: str, likely_base: str) -> Path | None:
    """Returns the adapter that lies beside a model's weights, unless they hold it already."""
    if is_folder := os.path.isdir(model):  # noqa: PTH112 (never raises)
        found = adapters_beside(Path(model))
    else:
        found = list(filter(None, (_fetched_adapter(model, at) for at in ("", f"{VERL_ADAPTER}/"))))
    if not found:
        return None
    if len(found) > 1:
        raise UserError(
            f"{model} holds several adapters: {', '.join(map(str, found))}. "
            "Name the one that you mean, or move the others out."
        )
    adapter, named = found[0], _named_base(found[0])
    weights_are = relation(model, adapter, named)
    if weights_are == "merged":
        return None
    if weights_are == "base":
        return adapter
    # verl and transformers both leave the weights beside an adapter as they were.
    is_customary = adapter.name == VERL_ADAPTER or adapter == Path(model) or not is_folder
    if not weights_are and is_customary and relation(model, adapter, likely_base) != "merged":
        return adapter
    raise UserError(
        f"The weights in {model} may not be the base that the adapter in {adapter} names "
        f"({named!r}). If they are, set {BASE_KEY} in its {ADAPTER_CONFIG} to {model}. "
        "If they hold the adapter already, move its files out."
    )


def parts_of(model: str, likely_base: str = "") -> Parts:
    """Follows adapters down to the whole model beneath them.

    `likely_base` is a model that this one may have been trained from. It only helps to tell whether
    an adapter is merged already.
    """
    adapters: list[Path] = []
    check_model_files(model)
    while (base := adapter_base(model)) is not None and (adapter := _fetched_adapter(model)):
        if adapter in adapters or not is_available(base):
            raise UserError(
                f"The adapter {model} names the base {base!r}, and no such model is here or on the "
                f"hub. Set {BASE_KEY} in its {ADAPTER_CONFIG} to the model that it was trained on. "
                "If that is the first model of `rlvr compare`, you can set adapters_on_base=true."
            )
        adapters.insert(0, adapter)
        check_model_files(model := base)
    if beside := _unmerged_adapter(model, likely_base):
        adapters.insert(0, beside)
    return Parts(model, tuple(adapters))


def parts_as_trained(model: str) -> Parts | None:
    """Returns the base and the adapter of a LoRA run of ours, if that base is still the same."""
    adapter = adapter_of(Path(model))
    if not os.path.isfile(adapter / ADAPTER_CONFIG):  # noqa: PTH113 (never raises)
        return None
    base = _named_base(adapter)
    if relation(model, adapter, base) != "merged":
        return None
    beneath = parts_of(base)
    return Parts(beneath.weights, (*beneath.adapters, adapter))
