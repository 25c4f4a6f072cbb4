"""When a training saves: checkpoints, snapshots, and once more when it is asked to stop."""

import os
import signal
import time
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from transformers import TrainerCallback

from rl.core.console import say
from rl.core.faults import DEADLINE
from rl.core.ranks import gather
from rl.core.store.checkpoints import keep_checkpoint
from rl.training.settings import TrainingSettings
from rl.training.sharding import checkpoint_layout


class NoStepLeft(Exception):
    """The trainer has loaded the checkpoint of the last step, and was about to take another."""


@dataclass
class CheckpointCallback(TrainerCallback):
    """Decides when to save: checkpoints, snapshots, and once more when asked to stop."""

    settings: TrainingSettings
    has_spent_budget: Callable[[], bool]
    has_stopped: Callable[[], bool]  # for lack of a gradient
    check_health: Callable[[], None]
    export: Callable[[Path], None]
    signals: list[int]
    _batch_began: float = 0
    _longest_batch: float = 0

    def on_train_begin(self, *_: Any, **__: Any) -> None:
        self._batch_began = time.time()

    def on_step_begin(self, args: Any, state: Any, *_: Any, **__: Any) -> None:
        """Stops a resumed training that has no step left.

        transformers asks whether it is done only after a step, even when it resumes.
        """
        if state.global_step >= state.max_steps or self.has_stopped():
            raise NoStepLeft

    def _is_out_of_time(self) -> bool:
        """Returns whether another batch could overrun the deadline. Call it after each batch.

        The next batch may take half as long again as any so far.
        """
        now = time.time()
        self._longest_batch = max(self._longest_batch, now - self._batch_began)
        self._batch_began = now
        return now + 1.5 * self._longest_batch > float(os.environ.get(DEADLINE, "inf"))

    def on_log(self, args: Any, state: Any, control: Any, logs: Any = None, **_: Any) -> None:
        """Exports any snapshot that is due, and tells the trainer whether to save or stop.

        It runs after the metrics logger has found the step sound, and before the trainer would
        save.
        """
        if "loss" not in logs:
            return
        step, settings = state.global_step, self.settings
        ends_batch = settings.train.is_due(step, 1)
        if ends_batch and self.has_spent_budget():
            control.should_training_stop = True  # with no checkpoint: none could go on from it
            return
        control.should_training_stop |= self.has_stopped()
        every = settings.eval.every
        if every and step % every == 0 and step < state.max_steps and not self.has_stopped():
            self.check_health()
            self.export(settings.folder.snapshot(step))
        if ends_batch and self._is_out_of_time() and not self.signals:
            say("Another step would not end within the job's time limit. Saving.")
            self.signals.append(signal.SIGUSR1)  # as if Slurm's warning had come
        # A signal may reach one rank a step before another.
        control.should_training_stop |= any(gather(bool(self.signals))) and ends_batch
        control.should_save = ends_batch and (
            control.should_training_stop or settings.train.is_due(step, settings.train.save_every)
        )
        if control.should_save:
            self.check_health()

    def on_save(self, args: Any, state: Any, control: Any, **_: Any) -> None:
        gather(None)  # every rank has written its shard
        keep_checkpoint(
            self.settings.folder, state.global_step, checkpoint_layout(self.settings.train)
        )
