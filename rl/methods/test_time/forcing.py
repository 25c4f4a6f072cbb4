"""Budget forcing (s1): cut the thinking at a maximum, and extend it with "Wait" to a minimum."""

from dataclasses import replace

from rl.core.loops import has_loop
from rl.core.types import Attempt, Rollout, Span
from rl.methods.test_time.settings import SearchKeys
from rl.rewards.thinking import left_open, reply_so_far
from rl.sampling.strategies.context import StrategyContext

# Short of the ">", these are ordinary stops: a server takes them, and they leave the text.
ENDS_OF_THINKING = ("</think", "</scratch")
ANSWER_TOKENS = 64  # the longest forced answer


def _loops(spans: list[Span]) -> bool:
    """An extension that repeats an earlier one is a loop, however short it is."""
    extensions = [span.text.strip() for span in spans[2::2]]
    return len(set(extensions)) < len(extensions) or has_loop("".join(s.text for s in spans))


def _thinking(context: StrategyContext, limit: int) -> Attempt:
    """The model's own spans, with a "Wait" between each two."""
    settings = context.settings.keys_of(SearchKeys)
    stop = (*ENDS_OF_THINKING, *context.decoding.stop)
    spans: list[Span] = []
    text, used, waits = "", 0, 0
    while True:
        turn = context.turn(waits) if waits else context
        (thought,) = yield [turn.request(text, max_tokens=limit - used, stop=stop)]
        spans.append(thought.span)
        text, used = text + thought.span.text, used + thought.span.length
        wants_more = waits < (settings.waits or 0) or used < (settings.min_thinking or 0)
        gap = "" if text[-1:].isspace() else "\n"
        wait = context.sampler.forced(gap + settings.wait_text)
        wait_length = max(wait.length, 1)  # a server's are not known
        if thought.finish == "length" or not wants_more or used + wait_length >= limit:
            notes = {"thinking_tokens": used, "waits": waits, "looped": _loops(spans)}
            return Rollout((context.prompt, *spans), thought.finish, notes=notes)
        spans.append(wait)
        text, used, waits = text + wait.text, used + wait_length, waits + 1


def _cue(context: StrategyContext) -> str:
    """Returns the words that begin a forced answer."""
    cue = context.settings.keys_of(SearchKeys).cue
    if cue is not None:
        return cue
    return "<answer>" if context.style in ("scratchpad", "r1-zero") else "Final answer:"


def budget_forcing(context: StrategyContext) -> Attempt | None:
    """Returns one sample within the limits on thinking, or None if no limit is set."""
    return _within_budget(context) if context.settings.keys_of(SearchKeys).forces else None


def _within_budget(context: StrategyContext) -> Attempt:
    settings = context.settings.keys_of(SearchKeys)
    limit = settings.max_thinking
    if limit is None:
        limit = (settings.min_thinking or 0) + context.decoding.max_tokens
    thought = yield from _thinking(context, limit)
    used, markers = int(thought.notes["thinking_tokens"]), context.thinking
    begun = reply_so_far(context.prompt.text, markers, context.prompt.opening)
    closing = left_open(begun + thought.text, markers)
    if thought.finish == "stop":
        if not closing:  # with no block to close, the response is whole
            return thought
        room = max(context.decoding.max_tokens - used, ANSWER_TOKENS)
    elif used < limit:  # the context window or the cap is used up, so no answer would fit
        return thought
    else:
        if closing:
            closing += "\n"
        if thought.text and not thought.text.endswith("\n"):
            closing = "\n" + closing
        closing += _cue(context)
        room = ANSWER_TOKENS
    (answer,) = yield [context.turn("answer").request(thought.text + closing, max_tokens=room)]
    spans = (*thought.spans, context.sampler.forced(closing), answer.span)
    return replace(thought, spans=spans, finish=answer.finish)
