"""What keeps a long run going: validation on the way, and ProRL's resets when it stalls."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from transformers import TrainerCallback

from rl.backends.loading import Loaded
from rl.config.recipe import Recipe
from rl.core import Problem, UserError, stable_hash
from rl.harness import Harness, training_harness
from rl.ranks import RANK, WORLD, gather
from rl.training.reference import load_reference, reset_reference, save_reference
from rl.training.rollouts import sampling_mode


@dataclass(frozen=True)
class Validation:
    harness: Harness
    jobs: Sequence[tuple[Problem, int]]  # the same streams each time, so that less is luck

    def pass_at_1(self, trainer: Any) -> float:
        size = -(-len(self.jobs) // WORLD)
        with sampling_mode(trainer):
            graded = self.harness.attempt(self.jobs[RANK * size : (RANK + 1) * size])
        return sum(gather(sum(each.verdict.correct for each in graded))) / len(self.jobs)


def start_validation(recipe: Recipe, loaded: Loaded) -> Validation | None:
    train = recipe.train
    if not train.validate_every:
        return None
    harness = training_harness(recipe, loaded.sampler(recipe.sampling.batch_tokens))
    harness = replace(harness, task=recipe.task.source("validation"))
    problems = harness.that_fit(recipe.task.problems("validation"), train.validate_problems)
    if not problems:
        raise UserError(
            "No problem of the task falls in the validation split. Name a source for it in "
            "task.validation, or set train.validate_every and train.reset_patience to 0."
        )
    samples = range(train.validate_samples)
    jobs = [(p, stable_hash(recipe.seed, "validate", p.id, n)) for p in problems for n in samples]
    return Validation(harness, jobs)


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
class ValidationCallback(TrainerCallback):
    """Its memory is the trainer's log, which a checkpoint holds. It adds to that log."""

    trainer: Any
    recipe: Recipe
    validation: Validation | None
    resumed_from: Path

    def on_train_begin(self, args: Any, state: Any, control: Any, **_: Any) -> None:
        if self._reference_has_moved(state):
            load_reference(self.trainer, self.resumed_from)

    def on_log(self, args: Any, state: Any, control: Any, logs: Any = None, **_: Any) -> None:
        if not math.isfinite(logs.get("grad_norm", math.nan)):  # the summary, or a broken step
            return
        step, train, row = state.global_step, self.recipe.train, state.log_history[-1]
        if self.validation and train.is_due(step, train.validate_every):
            row["validation"] = self.validation.pass_at_1(self.trainer)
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
        return bool(self.recipe.train.kl) and any("reset" in row for row in state.log_history)
