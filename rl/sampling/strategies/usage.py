"""Token usage: all that an attempt sampled, kept or discarded, and how much was reasoning."""

from bisect import bisect_left
from dataclasses import dataclass, replace
from itertools import accumulate

from rl.core.streams import split_thinking
from rl.core.types import Attempt, Completion, Rollout, Sampler, SampleRequest, Span, StepScores
from rl.rewards.thinking import opened_tag
from rl.sampling.strategies.scheduler import Batcher, with_room


def with_usage(attempt: Attempt, max_tokens: int | None) -> Attempt:
    """The samples of one round share what is left of `max_tokens` equally."""
    drawn = 0
    scored: dict[int, int] = {}  # a step counts once, as if the reward model kept its cache
    batcher = Batcher[None, Rollout]()
    batcher.advance(None, attempt)
    while batcher.waiting:
        requests = batcher.requests()
        if max_tokens is not None:
            left = max_tokens - drawn
            cap = left // max(sum(isinstance(request, SampleRequest) for request in requests), 1)
            requests = [with_room(r, cap) if isinstance(r, SampleRequest) else r for r in requests]
        replies = yield requests
        drawn += sum(reply.span.length for reply in replies if isinstance(reply, Completion))
        for reply in replies:
            if isinstance(reply, StepScores):
                prefixes = map(hash, accumulate(reply.tokens))
                scored |= zip(prefixes, map(len, reply.tokens), strict=True)
        batcher.reply(replies)
    rollout = batcher.finished[None]
    if discarded := drawn - rollout.generated_tokens:
        rest = Rollout((rollout.prompt, Span("model", "", hidden_tokens=discarded)), "stop")
        rollout = replace(rollout, attempts=(*rollout.attempts, rest))
    if scored:
        rollout = replace(rollout, notes={**rollout.notes, "rated_tokens": sum(scored.values())})
    return rollout


@dataclass(frozen=True)
class TokenUsage:
    prompt: int
    completion: int  # all that the model sampled
    reasoning: int | None  # all of that but the answer. None without token ids to count


def _tokens_after(span: Span, characters: int, sampler: Sampler) -> int | None:
    """A token that is partly thinking counts as thinking."""
    if not (sampler.has_token_ids and (codec := getattr(sampler, "codec", None))):
        return None
    ends = range(len(span.tokens))
    used = bisect_left(ends, characters, key=lambda end: len(codec.decode(span.tokens[:end])))
    return len(span.tokens) - used


def _answer_tokens(rollout: Rollout, sampler: Sampler) -> int | None:
    response = opened_tag(rollout.prompt.text) + rollout.text
    rest = split_thinking(response)[1]
    if response and not rest:
        return 0
    thinking, count = len(rollout.text) - len(rest), 0  # in characters, from each span's start
    for span in rollout.spans[1:]:
        if span.role == "model" and thinking <= 0:
            count += span.length
        elif span.role == "model" and thinking < len(span.text):
            if (part := _tokens_after(span, thinking, sampler)) is None:
                return None
            count += part
        thinking -= len(span.text)
    return count


def usage_of(rollout: Rollout, sampler: Sampler) -> TokenUsage:
    answer, total = _answer_tokens(rollout, sampler), rollout.generated_tokens
    read = rollout.notes.get("prompt_tokens", rollout.prompt.length)
    return TokenUsage(read, total, None if answer is None else total - answer)
