"""Find answer markers: boxes, tags, `####`, "the answer is"."""

import re
from collections import deque
from dataclasses import dataclass
from itertools import islice

from rl.rewards.markup import MAX_ANSWER, closing_brace
from rl.rewards.prose import Found, completed, formulas, is_wordy, with_unit
from rl.rewards.quantity import parse_quantity
from rl.rewards.sentence import Role, claim_in

# Only so many are parsed, so that a response that loops costs no more than one that does not.
_MAX_MARKERS = 16

_BOX = re.compile(r"\\(?:boxed|fbox|framebox)(?![a-zA-Z])\s{0,4}(\{?)")
_EMPTY = re.compile(r"(?:[\s.?…_~]|\\(?:[,;: ]|[lc]?dots|q?quad|text\{\s*\}|phantom\{\w*\}))*+")
_PLACEHOLDER = r"(?:\\text\{)?[<\[]?(?:(?:your|the|final)[ _])*answer(?: here)?[>\]]?\}?"
# Talk of the command, such as an echo of "put your answer in \boxed{}".
_MENTION = re.compile(
    r"\b(?:in|inside|within|into|with|using|use|the|a|format:?) (?:[$`]|\\\()?"
    rf"\\\\?boxed(?:\{{{_EMPTY.pattern}\}}|(?! ?[{{\w\\-]))(?:[$`]|\\\))?"
    r"|[$`]?\\boxed(?:\{\})?[$`]?(?= (?:notation|format|command|macro|environment|tag|as\b))"
    rf"|[$`]?\\boxed(?:[$`]|\{{{_PLACEHOLDER}\}}[$`]?|(?= [a-z]{{2}}|[.,;:)]))",
    re.IGNORECASE,
)
_UNFILLED = re.compile(r"\\boxed(?!\{(?:[-(\d]|\\[df]))")  # part of each, and far quicker to seek
_BRACELESS = re.compile(r"[^\s$]{1,80}")
_LEAD = re.compile(
    r"(?P<terse>####(?!#)|^A:)|答案(?:是|为)?[:\uff1a]?"
    r"|\banswer(?: to (?:the|this|your) (?:question|problem))?\*{0,2}"
    r"(?: (?:is|was|would be|will be|must be|should be|equals)\b(?: ?:)?| ?[:=]|(?P<title> *$))",
    re.IGNORECASE | re.MULTILINE,
)
# The answer is being checked or supposed, and not given.
_NO_LEAD = re.compile(
    r"\b(?:(?:check|verify|confirm|test)(?:ing)?|of|if|whether|suppose) (?:the|this|our|my|that) $",
    re.IGNORECASE,
)
_APPRAISAL = re.compile(
    r"(?:in)?correct|verified|confirmed|consistent|reasonable|straightforward|as follows|below"
)
_BLANK = re.compile(r"(?:\s|\*\*){0,40}")
_CLAUSE = re.compile(r"\\\[.*?\\\]|\$\$.*?\$\$|[^\n]*?(?=\.\*{0,2}(?:\s|$)|\n|$)", re.DOTALL)
_ADVERBS = re.compile(
    r"(?:(?:therefore|thus|then|simply|just|exactly|indeed|clearly|actually|about|approximately"
    r"|equal to|still|also)\b,? ?)*"
)
_NEW_CLAUSE = re.compile(r"[;:(—]|,(?! which)|\b(?:and|but|or|as|so|that|with)\b")
_HEADING = re.compile(r"\d+[.):] +\W*[a-zA-Z]")


@dataclass(frozen=True)
class Marker:
    found: Found  # with no text if the marker was cut off
    opening: int  # where its lead-in starts
    boxed: bool = False
    weak: bool = False  # "the answer is ..." with no formula at once after it
    is_clear: bool = True  # its sentence has no other value with as good a claim


def without_mentions(text: str) -> str:
    return _MENTION.sub("box", text) if _UNFILLED.search(text) else text


