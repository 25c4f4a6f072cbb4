"""Turns between a model and an executor, all within one chain of thought."""

import re
from collections.abc import Callable
from dataclasses import dataclass, replace

from rl.core.streams import unclosed
from rl.core.types import (
    Attempt,
    Completion,
    Finish,
    RequestGenerator,
    Rollout,
    SampleRequest,
    Span,
    split_opening,
)
from rl.methods.tools.settings import ToolKeys
from rl.rewards.thinking import ANY_TAG, after_thinking, opened_tag
from rl.sampling.strategies.context import StrategyContext

# A turn ends at one of these, so only the executor writes what follows it.
OBSERVATION = "Observation"
END_OF_CODE = "\n```\n"
NO_CALL_LEFT = "Error: no call is left. Give the answer."
_CODE = re.compile(r"```(?:python|py|repl)[ \t]*\n(.*?)(?:\n```|\Z)", re.DOTALL)


@dataclass(frozen=True)
class FinalAnswer:
    """An answer that the executor gives, or takes down, for the model."""

    text: str
    finish: Finish = "stop"


# From what the model wrote in its turn: an observation, the end, or None if it asked for nothing.
Act = Callable[[str], RequestGenerator[str | FinalAnswer | None]]


def code_in(text: str) -> str | None:
    found = _CODE.search(text)
    return found[1] if found else None


def observed(output: str, observation: str) -> str:
    """What follows `output`. An executor's text can end neither the thinking nor an answer."""
    if output.endswith(OBSERVATION):
        lead = ""
    else:
        lead = OBSERVATION if output.endswith("\n") else f"\n{OBSERVATION}"
    harmless = ANY_TAG.sub(lambda tag: f"< {tag[0][1:]}", observation)
    return f"{lead}: {harmless}\n"


def _request(context: StrategyContext, spans: list[Span], pause: str) -> SampleRequest:
    stop = tuple(each for each in context.decoding.stop if each != "\n")
    if pause == OBSERVATION and not context.sampler.has_token_ids:  # a server stops only at stops
        pause, stop = "", (OBSERVATION, *stop)
    room = context.decoding.max_tokens - sum(span.length for span in spans if span.role == "model")
    so_far = "".join(span.text for span in spans)
    request = context.request(so_far, max_tokens=room, stop=stop, pause=pause)
    if context.can_continue:
        return replace(request, context=(context.prompt, *spans))
    roles = {"model": "assistant", "tool": "user"}  # a chat server takes whole messages
    turns = [{"role": roles[s.role], "content": s.text.strip()} for s in spans if s.role in roles]
    asked, opening = split_opening(context.prompt.chat)
    if opening and turns:
        turns[0]["content"] = opening + next(s.text for s in spans if s.role == "model").rstrip()
    chat = (*asked, *turns) if turns else context.prompt.chat
    return replace(request, context=(context.sampler.prompt(chat),))


def _open_ended(completion: Completion) -> Span:
    """Without the token that ended the model's turn, as the text goes on."""
    span, end = completion.span, None if completion.paused else -1
    return replace(span, tokens=span.tokens[:end], logprobs=span.logprobs[:end])


def converse(context: StrategyContext, pause: str, act: Act) -> Attempt:
    is_opened = opened_tag(context.prompt.text) or unclosed(context.prompt.opening)
    spans = [] if is_opened else [context.sampler.forced(f"<{context.tag}>\n")]

    def closing() -> str:
        return unclosed(context.response("".join(span.text for span in spans)))

    def ended(finish: Finish, answer: str | None = None) -> Rollout:
        if answer is not None:
            spans.append(context.sampler.forced(f"{closing()}\n{answer}"))
        return Rollout((context.prompt, *spans), finish)

    for turn in range(context.settings.keys_of(ToolKeys).turns):
        (completion,) = yield [_request(context.turn(turn), spans, pause)]
        text = completion.span.text
        if completion.finish == "length":
            spans.append(completion.span)
            return ended("length")
        reply = yield from act(text)
        if reply is None and not completion.paused:
            spans.append(completion.span)
            # A model that knows no tags has answered within the block.
            return ended("stop", (after_thinking(text) or text) if closing() else None)
        spans.append(_open_ended(completion))
        if isinstance(reply, FinalAnswer):
            return ended(reply.finish, f"<answer>{reply.text}</answer>")
        observation = observed(text, "Error: nothing was asked." if reply is None else reply)
        spans.append(replace(context.sampler.forced(observation), role="tool"))
    # So that no grader takes the last observation for the answer.
    return ended("length", "<answer></answer>")
