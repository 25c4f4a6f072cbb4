"""Text that is still being written, and its division into steps, reasoning and answer."""

import re
from collections.abc import Iterable

from rl.rewards.thinking import OPENING, OPENINGS

_OPENING = re.compile(rf"\s*{OPENING.pattern}")
_ANSWER_TAGS = ("<answer>", "</answer>")


def without_start_of(text: str, markers: Iterable[str]) -> str:
    """Short of any ending that may yet become one of `markers`."""
    held = (size for m in markers for size in range(1, len(m)) if text.endswith(m[:size]))
    return text[: len(text) - max(held, default=0)]


def split_steps(response: str, end: str) -> list[str]:
    """Each keeps its `end`, so that they join up again."""
    *whole, rest = response.split(end)
    return [step + end for step in whole] + [rest] * bool(rest)


def unclosed(response: str) -> str:
    """The tag that would close the block that the response is in, if it is in one."""
    opening = _OPENING.match(response)
    closing = f"</{opening[1]}>" if opening else ""
    return "" if closing in response else closing


def split_thinking(response: str, finished: bool = True) -> tuple[str, str]:
    """The reasoning with no tags, and all that follows it. As a response grows, so does each."""
    if not (opening := _OPENING.match(response)):
        may_open = not finished and any(tag.startswith(response.lstrip()) for tag in OPENINGS)
        return "", "" if may_open else response
    closing = f"</{opening[1]}>"
    reasoning, closed, rest = response[opening.end() :].partition(closing)
    if not (closed or finished):
        reasoning = without_start_of(reasoning, [closing])
    return reasoning.strip(), rest


def bare_answer(text: str, finished: bool = True) -> str:
    if not finished:
        text = without_start_of(text, _ANSWER_TAGS)
    return re.sub("|".join(_ANSWER_TAGS), "", text).strip()


def with_context(context: str, question: str) -> str:
    """A problem about a long input: the question is its last paragraph."""
    question = re.sub(r"\n\s*\n", "\n", question.strip())
    return f"{context.rstrip()}\n\n{question}" if context.strip() else question


def split_context(problem: str) -> tuple[str, str]:
    context, _, question = problem.strip("\n").rpartition("\n\n")
    return context, question
