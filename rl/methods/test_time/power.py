"""Power sampling by sequential Monte Carlo (Power-SMC): a response y with a chance as p(y)^a.

A low temperature sharpens each token by itself, and so cannot see that a likely token leads only
to unlikely ones. Here it only proposes, and weights correct it to the power of whole responses.
"""

import math
from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import NDArray

from rl.core.types import (
    Attempt,
    Completion,
    RequestGenerator,
    Rollout,
    ScoreRequest,
    Span,
    stable_hash,
)
from rl.methods.test_time.settings import SearchKeys
from rl.sampling.strategies.context import StrategyContext
from rl.sampling.strategies.scheduler import together

# Each round reads all that came before it again, so there are few of them.
ROUNDS, SHORTEST_BLOCK = 8, 8

Floats = NDArray[np.float64]


@dataclass(frozen=True)
class _Particle:
    so_far: Completion
    goes_on: bool


def _exponent(context: StrategyContext) -> float:
    return context.settings.keys_of(SearchKeys).exponent


def _joined(context: StrategyContext, head: Span, block: Span) -> Completion:
    """Decoded as a whole, since a character or a stop string may lie across two blocks."""
    codec = context.sampler.codec  # type: ignore[attr-defined]
    tokens, logprobs = head.tokens + block.tokens, head.logprobs + block.logprobs
    whole: Completion = codec.completion(tokens, logprobs, context.decoding)
    if not head.tokens or whole.finish == "length":
        return whole
    ends = range(len(head.tokens) + 1, len(tokens))
    parts = (codec.completion(tokens[:end], logprobs[:end], context.decoding) for end in ends)
    return next((part for part in parts if part.finish == "stop"), whole)


def _extend(context: StrategyContext, old: _Particle, block: int) -> RequestGenerator[_Particle]:
    if not old.goes_on:
        return old
    head, limit = old.so_far.span, context.decoding.max_tokens
    size, temperature = min(block, limit - head.length), 1 / _exponent(context)
    request = context.request(max_tokens=size, temperature=temperature, top_p=1.0, top_k=0)
    (reply,) = yield [replace(request, context=(context.prompt, head))]
    if not reply.span.tokens:
        return replace(old, goes_on=False)
    longer = _joined(context, head, reply.span)
    # A short block has met the end of the context or of a budget, or was cancelled.
    has_room = reply.span.length == size and longer.span.length < limit
    return _Particle(longer, longer.finish == "length" and has_room)


def _log_gains(
    context: StrategyContext, before: list[_Particle], after: list[_Particle]
) -> RequestGenerator[Floats]:
    """log p^a - log q of each particle's new tokens, up to a constant that all share."""
    steps = [(a.so_far.span.length, b.so_far.span) for a, b in zip(before, after, strict=True)]
    asked = [
        ScoreRequest(context.prompt.tokens + span.tokens[:start], span.tokens[start:])
        for start, span in steps
    ]
    distinct = list(dict.fromkeys(asked))
    if len(distinct) == 1:
        return np.zeros(len(asked))
    scores = dict(zip(distinct, (yield distinct), strict=True))
    target = _exponent(context) * np.array([sum(scores[request]) for request in asked])
    return target - np.array([sum(span.logprobs[start:]) for start, span in steps])


def _shares(log_weights: Floats) -> Floats:
    weights = np.exp(log_weights - log_weights.max())
    return weights / weights.sum()


def _resample(shares: Floats, count: int, seed: int) -> list[int]:
    """Systematic resampling: one uniform number places `count` evenly spaced points."""
    points = (seed / 2**64 + np.arange(count)) / count
    return np.searchsorted(shares.cumsum()[:-1], points, side="right").tolist()


def power(context: StrategyContext) -> Attempt:
    count = context.settings.samples
    block = max(math.ceil(context.decoding.max_tokens / ROUNDS), SHORTEST_BLOCK)
    particles = [_Particle(Completion(Span("model", ""), "length"), True)] * count
    log_weights, round_ = np.zeros(count), 0
    # A finished particle stays, with its weight, so that short and long responses compete.
    while any(particle.goes_on for particle in particles):
        shares = _shares(log_weights)
        if 1 / (shares**2).sum() < count / 2:  # the effective sample size
            kept = _resample(shares, count, stable_hash(context.seed, "resample", round_))
            particles, log_weights = [particles[at] for at in kept], np.zeros(count)
        steps = [_extend(context.fork(round_, at), one, block) for at, one in enumerate(particles)]
        longer = yield from together(steps)
        log_weights += yield from _log_gains(context, particles, longer)
        particles, round_ = longer, round_ + 1
    (chosen,) = _resample(_shares(log_weights), 1, stable_hash(context.seed, "choose"))
    response = particles[chosen].so_far
    return Rollout((context.prompt, response.span), response.finish)