def find_markers(text: str, first: bool) -> list[Marker]:
    """The marked answers in order, from the start of `text` if `first`, else from its end."""
    boxes = _boxes(text, first)
    markers = boxes.copy()
    for lead in _nearest(_LEAD, text, first, _first_lead(text)):
        inside = any(box.opening <= lead.start() < box.found.end for box in boxes)
        if not inside and (marker := _stated(text, lead)):
            markers.append(marker)
    # "The answer is correct" does not overrule a box.
    strong = [marker for marker in markers if not marker.weak]
    markers = sorted(strong or markers, key=lambda marker: marker.found.start)
    # An empty box withdraws what came before it, and is itself replaced by what comes after.
    filled = [marker for marker in markers if marker.found.text or not _is_shut(text, marker)]
    is_withdrawn = markers and markers[-1] not in filled and not (first and filled)
    return [*filled, markers[-1]] if is_withdrawn else filled


def _is_shut(text: str, marker: Marker) -> bool:
    return marker.boxed and text[marker.found.end - 1] == "}"


def _first_lead(text: str) -> int:
    """Where the search for a lead-in may start. The pattern is many times slower than `find`."""
    lower = text.lower()
    if len(lower) != len(text):
        return 0
    places = [lower.find(cue) for cue in ("answer", "####", "a:", "答案")]
    return min((place for place in places if place >= 0), default=len(text))


def _nearest(
    pattern: re.Pattern[str], text: str, first: bool, start: int = 0
) -> list[re.Match[str]]:
    matches = pattern.finditer(text, start)
    return list(islice(matches, _MAX_MARKERS) if first else deque(matches, _MAX_MARKERS))


def _boxes(text: str, first: bool) -> list[Marker]:
    markers: list[Marker] = []
    for box in _nearest(_BOX, text, first):
        if markers and box.start() < markers[-1].found.end:
            continue  # nested
        if not box[1]:
            token = _BRACELESS.match(text, box.end())
            body, end = (token[0].rstrip(".,"), token.end()) if token else ("", box.end())
        elif (close := closing_brace(text, box.end())) is None:
            body, end = "", box.end()
        else:
            body, end = text[box.end() : close].strip(), close + 1
            body = "" if _EMPTY.fullmatch(body) else body
        found = with_unit(Found(body, box.start(), end), text)
        markers.append(Marker(found, box.start(), boxed=True))
    return markers


def _stated(text: str, lead: re.Match[str]) -> Marker | None:
    """The answer in the clause that follows a lead-in."""
    before = text[max(0, lead.start() - 20) : lead.start()]
    is_title = lead["title"] is not None
    if _NO_LEAD.search(before) or (
        is_title and not re.search(r"(?im)^[#* ]*(?:final )?\Z", before)
    ):
        return None
    window = text[lead.end() : lead.end() + MAX_ANSWER]
    blank = _BLANK.match(window)
    assert blank  # matches the empty string, as do the next two
    adverbs = _ADVERBS.match(window, blank.end())
    assert adverbs
    sentence = _CLAUSE.match(window, adverbs.end())
    assert sentence
    clause, offset = sentence[0], lead.end() + sentence.start()
    if window.startswith("..", sentence.end() - 1):
        clause += "."
    if not clause.strip("*: ") or _BOX.search(clause) or _APPRAISAL.match(clause):
        return None
    whole = Found(clause.strip(), offset, offset + len(clause))
    if sentence.end() == MAX_ANSWER:
        return Marker(Found("", whole.start, whole.end), lead.start())
    if lead["terse"] and _HEADING.match(window, sentence.start()):
        return None
    if parse_quantity(clause) or (not is_wordy(clause) and " or " not in clause):
        has_value = bool(formulas(clause))
        return Marker(whole, lead.start(), weak=not has_value and len(whole.text) > 3)
    if is_title:  # a heading over more working
        return None
    runs = formulas(clause)
    at_once = bool(runs) and not clause[: runs[0].start].strip("*( ")
    if lead["terse"]:  # also a Markdown heading, or the start of a worked answer
        more = bool(text[whole.end : whole.end + 80].strip(". \n"))
        if more or (runs and not at_once):
            return None
    if not runs:
        return Marker(whole, lead.start(), weak=True)
    run = Found(runs[0].text, offset + runs[0].start, offset + runs[0].end)
    claim = claim_in(text, offset, whole.end)
    assert claim  # there are runs
    # In "Answer: 7 x 8 is 56", the first formula is only the subject.
    is_subject = claim.role == Role.RESULT and not _NEW_CLAUSE.search(
        text, run.end, claim.found.start
    )
    if at_once and not is_subject:
        return Marker(completed(run, text), lead.start())
    return Marker(completed(claim.found, text), lead.start(), False, not at_once, claim.is_clear)
