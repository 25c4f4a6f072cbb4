"""Loads a model and its tokenizer from a folder or the hub."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import torch
import transformers
from transformers import (
    MODEL_FOR_CAUSAL_LM_MAPPING,
    AutoConfig,
    AutoModelForCausalLM,
    AutoModelForImageTextToText,
)

from rl.backends.checkpoints import load_tokenizer
from rl.backends.local import LocalSampler, uses_bf16
from rl.console import warn
from rl.core import UserError
from rl.engine.cuda.trials import try_flex
from rl.engine.kernels import linear_kernel, pack_weights
from rl.engine.memory import release_memory, tune_cpu_memory
from rl.engine.support import try_tree
from rl.faults import is_out_of_room, model_error
from rl.latent.grid import Grid
from rl.latent.network import LatentModel
from rl.latent.sampler import LatentSampler
from rl.ranks import LOCAL_RANK
from rl.runs.digests import hub_snapshot
from rl.runs.layout import adapter_of, grid_record
from rl.runs.model_files import check_model_files


@dataclass(frozen=True)
class Loaded:
    model: Any
    tokenizer: Any
    on_tree: bool

    @property
    def is_latent(self) -> bool:
        return isinstance(self.model, LatentModel)

    def sampler(self, batch_tokens: int | None) -> Any:
        if self.is_latent:
            return LatentSampler(self.model, self.tokenizer)
        return LocalSampler(self.model, self.tokenizer, self.on_tree, batch_tokens, warn)

    def frozen_sampler(self, batch_tokens: int | None) -> LocalSampler:
        """A faster one, for a model that will not be trained."""
        if self.on_tree:
            pack_weights(self.model)
        return self.sampler(batch_tokens)

    def tune_for_training(self) -> None:
        if not self.on_tree or self.model.device.type != "cuda":
            return
        with torch.autocast("cuda", torch.bfloat16, uses_bf16(self.model.device)):
            obstacle = try_flex(self.model)
        if obstacle:
            warn(f"Training without FlexAttention, as {obstacle}.")

    def describe(self) -> dict[str, Any]:
        kernels = {
            "engine": "tree" if self.on_tree else "stock",
            "linear": linear_kernel(self.model) if self.on_tree else "torch",
            "precision": "bf16" if uses_bf16(self.model.device) else "fp32",
        }
        device = self.model.device
        gpu = torch.cuda.get_device_name(device) if device.type == "cuda" else None
        snapshot = hub_snapshot(self.model.name_or_path)
        return {
            "model_revision": snapshot and snapshot.name,
            "hardware": {"gpu": gpu, "threads": torch.get_num_threads()},
            "kernels": kernels,
        }


@contextmanager
def quiet_transformers() -> Iterator[None]:
    """Without its notices and progress bars, which a program that calls us gets back."""
    settings = transformers.logging
    verbosity, had_bars = settings.get_verbosity(), settings.is_progress_bar_enabled()
    settings.set_verbosity_error()
    settings.disable_progress_bar()
    try:
        yield
    finally:
        settings.set_verbosity(verbosity)
        if had_bars:
            settings.enable_progress_bar()


def auto_class(config: Any) -> Any:
    """Some language models, such as Mistral 3, load only together with their vision tower."""
    is_composite = config.get_text_config() is not config
    is_apart = type(config) in MODEL_FOR_CAUSAL_LM_MAPPING or not is_composite
    return AutoModelForCausalLM if is_apart else AutoModelForImageTextToText


def _auto_class_of(name: str) -> Any:
    try:
        return auto_class(AutoConfig.from_pretrained(name, trust_remote_code=False))
    except (OSError, ValueError):  # an adapter has no config, and other faults show in loading
        return AutoModelForCausalLM


@quiet_transformers()
def load_model(name: str, *, tree: bool, fp32: bool = False, unmerged: bool = False) -> Loaded:
    """bf16, on a GPU, would round small updates away. So `fp32` keeps full weights for training,
    and `unmerged` takes a LoRA run as its base and its adapter, as they were trained."""
    release_memory()
    device = torch.device("cuda", LOCAL_RANK) if torch.cuda.is_available() else torch.device("cpu")
    if tree and device.type == "cpu":
        tune_cpu_memory()
    check_model_files(name)
    if os.path.isfile(grid_record(Path(name))):  # noqa: PTH113 (never raises)
        latent = LatentModel.from_pretrained(name).to(device)
        return Loaded(latent, Grid.from_pretrained(name), on_tree=False)
    dtype = torch.bfloat16 if uses_bf16(device) and not fp32 else torch.float32
    adapter = adapter_of(Path(name))
    apart = unmerged and dtype == torch.bfloat16 and adapter.is_dir()
    try:
        model = _auto_class_of(name).from_pretrained(str(adapter) if apart else name, dtype=dtype)
        tokenizer = load_tokenizer(name)
    except Exception as error:  # each library beneath has its own, and tokenizers a bare one
        if is_out_of_room(error) or isinstance(error, UserError):
            raise
        needs = "a causal language model and its tokenizer, from save_pretrained"
        raise model_error("load the model", name, error, needs) from None
    model.to(device)
    if obstacle := tree and try_tree(model):
        warn(f"The token tree cannot serve {name}: {obstacle}. Taking the slower stock path.")
    return Loaded(model, tokenizer, on_tree=tree and not obstacle)
