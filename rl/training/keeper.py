"""Decides when to keep the model: checkpoints, snapshots, and a last save when asked to stop."""

from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from transformers import TrainerCallback

from rl.config.recipe import Recipe
from rl.ranks import gather, on_first_rank
from rl.runs.checkpoints import keep_checkpoint
from rl.runs.layout import RunFolder
from rl.training.sharding import checkpoint_layout


@dataclass
class CheckpointCallback(TrainerCallback):
    run: RunFolder
    recipe: Recipe
    has_spent_budget: Callable[[], bool]
    export: Callable[[Path], None]
    signals: list[int]

    def on_log(self, args: Any, state: Any, control: Any, logs: Any = None, **_: Any) -> None:
        """After the journal has found the step sound, and before the trainer would save."""
        if "loss" not in logs:
            return
        step, recipe = state.global_step, self.recipe
        ends_batch = recipe.train.is_due(step, 1)
        if ends_batch and self.has_spent_budget():
            control.should_training_stop = True  # with no checkpoint: none could go on from it
            return
        every = recipe.eval.every
        if every and step % every == 0 and step < state.max_steps:
            self.export(self.run.snapshot(step))
        # A signal may reach one rank a step before another.
        control.should_training_stop |= any(gather(bool(self.signals))) and ends_batch
        control.should_save = ends_batch and (
            control.should_training_stop or recipe.train.is_due(step, recipe.train.save_every)
        )

    def on_save(self, args: Any, state: Any, control: Any, **_: Any) -> None:
        gather(None)  # every rank has written its shard
        layout = checkpoint_layout(self.recipe.train)
        on_first_rank(keep_checkpoint)(self.run, state.global_step, layout)
