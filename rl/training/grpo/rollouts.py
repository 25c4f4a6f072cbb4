"""A recipe's batch of rollouts, in a step's first parts: 1 sample, 2 reward, 3 advantage."""

import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, nullcontext
from dataclasses import dataclass, field, replace
from itertools import chain
from statistics import fmean
from typing import Any, TypeVar

from rl.core.ranks import RANK, WORLD, gather
from rl.core.types import Problem, Rollout, Span, stable_hash
from rl.sampling.backends.local import LocalSampler
from rl.sampling.harness import Graded, Harness
from rl.training.batches import item_at
from rl.training.grpo.additions import Additions
from rl.training.grpo.algorithms import Group
from rl.training.grpo.frozen import Teacher, base_samples, drawn_logprobs
from rl.training.grpo.problems import Curriculum, level_of
from rl.training.grpo.reward import Rewarded, Term, custom_advantages, reward_groups
from rl.training.grpo.settings import GrpoSettings
from rl.training.grpo.vllm import VllmRollouts
from rl.training.settings import Train
from rl.training.validation import sampling_mode

T = TypeVar("T")
# It has two tokens, as TRL's metrics ignore the mask of a batch that is one token wide.
FILLER = Rollout((Span("prompt", "", (0,)), Span("forced", "", (0, 0))), "stop")


