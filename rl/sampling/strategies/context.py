"""All that a strategy is given. The gold answer is not among it."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

from rl.core.types import (
    Decoding,
    RewardModel,
    Sampler,
    SampleRequest,
    Span,
    StreamCallback,
    stable_hash,
)
from rl.rewards.thinking import Markers, as_graded
from rl.sampling.settings.strategy import Strategy


@dataclass(frozen=True)
class StrategyContext:
    problem: str
    prompt: Span
    decoding: Decoding
    seed: int
    sampler: Sampler  # for making spans. Samples are requested from the scheduler
    settings: Strategy = Strategy()  # noqa: RUF009 (frozen)
    reward_model: RewardModel | None = None
    first_answer_counts: bool = False
    votes_by_text: bool = False
    truncated: str = "wrong"  # as `sampling.truncated`
    stream: StreamCallback | None = None
    tag: str = "scratch"  # around thinking that a strategy opens itself
    pose: Callable[[str, Strategy], Span] | None = None  # the prompt for another problem
    thinking: Markers = ()
    style: str = "few-shot"  # as `prompt.style`, once `auto` is settled

    @property
    def can_continue(self) -> bool:
        """Whether the sampler can go on from part of a response to this prompt."""
        return self.sampler.can_continue_chat or not self.prompt.chat

    def response(self, text: str) -> str:
        """What a grader reads: `text`, after the part of the reply that is in the prompt."""
        return as_graded(self.prompt.text, text, self.thinking, self.prompt.opening)

    def turn(self, *name: object) -> "StrategyContext":
        """With a random stream of its own."""
        return replace(self, seed=stable_hash(self.seed, *name))

    def fork(self, *name: object) -> "StrategyContext":
        """A turn that is not shown as it is written, since another may be chosen."""
        muted = self.stream and replace(self.stream, on_text=None)
        return replace(self.turn(*name), stream=muted)

    def about(self, problem: str, settings: Strategy) -> "StrategyContext":
        assert self.pose
        prompt = self.pose(problem, settings)
        return replace(self, problem=problem, prompt=prompt, settings=settings)

    def request(self, so_far: str = "", **decoding: Any) -> SampleRequest:
        """To go on from the response `so_far`."""
        spans = (self.prompt, self.sampler.forced(so_far)) if so_far else (self.prompt,)
        stream = self.stream
        if stream and (on_text := stream.on_text):
            stream = replace(stream, on_text=lambda more: on_text(so_far + more))
        return SampleRequest(spans, replace(self.decoding, **decoding), self.seed, stream)
