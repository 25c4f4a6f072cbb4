"""pass@1 on the validation split, every so many steps."""

import math
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

from transformers import TrainerCallback
from trl.models import unwrap_model_for_generation

from rl.core.ranks import RANK, WORLD, gather
from rl.core.types import Problem, UserError, stable_hash
from rl.sampling.backends.loading import Loaded
from rl.sampling.harness import Harness, training_harness
from rl.training.settings import Train, TrainingSettings


@contextmanager
def sampling_mode(trainer: Any) -> Iterator[None]:
    """Gathers the policy's weights and puts it in evaluation mode. Every rank must enter it."""
    was_training, checkpointing = trainer.model.training, trainer.args.gradient_checkpointing_kwargs
    with unwrap_model_for_generation(
        trainer.model_wrapped, trainer.accelerator, gradient_checkpointing_kwargs=checkpointing
    ) as model:
        model.eval()
        yield
        model.train(was_training)


def is_sound_step(logs: Any) -> bool:
    """Returns whether these logs are those of a training step with a finite gradient.

    The trainer also logs a summary at the end, and steps whose gradient is broken.
    """
    return math.isfinite(logs.get("grad_norm", math.nan))


@dataclass
class ValidationCallback(TrainerCallback):
    trainer: Any
    train: Train
    harness: Harness
    jobs: Sequence[tuple[Problem, int]]  # the same streams each time, so that less is luck

    def on_log(self, args: Any, state: Any, control: Any, logs: Any = None, **_: Any) -> None:
        if is_sound_step(logs) and self.train.is_due(state.global_step, self.train.validate_every):
            size = math.ceil(len(self.jobs) / WORLD)
            with sampling_mode(self.trainer):
                graded = self.harness.attempt(self.jobs[RANK * size : (RANK + 1) * size])
            correct = sum(gather(sum(each.verdict.correct for each in graded)))
            state.log_history[-1]["validation"] = correct / len(self.jobs)


def validation_callbacks(
    settings: TrainingSettings, loaded: Loaded, trainer: Any
) -> list[ValidationCallback]:
    """Returns the callback that validates during training, or none if that is turned off."""
    train, task = settings.train, settings.task
    if not (train.validate_every and settings.validates):
        return []
    sampler = loaded.sampler(settings.sampling.batch_tokens)
    harness = training_harness(settings, task.source("validation"), settings.eval_decoding, sampler)
    problems = harness.that_fit(task.problems("validation"), train.validate_problems)
    if not problems:
        raise UserError(
            "No problem of the task falls in the validation split. Name a source for it in "
            "task.validation, or set train.validate_every and train.reset_patience to 0."
        )
    jobs = []
    for problem in problems:
        for sample in range(train.validate_samples):
            jobs.append((problem, stable_hash(settings.seed, "validate", problem.id, sample)))
    return [ValidationCallback(trainer, train, harness, jobs)]
