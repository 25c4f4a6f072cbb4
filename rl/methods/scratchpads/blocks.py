"""Where a response's chain of thought lies, and where its answer does."""

import re
from dataclasses import dataclass

from rl.rewards.thinking import CLOSING, OPENING

LONGEST_BARE_ANSWER = 80
LONGEST_ENDING = 2000  # how far from the end an answer with no tag is looked for
LONGEST_LEAD_IN = 50
_HINTS = ("nswer is", "nswer:", "NSWER", "####", "\\boxed{")  # far quicker to find than a lead-in
_ANSWER = re.compile(r"<answer>([^<]*)")
_LEAD_IN = re.compile(
    r"(?:\b(?:so|thus|therefore),? )?(?:\bthe )?(?:\bfinal )?\banswer(?: is:?|:)"
    r"(?:[ $*]{0,5}\\boxed\{)?|^####(?= -?[$0-9])|\${0,2}\\boxed\{",
    re.IGNORECASE | re.MULTILINE,
)


@dataclass(frozen=True)
class ThinkBlock:
    start: int
    end: int
    tag: str = ""  # empty where no tag surrounds it
    after_answer: bool = False


def find_block(response: str) -> ThinkBlock:
    """A prompt may have opened the block, and the token limit may have cut it."""
    opening, closing = OPENING.search(response), CLOSING.search(response)
    if opening and closing and closing.start() < opening.start():
        opening = None
    if tag := opening or closing:
        start = opening.end() if opening else 0
        answer = _ANSWER.search(response, start)
        end = closing.start() if closing else answer.start() if answer else len(response)
        return ThinkBlock(start, end, tag[1], "<answer>" in response[:start])
    if answer := _ANSWER.search(response):
        return ThinkBlock(0, answer.start())
    last = max(response.rfind(hint, -LONGEST_ENDING) for hint in _HINTS)
    if last >= 0 and (markers := list(_LEAD_IN.finditer(response, last - LONGEST_LEAD_IN))):
        return ThinkBlock(0, markers[-1].start())
    text = response.strip()
    return ThinkBlock(0, len(response) if "\n" in text or len(text) > LONGEST_BARE_ANSWER else 0)


def reasoning_of(response: str) -> str:
    """The text in the think or scratch block, or else the text before the answer."""
    block = find_block(response)
    return response[block.start : block.end].strip()


def tagged_answer(response: str, block: ThinkBlock) -> str | None:
    outside = response[: block.start] if block.after_answer else response[block.end :]
    answers = _ANSWER.findall(outside)
    return answers[-1].strip() if answers else None


def answer_opening(response: str, block: ThinkBlock) -> str:
    """The words with which this response begins its answer, or would."""
    rest = response[block.end :]
    if "<answer>" in rest or (block.tag and not CLOSING.sub("", rest).strip()):
        return "<answer>"
    markers = _LEAD_IN.findall(rest)
    return markers[-1] if markers else "The answer is"
