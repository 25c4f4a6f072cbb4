"""Loads a model and its tokenizer from a folder or the hub."""

from dataclasses import dataclass
from typing import Any

import torch

from rl.core.console import warn
from rl.core.ranks import LOCAL_RANK
from rl.core.store.digests import hub_snapshot
from rl.core.store.model_files import check_model_files
from rl.core.types import ScoreRequest
from rl.sampling.backends.adapters import parts_as_trained, parts_of
from rl.sampling.backends.checkpoints import load_tokenizer
from rl.sampling.backends.dropout import turn_off_dropout
from rl.sampling.backends.local import LocalSampler, uses_bf16
from rl.sampling.backends.model_types import MODEL_TYPES, type_of_model
from rl.sampling.backends.weights import auto_class as auto_class
from rl.sampling.backends.weights import load_weights, loading
from rl.sampling.backends.weights import quiet_transformers as quiet_transformers
from rl.sampling.engine.cuda.trials import try_flex
from rl.sampling.engine.kernels import linear_kernel, pack_weights
from rl.sampling.engine.memory import release_memory, tune_cpu_memory
from rl.sampling.engine.support import try_tree


@dataclass(frozen=True)
class Loaded:
    """A language model and its tokenizer. Each other type of model has a subclass."""

    model: Any
    tokenizer: Any
    on_tree: bool

    @property
    def trial_request(self) -> ScoreRequest:
        """A request that the model can score whatever its task, to show that it gives numbers."""
        return ScoreRequest((5, 6, 7, 8), (9,))

    def sampler(self, batch_tokens: int | None) -> Any:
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


@quiet_transformers()
def load_model(name: str, *, tree: bool, fp32: bool = False, unmerged: bool = False) -> Loaded:
    """bf16, on a GPU, would round small updates away. So `fp32` keeps full weights for training,
    and `unmerged` keeps an adapter, or that of a LoRA run, apart from its base."""
    release_memory()
    device = torch.device("cuda", LOCAL_RANK) if torch.cuda.is_available() else torch.device("cpu")
    if tree and device.type == "cpu":
        tune_cpu_memory()
    check_model_files(name)
    if other_type := MODEL_TYPES.get(type_of_model(name)):
        return other_type.load(name, device)
    dtype = torch.bfloat16 if uses_bf16(device) and not fp32 else torch.float32
    apart = unmerged and dtype == torch.bfloat16
    with loading(name):
        parts = (parts_as_trained(name) if apart else None) or parts_of(name)
        model = load_weights(parts, dtype, merge=not apart)
        tokenizer = load_tokenizer(name)
    turn_off_dropout(model)
    model.to(device)
    if obstacle := tree and try_tree(model):
        warn(f"The token tree cannot serve {name}: {obstacle}. Taking the slower stock path.")
    return Loaded(model, tokenizer, on_tree=tree and not obstacle)
