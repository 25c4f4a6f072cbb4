"""Read the answer that a response commits to. The gold plays no part in this."""

import re
from dataclasses import dataclass

from rewards import hedging
from rewards.markers import Marker, find_markers
from rewards.markup import MAX_ANSWER
from rewards.prose import Found, completed, formulas, is_wordy
from rewards.quantity import parse_quantity
from rewards.verdict import Reason

_NOISE = re.compile(r"<\|[a-z_]{1,30}\|>|</s>")
_CALCULATOR = re.compile(r"<<[^<>\n]{1,200}>>")  # GSM8K's annotations
_OPEN_TAG = re.compile(r"<answer>", re.IGNORECASE)
_CLOSE_TAG = re.compile(r"</answer>", re.IGNORECASE)
_SENTENCE_END = re.compile(r"\n|\.\s")
_MAX_TAGS = 8
_MAX_PHRASE = 80  # the longest text that counts as a bare answer in words


@dataclass(frozen=True)
class Extraction:
    answer: str
    candidates: tuple[str, ...] = ()  # all that were put forward together, `answer` among them
    rejection: Reason | None = None  # why it is wrong whatever the gold


def read_answer(text: str, *, first: bool = False) -> Extraction | None:
    """The last answer in `text`, or the first. Tags outrank markers, and markers outrank prose."""
    text = _CALCULATOR.sub("", _NOISE.sub("\n", text)).strip()
    _, *blocks = _OPEN_TAG.split(text)
    if blocks:
        return _read_tagged(blocks[:_MAX_TAGS] if first else blocks[-_MAX_TAGS:], first)
    return _read(_CLOSE_TAG.sub("\n", text).strip(), first)


def _read_tagged(blocks: list[str], first: bool) -> Extraction | None:
    """Each block runs from one opening tag to the next. A stop string may have cut the close."""
    extractions: list[Extraction] = []
    for block in blocks:
        body, *rest = _CLOSE_TAG.split(block, maxsplit=1)
        extraction, gap = _read(body.strip(), first), "".join(rest)
        if extraction is None:
            if block is blocks[-1]:
                return None
            continue
        earlier, later = hedging.alternatives(gap, Found("", 0, 0), boxed=True)
        candidates = (*earlier, *(extraction.candidates or [extraction.answer]), *later)
        extractions.append(Extraction(extraction.answer, candidates, extraction.rejection))
        if block is blocks[-1] or (first and not hedging.doubts(gap)):
            break
        if hedging.corrects(gap) or not (hedging.doubts(gap) or hedging.is_adjacent(gap)):
            extractions.clear()
    if not extractions:
        return None
    chosen = extractions[0 if first else -1]
    candidates = tuple(candidate for each in extractions for candidate in each.candidates)
    return Extraction(chosen.answer, candidates, chosen.rejection)


def _read(text: str, first: bool) -> Extraction | None:
    if not text:
        return None
    line = text.partition("\n")[0].rstrip() if first else text
    if len(line) < _MAX_PHRASE and parse_quantity(line) and "boxed" not in line:
        return _in_context(text, Found(line, 0, len(line)), boxed=False)
    if markers := find_markers(text, first):
        return _read_marked(text, markers, first)
    return _read_prose(text, first)


def _read_marked(text: str, markers: list[Marker], first: bool) -> Extraction | None:
    if not first and len(markers) > 1 and _is_aside(text, markers[-2].found, markers[-1].found):
        markers = markers[:-1]
    chosen = markers[0 if first else -1]
    if not chosen.found.text:
        return None
    if (resumed := hedging.retraction(text, chosen.found)) is not None:
        rest = text[resumed:]
        corrected = _read_prose(rest, first) if re.search(r"\d", rest) else None
        return corrected or Extraction(chosen.found.text, (), "negated")
    extraction = _in_context(text, chosen.found, chosen.boxed)
    rivals: list[str] = []
    neighbour = chosen
    for marker in markers[1:] if first else reversed(markers[:-1]):
        earlier, later = (neighbour, marker) if first else (marker, neighbour)
        if not _compete(text, earlier, later, first):
            break
        rivals.append(marker.found.text)
        neighbour = marker
    own = extraction.candidates
    candidates = (*own, *rivals) if first else (*reversed(rivals), *own)
    return Extraction(extraction.answer, candidates, extraction.rejection)


