"""Read the answer that a response commits to. The gold plays no part in this."""

import re
from dataclasses import dataclass, replace

from rl.rewards import hedging
from rl.rewards.conclusion import conclusion
from rl.rewards.markers import Marker, find_markers, without_mentions
from rl.rewards.markup import MAX_ANSWER
from rl.rewards.prose import Found, completed, formulas, is_wordy
from rl.rewards.quantity import parse_quantity
from rl.rewards.sentence import Claim, claim_in
from rl.rewards.verdict import Reason
from rl.rewards.wrappers import unwrapped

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
    from_prose: bool = False


def read_answer(text: str, *, first: bool = False) -> Extraction | None:
    """The last answer in `text`, or the first. Tags outrank markers, and markers outrank prose."""
    text = without_mentions(unwrapped(text)).strip()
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
        if corrected and corrected.rejection != "unclear":
            return replace(corrected, from_prose=True)
        return Extraction(chosen.found.text, (), "negated")
    extraction = _in_context(text, chosen.found, chosen.boxed, chosen.is_clear)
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
    """As the 30 in "36, not 30", and the 0.33 in "1/3, or about 0.33"."""
    return hedging.restates(text, kept, last) or (
        last.start - kept.end < 30
        and not _SENTENCE_END.search(text, kept.end, last.start)
        and bool(re.search(r"(?:[,(] ?|and |but )not|rather than", text[kept.end : last.start]))
    )


def _read_prose(text: str, first: bool) -> Extraction | None:
    """With no marker to go by: a bare reply, or else the value that the text comes to."""
    cut = len(text) > MAX_ANSWER
    line = text.partition("\n")[0] if first else text
    short = not cut and "\n" not in line and len(line) <= _MAX_PHRASE
    if short and line.strip() and not is_wordy(line) and len(formulas(line)) < 2:
        return _in_context(text, Found(line.strip(), 0, len(line)), boxed=False)
    claim = _first_claim(text) if first else conclusion(text)
    if claim is None:
        return Extraction(line.strip()) if short and 0 < len(line.split()) <= 4 else None
    found = completed(claim.found, text)
    if hedging.retraction(text, found) is not None:
        return Extraction(found.text, (), "negated")
    lines = [line for line in text[-MAX_ANSWER:].splitlines() if line.strip()][-2:]
    if not first and len(lines) == 2 and all(map(parse_quantity, lines)):
        return Extraction(found.text, tuple(lines), from_prose=True)  # a column of guesses
    return replace(_in_context(text, found, False, claim.is_clear), from_prose=True)


def _first_claim(text: str) -> Claim | None:
    """That of the first sentence to have a formula."""
    runs = formulas(text[:MAX_ANSWER])
    # Number words count only for want of digits, and "one" is mostly a pronoun.
    spelled = [run for run in runs if run.text.lower() != "one"]
    if not (runs := [run for run in runs if re.search(r"[\d\\$]", run.text)] or spelled):
        return None
    stop = _SENTENCE_END.search(text, runs[0].end, MAX_ANSWER)
    if not stop and len(text) > MAX_ANSWER:
        return None  # the window may have cut a formula in two
    starts = [end.end() for end in _SENTENCE_END.finditer(text, 0, runs[0].start)]
    return claim_in(text, max(starts, default=0), stop.end() if stop else len(text))


def _in_context(text: str, found: Found, boxed: bool, is_clear: bool = True) -> Extraction:
    """`found`, in the light of the words around it."""
    if hedging.is_negated(text, found):
        return Extraction(found.text, (), "negated")
    if not boxed and hedging.is_vague(text, found):
        return Extraction(found.text, (), "hedged")
    if not boxed and hedging.is_operand(text, found):
        return Extraction(found.text, (), "unevaluated")
    earlier, later = hedging.alternatives(text, found, boxed)
    if not (is_clear or earlier or later):
        return Extraction(found.text, (), "unclear")
    return Extraction(found.text, (*earlier, found.text, *later))
