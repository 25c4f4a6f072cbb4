"""Budget forcing (s1): cut the thinking at a maximum, and extend it with "Wait" to a minimum."""

from dataclasses import replace

from rewards.thinking import left_open
from rl.core import Attempt, Rollout, Span
from rl.strategies.context import StrategyContext
from rl.traces import has_loop

# Short of the ">", these are ordinary stops: a server takes them, and they leave the text.
ENDS_OF_THINKING = ("</think", "</scratch")


def _loops(spans: list[Span]) -> bool:
    """An extension that repeats an earlier one is a loop, however short it is."""
    extensions = [span.text.strip() for span in spans[2::2]]
    return len(set(extensions)) < len(extensions) or has_loop("".join(s.text for s in spans))


def _thinking(ask: StrategyContext, most: int) -> Attempt:
    """The model's own spans, with a "Wait" between each two."""
    settings, stop = ask.settings, (*ENDS_OF_THINKING, *ask.decoding.stop)
    spans: list[Span] = []
    text, spent, waits = "", 0, 0
    while True:
        turn = ask.turn(waits) if waits else ask
        (thought,) = yield [turn.request(text, max_tokens=most - spent, stop=stop)]
        spans.append(thought.span)
        text, spent = text + thought.span.text, spent + thought.span.length
        wants_more = waits < (settings.waits or 0) or spent < (settings.min_thinking or 0)
        wait = ask.sampler.forced(
            settings.wait_text if text[-1:].isspace() else f"\n{settings.wait_text}"
        )
        wait_length = max(wait.length, 1)  # a server's are not known
        if thought.finish == "length" or not wants_more or spent + wait_length >= most:
            notes = {"thinking_tokens": spent, "waits": waits, "looped": _loops(spans)}
            return Rollout((ask.prompt, *spans), thought.finish, notes=notes)
        spans.append(wait)
        text, spent, waits = text + wait.text, spent + wait_length, waits + 1


def within_budget(ask: StrategyContext) -> Attempt:
    settings, most = ask.settings, ask.settings.max_thinking
    if most is None:
        most = (settings.min_thinking or 0) + ask.decoding.max_tokens
    thought = yield from _thinking(ask, most)
    spent, closing = int(thought.notes["thinking_tokens"]), left_open(ask.response(thought.text))
    if thought.finish == "stop":
        if not closing:  # with no block to close, the response is whole
            return thought
        room = max(ask.decoding.max_tokens - spent, settings.answer_tokens)
    elif spent < most:  # the context or the bill ran out, and would leave the answer nothing
        return thought
    else:
        is_mid_line = thought.text[-1:] not in ("", "\n")
        closing = "\n" * is_mid_line + (closing and f"{closing}\n") + (settings.cue or "")
        room = settings.answer_tokens
    (answer,) = yield [ask.turn("answer").request(thought.text + closing, max_tokens=room)]
    spans = (*thought.spans, ask.sampler.forced(closing), answer.span)
    return replace(thought, spans=spans, finish=answer.finish)