def _compete(text: str, earlier: Marker, later: Marker, first: bool) -> bool:
    """Whether two neighbouring answers are candidates at once, and so a hedge."""
    gap = text[earlier.found.end : later.found.start]
    if hedging.corrects(gap) or any(hedging.is_negated(text, m.found) for m in (earlier, later)):
        return False
    if first and ("?" in gap or re.search(r"\n.*\d", gap[:_MAX_PHRASE])):
        return False  # the next problem has begun
    if hedging.doubts(gap):
        return True
    if first:
        return hedging.is_adjacent(gap) and not re.search(r"[a-zA-Z]{4}|\d", gap)
    lead_in = text[max(0, earlier.opening - 30) : earlier.found.start]
    if "final" in gap.lower() and "final" not in lead_in.lower():
        return False
    # "The answer is 3 + 4. \boxed{7}" is one answer, worked out.
    comparable = earlier.boxed == later.boxed or parse_quantity(earlier.found.text)
    return bool(comparable) and hedging.is_adjacent(gap)


def _is_aside(text: str, kept: Found, last: Found) -> bool:
    """As the 30 in "36, not 30"."""
    return (
        last.start - kept.end < 30
        and not _SENTENCE_END.search(text, kept.end, last.start)
        and bool(re.search(r"(?:[,(] ?|and |but )not|rather than", text[kept.end : last.start]))
    )


def _read_prose(text: str, first: bool) -> Extraction | None:
    """With no marker to go by: the last formula, in the first sentence to have one if `first`."""
    cut = len(text) > MAX_ANSWER
    text = text[:MAX_ANSWER] if first else text[-MAX_ANSWER:]
    line = text.partition("\n")[0] if first else text
    short = not cut and "\n" not in line and len(line) <= _MAX_PHRASE
    runs = formulas(text)
    if short and line.strip() and not is_wordy(line) and len(formulas(line)) < 2:
        return _in_context(text, Found(line.strip(), 0, len(line)), boxed=False)
    # Number words count only for want of digits, and "one" is mostly a pronoun.
    spelled = [run for run in runs if run.text.lower() != "one"]
    runs = [run for run in runs if re.search(r"[\d\\$]", run.text)] or spelled
    if not runs:
        return Extraction(line.strip()) if short and 0 < len(line.split()) <= 4 else None
    if first and (stop := _SENTENCE_END.search(text, runs[0].end)):
        runs = [run for run in runs if run.start < stop.start()]
    if len(runs) > 1 and _is_aside(text, runs[-2], runs[-1]):
        runs.pop()
    run = runs[-1]
    if cut and (run.end > len(text) - 2 if first else run.start < 2):
        return None  # the window may have cut the formula in two
    found = completed(run, text)
    if hedging.retraction(text, found) is not None:
        return Extraction(found.text, (), "negated")
    lines = [line for line in text.splitlines() if line.strip()][-2:]
    if not first and len(lines) == 2 and all(map(parse_quantity, lines)):
        return Extraction(found.text, tuple(lines))  # a column of guesses
    return _in_context(text, found, boxed=False)


def _in_context(text: str, found: Found, boxed: bool) -> Extraction:
    """`found`, in the light of the words around it."""
    if hedging.is_negated(text, found):
        return Extraction(found.text, (), "negated")
    if not boxed and hedging.is_vague(text, found):
        return Extraction(found.text, (), "hedged")
    if not boxed and hedging.is_operand(text, found):
        return Extraction(found.text, (), "unevaluated")
    earlier, later = hedging.alternatives(text, found, boxed)
    return Extraction(found.text, (*earlier, found.text, *later))
