"""Bills an attempt for all that it asks, so that no strategy can leave out a discarded sample."""

from dataclasses import replace
from itertools import accumulate

from rl.core import Attempt, Completion, Rollout, SampleRequest, Span, StepScores
from rl.strategies.scheduler import Batcher, with_room


def with_usage(attempt: Attempt, most_tokens: int | None) -> Attempt:
    """The samples of one round share what is left of `most_tokens` equally."""
    drawn = 0
    rated: dict[int, int] = {}  # a step counts once, as it would with the reward model's cache kept
    own = Batcher[None, Rollout]()
    own.advance(None, attempt)
    while own.waiting:
        requests = own.requests()
        if most_tokens is not None:
            left = most_tokens - drawn
            share = left // max(sum(isinstance(request, SampleRequest) for request in requests), 1)
            requests = [
                with_room(r, share) if isinstance(r, SampleRequest) else r for r in requests
            ]
        replies = yield requests
        drawn += sum(reply.span.length for reply in replies if isinstance(reply, Completion))
        for reply in replies:
            if isinstance(reply, StepScores):
                prefixes = map(hash, accumulate(reply.tokens))
                rated |= zip(prefixes, map(len, reply.tokens), strict=True)
        own.reply(replies)
    rollout = own.finished[None]
    if discarded := drawn - rollout.generated_tokens:
        rest = Rollout((rollout.prompt, Span("model", "", hidden_tokens=discarded)), "stop")
        rollout = replace(rollout, attempts=(*rollout.attempts, rest))
    if rated:
        rollout = replace(rollout, notes={**rollout.notes, "rated_tokens": sum(rated.values())})
    return rollout
