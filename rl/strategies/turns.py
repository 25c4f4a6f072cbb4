"""Turns between a model and an executor, all within one block of thinking."""

import re
from collections.abc import Callable
from dataclasses import dataclass, replace

from rewards.thinking import ANY_TAG, after_thinking, opened_tag
from rl.core import Attempt, Completion, Finish, RequestGenerator, Rollout, SampleRequest, Span
from rl.strategies.context import StrategyContext
from rl.streams import unclosed

# A turn ends at one of these, so only the executor writes what follows it.
OBSERVATION = "Observation"
END_OF_CODE = "\n```\n"
NO_CALL_LEFT = "Error: no call is left. Give the answer."
_CODE = re.compile(r"```(?:python|py|repl)[ \t]*\n(.*?)(?:\n```|\Z)", re.DOTALL)


@dataclass(frozen=True)
class Final:
    """An answer that the executor gives, or takes down, for the model."""

    text: str
    finish: Finish = "stop"


# From what the model wrote in its turn: an observation, the end, or None if it asked for nothing.
Act = Callable[[str], RequestGenerator[str | Final | None]]


def code_in(text: str) -> str | None:
    found = _CODE.search(text)
    return found[1] if found else None


def observed(said: str, observation: str) -> str:
    """What follows `said`. An executor's text can end neither the thinking nor an answer."""
    lead = "" if said.endswith(OBSERVATION) else "\n" * (said[-1:] != "\n") + OBSERVATION
    harmless = ANY_TAG.sub(lambda tag: f"< {tag[0][1:]}", observation)
    return f"{lead}: {harmless}\n"


def _request(ask: StrategyContext, spans: list[Span], pause: str) -> SampleRequest:
    stop = tuple(each for each in ask.decoding.stop if each != "\n")
    if pause == OBSERVATION and not ask.prompt.tokens:  # a server stops only at stops
        pause, stop = "", (OBSERVATION, *stop)
    room = ask.decoding.max_tokens - sum(span.length for span in spans if span.role == "model")
    request = ask.request("".join(s.text for s in spans), max_tokens=room, stop=stop, pause=pause)
    if ask.prompt.text:
        return replace(request, context=(ask.prompt, *spans))
    roles = {"model": "assistant", "tool": "user"}  # a chat server takes whole messages
    turns = [{"role": roles[s.role], "content": s.text.strip()} for s in spans if s.role in roles]
    return replace(request, context=(ask.sampler.prompt((*ask.prompt.chat, *turns)),))


def _open_ended(said: Completion) -> Span:
    """Without the token that ended the model's turn, as the text goes on."""
    span = said.span
    if said.paused or not span.tokens:
        return span
    return replace(span, tokens=span.tokens[:-1], logprobs=span.logprobs[:-1])


def converse(ask: StrategyContext, pause: str, act: Act) -> Attempt:
    spans = [] if opened_tag(ask.prompt.text) else [ask.sampler.forced(f"<{ask.tag}>\n")]

    def ended(finish: Finish, answer: str | None = None) -> Rollout:
        if answer is not None:
            closing = unclosed(ask.response("".join(span.text for span in spans)))
            spans.append(ask.sampler.forced(f"{closing}\n{answer}"))
        return Rollout((ask.prompt, *spans), finish)

    for turn in range(ask.settings.turns):
        (said,) = yield [_request(ask.turn(turn), spans, pause)]
        text = said.span.text
        if said.finish == "length":
            spans.append(said.span)
            return ended("length")
        reply = yield from act(text)
        if reply is None and not said.paused:
            spans.append(said.span)
            is_open = unclosed(ask.response("".join(span.text for span in spans)))
            # A model that knows no tags has answered within the block.
            return ended("stop", (after_thinking(text) or text) if is_open else None)
        spans.append(_open_ended(said))
        if isinstance(reply, Final):
            return ended(reply.finish, f"<answer>{reply.text}</answer>")
        observation = observed(text, "Error: nothing was asked." if reply is None else reply)
        spans.append(replace(ask.sampler.forced(observation), role="tool"))
    # So that no grader takes the last observation for the answer.
    return ended("length", "<answer></answer>")


def with_calls(rollout: Rollout, calls: int) -> Rollout:
    return replace(rollout, notes={**rollout.notes, "calls": calls})
