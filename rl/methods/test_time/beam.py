"""PRM-guided beam search over steps, with lookahead (Snell et al.)."""

import math
from typing import Any

from rl.core.types import Attempt, RequestGenerator, Rollout
from rl.methods.test_time.choosing import reward_weighted_vote
from rl.methods.test_time.settings import SearchKeys
from rl.sampling.strategies.context import StrategyContext
from rl.sampling.strategies.scheduler import together
from rl.sampling.strategies.scoring import score_responses

MAX_ROUNDS = 40  # after these, each beam runs to its end

Beam = tuple[Rollout, bool]  # and whether it has further to go


def _step(context: StrategyContext, rollout: Rollout, **decoding: Any) -> RequestGenerator[Beam]:
    room = context.decoding.max_tokens - rollout.generated_tokens
    (step,) = yield [context.request(rollout.text, max_tokens=room, **decoding)]
    longer = Rollout((*rollout.spans, step.span), step.finish)
    # A stop may lie across two steps.
    return longer, step.paused and not any(stop in longer.text for stop in context.decoding.stop)


def _looked_ahead(context: StrategyContext, rollout: Rollout, pause: str) -> RequestGenerator[str]:
    for _ in range(context.settings.keys_of(SearchKeys).lookahead):
        rollout, goes_on = yield from _step(context, rollout, pause=pause, temperature=0)
        if not goes_on:
            break
    return rollout.text


def beams(context: StrategyContext, count: int) -> RequestGenerator[list[Rollout]]:
    """`count` finished responses. Each that finishes leaves one fewer to search with."""
    assert context.reward_model
    pause, width = context.reward_model.separator, context.settings.keys_of(SearchKeys).width
    live, finished = [Rollout((context.prompt,), "length")] * count, []
    for round_ in range(MAX_ROUNDS + 1):
        if round_ == MAX_ROUNDS:
            pause = ""
        steps = [_step(context.fork(round_, at), one, pause=pause) for at, one in enumerate(live)]
        stepped = yield from together(steps)
        finished += [rollout for rollout, goes_on in stepped if not goes_on]
        live = [rollout for rollout, goes_on in stepped if goes_on]
        if not live:
            break
        texts = yield from together([_looked_ahead(context.fork(), one, pause) for one in live])
        scores = yield from score_responses(context, texts)
        best = sorted(range(len(live)), key=lambda at: -scores[at])[: math.ceil(len(live) / width)]
        live = [live[best[at % len(best)]] for at in range(len(live))]
    return finished


def beam(context: StrategyContext) -> Attempt:
    rollouts = yield from beams(context, context.settings.samples)
    return (yield from reward_weighted_vote(context, rollouts))
