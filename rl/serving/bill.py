"""What an attempt cost, and how much of that was reasoning."""

from bisect import bisect_left
from dataclasses import dataclass

from rewards.thinking import opened_tag
from rl.core import Rollout, Sampler, Span
from rl.streams import split_thinking


@dataclass(frozen=True)
class Bill:
    prompt: int
    completion: int  # all that the model drew
    reasoning: int | None  # all of that but the answer. None if a server's tokens hide the line


def _tokens_after(span: Span, characters: int, sampler: Sampler) -> int | None:
    """A token that is partly thinking counts as thinking."""
    if not (codec := getattr(sampler, "codec", None)):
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


def bill_of(rollout: Rollout, sampler: Sampler) -> Bill:
    answer, total = _answer_tokens(rollout, sampler), rollout.generated_tokens
    read = rollout.notes.get("prompt_tokens", rollout.prompt.length)
    return Bill(read, total, None if answer is None else total - answer)
