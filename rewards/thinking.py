"""The markers around a model's chain of thought. Only what follows it counts."""

import re
from collections.abc import Iterable

# The tags that we fine-tune on, prompt for and reward.
OPENINGS = ("<think>", "<scratch>")
OPENING = re.compile(r"<(think|scratch)>")
CLOSING = re.compile(r"</(think|scratch)>")
ANY_TAG = re.compile(r"</?(?:think|scratch|answer)>")

Markers = tuple[str, ...]  # a model's own opening and closing marker, or neither

# Grading also takes other models' markers. Each opening is listed with what closes it.
_HARMONY_FINAL = "<|end|><|start|>assistant<|channel|>final<|message|>"
_PAIRS = {
    "[THINK]": "[/THINK]",
    "◁think▷": "◁/think▷",
    "<|begin_of_thought|>": "<|end_of_thought|>",
    "<|START_THINKING|>": "<|END_THINKING|>",
    "<|channel>thought": "<channel|>",
    "<|channel|>analysis<|message|>": _HARMONY_FINAL,
}
_NAME = r"(?i:(?:seed:)?think(?:ing)?|thought|reasoning|scratch(?:_?pad)?)\s{0,4}>"
_CLOSINGS = "|".join(map(re.escape, _PAIRS.values()))
_MARKER = re.compile(
    rf"<{_NAME}|{'|'.join(map(re.escape, _PAIRS))}|<\|channel\|>(?:analysis|commentary)|\[think\]"
    rf"|</{_NAME}|{_CLOSINGS}|<\|channel\|>final(?:.{{0,40}}?<\|message\|>)?|\[/think\]"
)
_CLOSES = re.compile(r"/|channel\|>(?:final|$)|(?i:\|end_)")
# What is left of harmony's channels when special tokens are dropped: "analysis...assistantfinal".
_BARE_ANALYSIS = re.compile(r"\s*(?:assistant)?analysis[^\s:,.;]")
_BARE_FINAL = "assistantfinal"

_ABOUT_THINKING = re.compile(r"think|thought|reason", re.IGNORECASE)
_TO_CLOSE = (("begin", "end"), ("start", "end"), ("open", "close"))


def opened_tag(prompt: str) -> str:
    """The tag of ours that a prompt leaves open, which the response then has to close."""
    return next((tag for tag in OPENINGS if prompt.rstrip().endswith(tag)), "")


def opened_marker(prompt: str, markers: Markers = ()) -> str:
    """As `opened_tag`, in any model's markup."""
    end = prompt.rstrip()[-80:]
    if markers and end.endswith(markers[0].strip()):
        return markers[0]
    last = _last_marker(end)
    return last[0] if last and last.end() == len(end) and not _CLOSES.search(last[0]) else ""


def in_known_markup(response: str, markers: Markers) -> str:
    """With think tags in the place of markers that the verifier would not know."""
    if not markers or all(map(_MARKER.fullmatch, markers)):
        return response
    tags = dict(zip(markers, ("<think>", "</think>"), strict=True))
    longest_first = sorted(markers, key=len, reverse=True)  # one may be part of the other
    return re.sub("|".join(map(re.escape, longest_first)), lambda found: tags[found[0]], response)


def _before_opening(prompt: str, opening: str) -> str:
    return prompt.rstrip().removesuffix(opening.strip())


def reply_so_far(prompt: str, markers: Markers = (), opening: str = "") -> str:
    """Return the start of the reply that is in the prompt, without any finished thinking.

    That is a marker that the prompt leaves open, and the assistant's `opening` words at its end.
    """
    begun = opened_marker(_before_opening(prompt, opening), markers) + opening
    if not opening:
        return begun
    rest = after_thinking(in_known_markup(begun, markers))
    return begun if rest is None else rest


def has_closed_thinking(prompt: str, opening: str = "") -> bool:
    """Return whether the prompt ends the model's thinking, as `enable_thinking: false` does."""
    before = _before_opening(prompt, opening).rstrip()[-80:]
    last = _last_marker(opening)
    if not last and (found := _last_marker(before)) and found.end() == len(before):
        last = found
    return bool(last and _CLOSES.search(last[0]))


def as_graded(prompt: str, text: str, markers: Markers = (), opening: str = "") -> str:
    """Return what a grader reads: the response `text`, after its start in the prompt."""
    return in_known_markup(reply_so_far(prompt, markers, opening) + text, markers)


def markers_among(tokens: Iterable[str]) -> Markers:
    """The pair of a tokenizer's added tokens that opens and closes thinking, if there is one."""
    named = sorted(filter(_ABOUT_THINKING.search, tokens))
    pairs = [
        (opening, closing)
        for opening in named
        for closing in named
        if opening != closing and _would_close(opening.lower(), closing.lower())
    ]
    # The verifier needs no telling of a pair that it knows.
    return min(pairs, key=lambda pair: bool(_MARKER.fullmatch(pair[0])), default=())


def _would_close(opening: str, closing: str) -> bool:
    renamed = (opening.replace(*words) for words in _TO_CLOSE)
    return closing in renamed or opening == re.sub(r"/|end_?(?:of_)?|_end", "", closing)


def _last_marker(text: str) -> re.Match[str] | None:
    return next(reversed([*_MARKER.finditer(text)]), None)


def left_open(response: str, markers: Markers = ()) -> str:
    """What would close a block that is still open, wherever it began."""
    if markers and markers[0] in response:
        return markers[1] if after_thinking(in_known_markup(response, markers)) is None else ""
    last = _last_marker(response)
    if not last or _CLOSES.search(last[0]):
        return ""
    if last[0].startswith("<|channel|>"):
        return _HARMONY_FINAL
    return _PAIRS.get(last[0], f"{last[0][0]}/{last[0][1:]}")


def after_thinking(response: str) -> str | None:
    """The text after the last closing marker, or None if a block is left open."""
    if _BARE_FINAL in response:
        response = response.rpartition(_BARE_FINAL)[2]
    elif _BARE_ANALYSIS.match(response):
        return None
    if not (last := _last_marker(response)):
        return response
    return response[last.end() :] if _CLOSES.search(last[0]) else None
