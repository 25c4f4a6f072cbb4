"""Stops a speedrun once the lower 95% bound of pass@1 on held-out problems passes its target."""

import sys
from statistics import fmean
from typing import Any

from transformers import TrainerCallback

from rl.core.types import Problem, stable_hash
from rl.sampling.backends.loading import Loaded
from rl.sampling.engine.kernels import has_bf16_products, use_bf16_products
from rl.sampling.harness import training_harness
from rl.study.recipes.recipe import Recipe
from rl.training.validation import sampling_mode
from rl.verdict.statistics.band import rate

EVERY, PROBLEMS, SAMPLES = 10, 400, 4
FIRST_PROBLEMS = 100  # if their mean is below the target, the rest are not worth sampling
COVERAGE_PROBLEMS = 200


class FinishLine(TrainerCallback):
    """It samples as an evaluation does: independently, in fp32, and with the keys of `eval`."""

    def __init__(self, recipe: Recipe, loaded: Loaded, trainer: Any, target: float):
        self.model, self.in_bf16 = loaded.model, has_bf16_products(loaded.model)
        split, sampler = recipe.eval.split, loaded.sampler(None)
        sampler.in_bf16 = False
        self.harness = training_harness(
            recipe, recipe.task.source(split), recipe.eval_decoding, sampler
        )
        self.problems = self.harness.that_fit(recipe.task.problems(split), PROBLEMS)
        self.trainer, self.target = trainer, target
        self.is_reached, self.pass_at_1 = False, 0.0

    def shares(self, problems: list[Problem], samples: int) -> list[float]:
        """Returns each problem's share of right samples."""
        jobs = [(p, stable_hash("speedrun", p.id, at)) for p in problems for at in range(samples)]
        use_bf16_products(self.model, False)
        with sampling_mode(self.trainer):
            right = [graded.verdict.correct for graded in self.harness.attempt(jobs)]
        use_bf16_products(self.model, self.in_bf16)
        return [fmean(right[at : at + samples]) for at in range(0, len(right), samples)]

    def pass_at(self, k: int) -> float:
        return fmean(share > 0 for share in self.shares(self.problems[:COVERAGE_PROBLEMS], k))

    def on_log(self, args: Any, state: Any, control: Any, logs: Any = None, **_: Any) -> None:
        if "grad_norm" not in logs or state.global_step % EVERY:
            return
        shares = self.shares(self.problems[:FIRST_PROBLEMS], SAMPLES)
        if fmean(shares) >= self.target or state.global_step == state.max_steps:
            shares += self.shares(self.problems[FIRST_PROBLEMS:], SAMPLES)
            self.is_reached = rate(shares).low > self.target
        self.pass_at_1 = fmean(shares)
        control.should_training_stop |= self.is_reached
        step = f"step {state.global_step}"
        print(f"{step}: pass@1 {self.pass_at_1:.3f} on {len(shares)} problems", file=sys.stderr)
