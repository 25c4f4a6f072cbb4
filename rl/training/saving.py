"""Saving the model: checkpoints on the way, and the policy as a plain `from_pretrained` folder."""

import os
import signal
import time
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import torch
from peft import PeftModel
from peft.tuners.lora import LoraLayer, ParamWrapper
from torch import Tensor
from transformers import TrainerCallback

from rl.config.recipe import Recipe
from rl.console import say
from rl.faults import DEADLINE
from rl.ranks import gather, on_first_rank
from rl.runs.checkpoints import keep_checkpoint
from rl.runs.layout import adapter_of
from rl.training.sharding import checkpoint_layout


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
    """`model` is unwrapped and gathered. A LoRA adapter is also saved alone, in a subfolder."""
    base = model.get_base_model() if isinstance(model, PeftModel) else model
    base.save_pretrained(folder, state_dict=_plain_weights(base))
    tokenizer.save_pretrained(folder)
    if base is not model:
        model.save_pretrained(
            adapter_of(folder), selected_adapters=["default"], save_embedding_layers=False
        )


@dataclass
class CheckpointCallback(TrainerCallback):
    """Decides when to save: checkpoints, snapshots, and once more when asked to stop."""

    recipe: Recipe
    has_spent_budget: Callable[[], bool]
    check_health: Callable[[], None]
    export: Callable[[Path], None]
    signals: list[int]
    _batch_began: float = 0
    _longest_batch: float = 0

    def on_train_begin(self, *_: Any, **__: Any) -> None:
        self._batch_began = time.time()

    def _is_out_of_time(self) -> bool:
        """Asked after each batch. The next may take half as long again as any so far."""
        now = time.time()
        self._longest_batch = max(self._longest_batch, now - self._batch_began)
        self._batch_began = now
        return now + 1.5 * self._longest_batch > float(os.environ.get(DEADLINE, "inf"))

    def on_log(self, args: Any, state: Any, control: Any, logs: Any = None, **_: Any) -> None:
        """After the metrics logger has found the step sound, and before the trainer would save."""
        if "loss" not in logs:
            return
        step, recipe = state.global_step, self.recipe
        ends_batch = recipe.train.is_due(step, 1)
        if ends_batch and self.has_spent_budget():
            control.should_training_stop = True  # with no checkpoint: none could go on from it
            return
        every = recipe.eval.every
        if every and step % every == 0 and step < state.max_steps:
            self.check_health()
            self.export(recipe.folder.snapshot(step))
        if ends_batch and self._is_out_of_time() and not self.signals:
            say("Another step would not end within the job's time limit. Saving.")
            self.signals.append(signal.SIGUSR1)  # as if Slurm's warning had come
        # A signal may reach one rank a step before another.
        control.should_training_stop |= any(gather(bool(self.signals))) and ends_batch
        control.should_save = ends_batch and (
            control.should_training_stop or recipe.train.is_due(step, recipe.train.save_every)
        )
        if control.should_save:
            self.check_health()

    def on_save(self, args: Any, state: Any, control: Any, **_: Any) -> None:
        gather(None)  # every rank has written its shard
        layout = checkpoint_layout(self.recipe.train)
        on_first_rank(keep_checkpoint)(self.recipe.folder, state.global_step, layout)
