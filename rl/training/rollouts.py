"""Each step's problems, rollouts and rewards, in the form in which TRL asks for them."""

import math
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, nullcontext
from dataclasses import dataclass, field, replace
from itertools import chain
from typing import Any, TypeVar

from trl.models import unwrap_model_for_generation

from rl.backends.loading import Loaded
from rl.backends.local import LocalSampler
from rl.config.recipe import Recipe
from rl.console import say
from rl.core import Problem, Rollout, Span, stable_hash
from rl.grpo.algorithms import Group
from rl.harness import Harness, training_harness
from rl.ranks import RANK, WORLD, gather
from rl.training.order import item_at
from rl.training.reward import Term, reward_terms, users_advantages
from rl.training.signals import Outcome, outcome_of, preview
from rl.training.vllm import VllmRollouts

T = TypeVar("T")
FILLER = Rollout((Span("prompt", "", (0,)), Span("forced", "", (0,))), "stop")


def groups_per_rank(prompts: int) -> int:
    return -(-prompts // WORLD)


def _sampling_logprobs(rollout: Rollout) -> list[float]:
    """One for each token after the prompt. TRL reads NaN as unknown, and corrects nothing there."""
    return [p for span in rollout.spans[1:] for p in span.logprobs or [math.nan] * len(span.tokens)]


def _up_to_its_loss(rollout: Rollout) -> Rollout:
    """What follows the model's last token teaches nothing, and may overrun its context."""
    own = [at for at, span in enumerate(rollout.spans) if span.role == "model" and span.tokens]
    return replace(rollout, spans=rollout.spans[: own[-1] + 1]) if own else FILLER


@contextmanager
def sampling_mode(trainer: Any) -> Iterator[None]:
    """The policy's weights, whole. Every rank must enter it."""
    with unwrap_model_for_generation(trainer.model_wrapped, trainer.accelerator) as model:
        model.eval()
        yield
        model.train()


def _own_share(groups: Sequence[T], prompts: int) -> Sequence[T]:
    return groups[RANK * groups_per_rank(prompts) : (RANK + 1) * groups_per_rank(prompts)]


def _is_mixed(group: Sequence[Outcome]) -> bool:
    """By correctness, as shaping would make nearly every group look alive."""
    return len({outcome.graded.verdict.correct for outcome in group}) > 1


@dataclass
class Rollouts:
    recipe: Recipe
    harness: Harness
    sampler: LocalSampler | VllmRollouts
    problems: Sequence[Problem]
    terms: dict[str, Term]
    drawn: int = 0  # groups so far, over all ranks: the position in the cycle of problems
    latest: list[Outcome] = field(default_factory=list)  # all that this rank drew for the batch

    @property
    def has_spent_budget(self) -> bool:
        return self.drawn >= self.recipe.train.max_groups

    def _draw(self) -> list[list[Outcome]]:
        """This rank's groups of a round. Problems and streams are alike on any number of ranks."""
        train, seed, size = self.recipe.train, self.recipe.seed, self.recipe.train.samples
        places = range(self.drawn, min(self.drawn + train.prompts, train.max_groups))
        self.drawn = places.stop
        own = _own_share(places, train.prompts)
        # vLLM needs as many rows from each rank, so a short share draws some in vain.
        spare = groups_per_rank(train.prompts) - len(own) if train.rollouts != "local" else 0
        jobs = [
            (item_at(self.problems, seed, at), stable_hash(seed, "train", at, sample))
            for at in [*own, *[places.start] * spare]
            for sample in range(size)
        ]
        batch = self.harness.attempt(jobs)[: len(own) * size]
        outcomes = [outcome_of(graded, self.terms) for graded in batch]
        self.latest += outcomes
        return [outcomes[start : start + size] for start in range(0, len(outcomes), size)]

    def _batch(self) -> Sequence[list[Outcome]]:
        """This rank's groups to train on."""
        train, self.latest = self.recipe.train, []
        if train.rounds == 1:
            return self._draw()
        kept: list[list[Outcome]] = []
        for _ in range(train.rounds):
            kept += chain.from_iterable(gather(list(filter(_is_mixed, self._draw()))))
            if len(kept) >= train.prompts or self.has_spent_budget:
                break
        return _own_share(kept[: train.prompts], train.prompts)

    def _scores(self, group: Sequence[Outcome]) -> Sequence[float]:
        train, rewards = self.recipe.train, [outcome.figures["reward"] for outcome in group]
        graded = Group(rewards, [outcome.graded.verdict.correct for outcome in group])
        if train.advantage:
            return users_advantages(train.advantage, graded)
        return train.method.advantage(graded, train.pass_k) if train.method.advantage else rewards

    def roll_out(self, placeholders: list[str], trainer: Any) -> dict[str, Any]:
        """TRL's `rollout_func`."""
        # vLLM has its own copy of the weights.
        with nullcontext() if trainer.use_vllm else sampling_mode(trainer):
            groups = self._batch()
        if trainer.state.global_step == 0 and self.latest:
            say(preview(self.latest[0].graded))
        rollouts = [
            _up_to_its_loss(outcome.graded.rollout) for group in groups for outcome in group
        ]
        scores = [score for group in groups for score in self._scores(group)]
        # TRL needs a full batch on each rank. The filler has no loss, and counts no tokens.
        spare = len(placeholders) - len(rollouts)
        rollouts += [FILLER] * spare
        return {
            "prompt_ids": [list(rollout.prompt.tokens) for rollout in rollouts],
            "completion_ids": [list(rollout.tokens) for rollout in rollouts],
            "env_mask": [rollout.loss_mask for rollout in rollouts],
            "logprobs": list(map(_sampling_logprobs, rollouts)) if trainer.use_vllm else None,
            "score": scores + [0.0] * spare,
        }


def start_rollouts(recipe: Recipe, loaded: Loaded, problems: Sequence[Problem]) -> Rollouts:
    sampler = (
        loaded.sampler(recipe.sampling.batch_tokens)
        if recipe.train.rollouts == "local"
        else VllmRollouts(recipe, loaded)
    )
    harness = training_harness(recipe, sampler)
    decoding = replace(harness.decoding, temperature=recipe.train.temperature, top_p=1.0, top_k=0)
    harness = replace(harness, task=recipe.task, decoding=decoding)
    return Rollouts(recipe, harness, sampler, harness.that_fit(problems), reward_terms(recipe))


def reward(score: list[float], **_: Any) -> list[float]:
    """TRL's reward function. `roll_out` has graded already, and TRL passes its scores on."""
    return score
