"""Step-level beam search with lookahead (Snell et al.)."""

import math
from typing import Any

from rl.core import Attempt, RequestGenerator, Rollout
from rl.strategies.choosing import by_weight, rated
from rl.strategies.context import StrategyContext
from rl.strategies.scheduler import together

MOST_ROUNDS = 40  # after these, each beam runs to its end

Beam = tuple[Rollout, bool]  # and whether it has further to go


def _step(ask: StrategyContext, rollout: Rollout, **decoding: Any) -> RequestGenerator[Beam]:
    room = ask.decoding.max_tokens - rollout.generated_tokens
    (step,) = yield [ask.request(rollout.text, max_tokens=room, **decoding)]
    longer = Rollout((*rollout.spans, step.span), step.finish)
    # A stop may lie across two steps.
    return longer, step.paused and not any(stop in longer.text for stop in ask.decoding.stop)


def _looked_ahead(ask: StrategyContext, rollout: Rollout, pause: str) -> RequestGenerator[str]:
    for _ in range(ask.settings.lookahead):
        rollout, goes_on = yield from _step(ask, rollout, pause=pause, temperature=0)
        if not goes_on:
            break
    return rollout.text


def beams(ask: StrategyContext, count: int) -> RequestGenerator[list[Rollout]]:
    """`count` finished responses. Each that finishes leaves one fewer to search with."""
    assert ask.reward_model
    pause, width = ask.reward_model.separator, ask.settings.width
    live, finished = [Rollout((ask.prompt,), "length")] * count, []
    for round_ in range(MOST_ROUNDS + 1):
        if round_ == MOST_ROUNDS:
            pause = ""
        steps = [_step(ask.fork(round_, at), one, pause=pause) for at, one in enumerate(live)]
        stepped = yield from together(steps)
        finished += [rollout for rollout, goes_on in stepped if not goes_on]
        if not (live := [rollout for rollout, goes_on in stepped if goes_on]):
            break
        texts = yield from together([_looked_ahead(ask.fork(), one, pause) for one in live])
        scores = yield from rated(ask, texts)
        best = sorted(range(len(live)), key=lambda at: -scores[at])[: math.ceil(len(live) / width)]
        live = [live[best[at % len(best)]] for at in range(len(live))]
    return finished


def beam(ask: StrategyContext) -> Attempt:
    return (yield from by_weight(ask, (yield from beams(ask, ask.settings.samples))))
