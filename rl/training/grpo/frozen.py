"""Terms that need a second, frozen model: the base for forward KL, and a teacher to distil."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace

from rl.core.types import Problem, Rollout, ScoreRequest, UserError, stable_hash
from rl.sampling.backends.checkpoints import vocabulary
from rl.sampling.backends.loading import load_model
from rl.sampling.backends.local import LocalSampler
from rl.sampling.harness import Harness
from rl.training.grpo.settings import GrpoSettings


def load_frozen(model: str, settings: GrpoSettings) -> LocalSampler:
    """Before DeepSpeed starts, which would shard it. Each rank holds a whole copy."""
    return load_model(model, tree=True, unmerged=True).frozen_sampler(
        settings.sampling.batch_tokens
    )


def base_harness(settings: GrpoSettings, harness: Harness) -> Harness | None:
    is_needed = settings.train.forward_kl
    return replace(harness, sampler=load_frozen(settings.start, settings)) if is_needed else None


def base_samples(base: Harness, jobs: Sequence[tuple[Problem, int]]) -> list[Rollout]:
    """One beside each of the policy's. Their negative log-likelihood is KL(base, policy), less a
    constant. They are not graded, since wrong ones hold the coverage too."""
    return base.roll_out([(problem, stable_hash(seed, "base")) for problem, seed in jobs])


def drawn_logprobs(rollout: Rollout) -> list[float]:
    """One for each token after the prompt, and NaN for those that the model did not draw."""
    return [p for span in rollout.spans[1:] for p in span.logprobs or [math.nan] * len(span.tokens)]


@dataclass(frozen=True)
class Teacher:
    sampler: LocalSampler
    temperature: float

    @classmethod
    def of(cls, settings: GrpoSettings) -> "Teacher | None":
        if not (model := settings.train.teacher):
            return None
        if vocabulary(model) != vocabulary(settings.start):
            raise UserError(
                f"train.teacher is {model}, whose tokenizer is not that of {settings.start}. "
                "Take a teacher of the same family, or distil its samples with the kinds collect "
                "and sft."
            )
        return cls(load_frozen(model, settings), settings.train.temperature)

    def advantages(self, rollouts: Sequence[Rollout]) -> list[list[float]]:
        """For each token, log teacher - log policy: a sample of minus KL(policy, teacher)."""
        asked = [
            ScoreRequest(each.prompt.tokens, each.tokens, self.temperature) for each in rollouts
        ]
        return [
            [
                0.0 if math.isnan(own) else its - own
                for its, own in zip(scores, drawn_logprobs(each), strict=True)
            ]
            for each, scores in zip(rollouts, self.sampler.score(asked), strict=True)
        ]
