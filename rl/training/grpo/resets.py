"""ProRL's resets of the optimiser and of the KL term's reference: a second model, or an adapter.

TRL's `sync_ref_model` knows only a fixed schedule, refuses LoRA, and is lost on resume.
"""

import math
from collections.abc import Mapping, Sequence
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import torch
from torch import Tensor
from transformers import TrainerCallback

from rl.core.ranks import RANK
from rl.training.grpo.settings import GrpoSettings
from rl.training.validation import is_sound_step

FILE = "reference.pt"
ADAPTER = "ref"  # the name under which TRL looks for it


def add_reference_adapter(model: Any) -> None:
    """A new adapter changes nothing, so the reference starts as the base."""
    model.add_adapter(ADAPTER, model.peft_config["default"])


def _weights(trainer: Any) -> dict[str, Tensor]:
    """The reference's weights, each under the name of the policy's weight that it follows."""
    if trainer.ref_model is not None:
        return dict(getattr(trainer.ref_model, "module", trainer.ref_model).named_parameters())
    return {
        name.replace(f".{ADAPTER}.", ".default."): weight
        for name, weight in trainer.model.named_parameters()
        if f".{ADAPTER}." in name
    }


def _whole(weight: Tensor, *, writing: bool = False) -> AbstractContextManager[Any]:
    if not hasattr(weight, "ds_id"):
        return nullcontext()
    import deepspeed

    return deepspeed.zero.GatheredParameters([weight], modifier_rank=0 if writing else None)


@torch.no_grad()
def reset_reference(trainer: Any) -> None:
    policy = dict(trainer.model.named_parameters())
    for name, weight in _weights(trainer).items():
        with _whole(policy[name]), _whole(weight, writing=True):
            weight.copy_(policy[name])


def save_reference(trainer: Any, checkpoint: Path) -> None:
    copies = {}
    for name, weight in _weights(trainer).items():
        with _whole(weight):
            if not RANK:
                copies[name] = weight.detach().to("cpu", copy=True)
    if not RANK:
        torch.save(copies, checkpoint / FILE)


@torch.no_grad()
def load_reference(trainer: Any, checkpoint: Path) -> None:
    saved = torch.load(checkpoint / FILE, mmap=True, weights_only=True)
    for name, weight in _weights(trainer).items():
        with _whole(weight, writing=True):
            weight.copy_(saved[name])


def stalled_validations(history: Sequence[Mapping[str, float]]) -> int:
    """How many in a row have set no new best, since the last reset."""
    best, stalled = -math.inf, 0
    for row in history:
        if "validation" in row:
            stalled = 0 if row["validation"] > best else stalled + 1
            best = max(best, row["validation"])
        if row.get("reset"):  # the policy is the new starting point, and the score to beat
            best, stalled = row.get("validation", -math.inf), 0
    return stalled


def reset_optimiser(optimiser: Any) -> None:
    """Adam with its moments and step count at zero is a new Adam, however it is sharded."""
    while hasattr(optimiser, "optimizer"):  # accelerate's and DeepSpeed's wrappers
        optimiser = optimiser.optimizer
    for state in optimiser.state.values():
        for value in state.values():
            value.zero_()


@dataclass
class ResetCallback(TrainerCallback):
    """Its memory is the trainer's log, which a checkpoint holds. It adds to that log."""

    trainer: Any
    settings: GrpoSettings

    def on_train_begin(self, args: Any, state: Any, control: Any, **_: Any) -> None:
        if self._reference_has_moved(state):
            load_reference(self.trainer, self.settings.folder.checkpoint(state.global_step))

    def on_log(self, args: Any, state: Any, control: Any, logs: Any = None, **_: Any) -> None:
        if not is_sound_step(logs):
            return
        step, train, row = state.global_step, self.settings.train, state.log_history[-1]
        stalls = "validation" in row and stalled_validations(state.log_history)
        if train.is_due(step, train.reset_every) or 0 < train.reset_patience <= stalls:
            row["reset"] = 1
            reset_optimiser(self.trainer.optimizer)
            if train.kl:
                reset_reference(self.trainer)

    def on_save(self, args: Any, state: Any, control: Any, **_: Any) -> None:
        if self._reference_has_moved(state):
            save_reference(self.trainer, Path(args.output_dir, f"checkpoint-{state.global_step}"))

    def _reference_has_moved(self, state: Any) -> bool:
        return bool(self.settings.train.kl) and any("reset" in row for row in state.log_history)