@dataclass
class Rollouts:
    settings: GrpoSettings
    harness: Harness
    sampler: LocalSampler | VllmRollouts
    problems: Sequence[Problem]
    terms: dict[str, Term]
    drawn: int = 0  # groups so far, over all ranks: the position in the cycle of problems
    latest: list[Rewarded] = field(default_factory=list)  # all that this rank drew for the batch
    curriculum: Curriculum | None = None
    teacher: Teacher | None = None
    base: Harness | None = None  # for forward KL
    additions: Additions = field(default_factory=Additions)
    # Of the step under way. Grading overlaps with sampling, and so counts as part of it.
    seconds: dict[str, float] = field(default_factory=lambda: {"sampling": 0.0, "rewards": 0.0})

    @contextmanager
    def _timing(self, phase: str) -> Iterator[None]:
        started = time.perf_counter()
        yield
        self.seconds[phase] += time.perf_counter() - started

    @property
    def has_spent_budget(self) -> bool:
        return self.drawn >= self.settings.train.max_groups

    def roll_out(self, placeholders: list[str], trainer: Any) -> dict[str, Any]:
        """TRL's `rollout_func`: this rank's batch, with what its advantages are made from."""
        train, self.latest, self.additions.from_base = self.settings.train, [], []
        groups: list[list[Rewarded]] = []
        with nullcontext() if trainer.use_vllm else sampling_mode(trainer):
            for _ in range(train.rounds):
                # 1. Sample a group of responses to each problem, and grade them.
                with self._timing("sampling"):
                    graded = self._sample_groups()
                # 2. Reward each: correctness, plus the shaping terms.
                with self._timing("rewards"):
                    drawn = reward_groups(graded, self.terms, trainer.state)
                self.latest += chain.from_iterable(drawn)
                groups += drawn if train.rounds == 1 else _mixed_groups_of_all_ranks(drawn)
                if len(groups) >= train.prompts or self.has_spent_budget:
                    break
        if train.rounds > 1:
            groups = list(_own_share(groups[: train.prompts], train.prompts))
        # 3. Advantages. TRL takes each group's mean off these scores, and with `scale_rewards`
        # divides by its standard deviation. For GRPO that gives (reward - mean) / (std + 1e-4).
        by_group = list(map(self._scores, groups))
        scores = list(chain.from_iterable(by_group))
        rollouts = [_up_to_its_loss(each.graded.rollout) for group in groups for each in group]
        # TRL needs a full batch on each rank. The filler has no loss, and counts no tokens.
        spare = len(placeholders) - len(rollouts)
        if self.teacher:
            self.additions.advantages = self.teacher.advantages(rollouts) + [[]] * spare
        elif not train.method.centred:
            means = [fmean(own) for own in by_group for _ in own]
            added = [[mean] * len(r.tokens) for mean, r in zip(means, rollouts, strict=True)]
            self.additions.advantages = added + [[]] * spare
        rollouts += [FILLER] * spare
        logprobs = list(map(drawn_logprobs, rollouts))
        if not trainer.use_vllm:
            trainer.drawn_logprobs = list(logprobs)
        return {
            "prompt_ids": [list(rollout.prompt.tokens) for rollout in rollouts],
            "completion_ids": [list(rollout.tokens) for rollout in rollouts],
            "env_mask": [_loss_mask(rollout, train) for rollout in rollouts],
            "logprobs": logprobs if trainer.use_vllm else None,
            "score": scores + [0.0] * spare,
        }

    def _sample_groups(self) -> list[list[Graded]]:
        """This rank's groups of a round. Problems and streams are alike on any number of ranks."""
        train, seed, size = self.settings.train, self.settings.seed, self.settings.train.samples
        places = range(self.drawn, min(self.drawn + train.prompts, train.max_groups))
        self.drawn = places.stop
        own = _own_share(places, train.prompts)
        # vLLM needs as many rows from each rank, so a short share draws some in vain.
        spare = groups_per_rank(train.prompts) - len(own) if train.rollout_backend.uses_vllm else 0
        jobs = [
            (self._problem_at(at), stable_hash(seed, "train", at, sample))
            for at in [*own, *[places.start] * spare]
            for sample in range(size)
        ]
        batch = self.harness.attempt(jobs)[: len(own) * size]
        groups = [batch[start : start + size] for start in range(0, len(batch), size)]
        if self.base:
            from_base = base_samples(self.base, jobs[: len(batch)])
            self.additions.from_base += map(_up_to_its_loss, from_base)
        if self.curriculum:
            rates = [(level_of(g[0].problem), fmean(e.verdict.correct for e in g)) for g in groups]
            self.curriculum.learn(chain.from_iterable(gather(rates)))
        return groups

    def _problem_at(self, position: int) -> Problem:
        if self.curriculum:
            return self.curriculum.problem_at(self.settings.seed, position)
        return item_at(self.problems, self.settings.seed, position)

    def _scores(self, samples: Sequence[Rewarded]) -> Sequence[float]:
        """The rewards, or an advantage of the algorithm's own."""
        train, rewards = self.settings.train, [each.reward for each in samples]
        group = Group(rewards, [each.graded.verdict.correct for each in samples])
        if train.advantage:
            return custom_advantages(train.advantage, group)
        return train.method.advantage(group, train.pass_k) if train.method.advantage else rewards


def groups_per_rank(prompts: int) -> int:
    return -(-prompts // WORLD)


def _own_share(groups: Sequence[T], prompts: int) -> Sequence[T]:
    return groups[RANK * groups_per_rank(prompts) : (RANK + 1) * groups_per_rank(prompts)]


def _mixed_groups_of_all_ranks(groups: list[list[Rewarded]]) -> list[list[Rewarded]]:
    """Dynamic sampling goes by correctness, as shaping would make nearly every group look alive."""
    mixed = [g for g in groups if len({each.graded.verdict.correct for each in g}) > 1]
    return list(chain.from_iterable(gather(mixed)))


def _loss_mask(rollout: Rollout, train: Train) -> Sequence[int]:
    is_masked = train.mask_truncated and rollout.finish == "length"
    return [0] * len(rollout.tokens) if is_masked else rollout.loss_mask


def _up_to_its_loss(rollout: Rollout) -> Rollout:
    """What follows the model's last token teaches nothing, and may overrun its context."""
    own = [at for at, span in enumerate(rollout.spans) if span.role == "model" and span.tokens]
    return replace(rollout, spans=rollout.spans[: own[-1] + 1]) if own else FILLER
