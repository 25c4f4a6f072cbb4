"""Raw text after an answer marker, for worked solutions and tasks with their own checker."""

import re
from functools import lru_cache

from rl.rewards import grade

LONGEST_ANSWER = 20_000
_BRACES = re.compile(r"(\\(?:boxed|fbox)\s*\{)|\\.|[{}]", re.DOTALL)
_LEAD_IN = re.compile(r"\A.{0,40}?\banswer(?: is:?|:)\s*", re.IGNORECASE)


def boxes(text: str) -> list[str]:
    """The content of each closed box, in the order of closing."""
    found = []
    opened: list[int | None] = []
    for token in _BRACES.finditer(text):
        if token[1] or token[0] == "{":
            opened.append(token.end() if token[1] else None)
        elif token[0] == "}" and opened and (start := opened.pop()) is not None:
            found.append(text[start : min(token.start(), start + LONGEST_ANSWER + 1)].strip())
    # MATH has a few without braces.
    return found or re.findall(r"\\boxed +([^\s${]+)", text)


def stated(text: str, first: bool, one_line: bool) -> str:
    which = 0 if first else -1
    if tagged := text.split("<answer>")[1:]:
        text = tagged[which].partition("</answer>")[0]
    if boxed := boxes(text):
        return re.sub(r"\A\\text\{([^{}]*)\}\Z", r"\1", boxed[which])
    text = text.strip()
    if one_line and not tagged and text:
        text = text.splitlines()[which]
    return _LEAD_IN.sub("", text)


@lru_cache(maxsize=2**14)
def same_answer(answer: str, other: str) -> bool:
    """Returns whether the verifier holds two stated answers to be equal."""
    return answer == other or grade(f"\\boxed{{{answer}}}", other).correct
