"""Hedge and negation detection, from the words around an answer."""

import re

from rl.rewards.prose import Found, completed, formulas
from rl.rewards.quantity import parse_quantity
from rl.rewards.sentence import builds_on
from rl.rewards.units import conflict

_REACH = 120  # characters on either side of an answer
_FACTORS = (12, 24, 60, 100, 1000, 3600)  # between units
_MARKUP = r"(?:[\s$*`{}(]|\\[()\[\],; ]|\\q?quad|\\text)*+"
_DOUBT = r"(?:or|maybe|perhaps|possibly|alternatively|otherwise|might|may|could)\b"
_NOT = r"(?:\bnot|n['\u2019]t|\bnever|\bcannot|\bneither|\bnor)"


def _pattern(pattern: str) -> re.Pattern[str]:
    return re.compile(pattern, re.IGNORECASE)


_DENIED_BEFORE = _pattern(
    rf"(?:{_NOT}(?: (?:be|equal|to|exactly|simply|just|get|think|believe|true|that|the|final"
    rf"|correct|(?:answer|it|that) is|answer|it|it's|possibly)\b)*"
    rf"|\\neq?|≠| !=|\b(?:wrong|incorrect) answer is"
    rf"|\b(?:anything but|other than|rather than|instead of)):?{_MARKUP}$"
)
# Part of every match of the pattern above, and much quicker to rule out.
_DENIAL_CUE = re.compile(r"n(?:o[tr]|['\u2019]t|ever|either|stead|ything)|\\ne|≠|!=|answer is|than")
_DENIED_AFTER = _pattern(
    rf"{_MARKUP}(?:, which )?(?:is|was|would be) ?(?:wrong|incorrect"
    r"|(?:not|n't) (?:the (?:\w+ )?answer|correct|right|it))\b"
)
_VAGUE_BEFORE = _pattern(
    r"\b(?:(?:less|more|greater|fewer|smaller|larger|bigger) than(?: or equal to)?"
    r"|at (?:least|most)"
    r"|(?:root|half|third|square|cube|reciprocal|opposite|multiple) of|twice|(?:power|sum) of"
    rf"|is (?:above|below|under|up to)){_MARKUP}$"
)
_VAGUE_AFTER = _pattern(rf"{_MARKUP}or (?:more|less|fewer|so|higher|lower|greater|something)\b")
_OPERATOR_AFTER = _pattern(r"(?: [a-z]+){0,2} (?:[-+*/x\u00d7÷]|plus|minus|times) \$?\d")
_OPERAND_BEFORE = _pattern(r"\d(?: [a-z]+){1,2} $")
# All that stands between two candidates: what the first counts, a word of doubt, and padding.
_OR = (
    r"(?:[\W_]|\\[a-z]+)*+(?:(?:(?!(?:or|is|are)\b)[a-z]+\b(?:[\W_]|\\[a-z]+)*+){0,3}?"
    r"(?:or|maybe|perhaps|possibly|alternatively|otherwise)"
    r"|(?:[a-z]+\W++){0,2}?(?:(?:but|though|although|it|the answer) )+(?:might|may|could)"
    r"|might|may|could)\b"
    r"(?:[\s,}]|\b(?:it|is|be|also|even|well|equally|else|maybe|perhaps|possibly|could|might|may"
    r"|just|as|rather|the answer)\b|'s)*+"
)
_OR_AFTER = _pattern(_OR)
_OR_BEFORE = _pattern(rf"{_OR}{_MARKUP}(?:\\?[a-z]+ ?= ?{_MARKUP})?")
# A value that a sentence goes on from, or rules out, is no candidate.
_GOES_ON = _pattern(
    r"(?: [a-z]+){0,2} (?:of|by|is|are|gives?|makes?|equals?|times|plus) [\d$]"
    r"|[^.\n\d]{0,30}\b(?:reject|extraneous|discard|impossible|invalid|not (?:possible|valid))"
)
_ROUNDED = _pattern(
    rf"(?:{_MARKUP},?{_MARKUP}(?:or|about|approximately|roughly|\\approx|≈))+{_MARKUP}"
)
_JOINED = _pattern(rf"{_MARKUP},?{_MARKUP}(?:and|to|through)\b{_MARKUP}")
_RETRACTION = _pattern(
    r"\b(?:that|this|which|it)(?: is| was|'s) (?:wrong|incorrect|not (?:right|correct))"
    r"|\bI (?:made a mistake|made an error|was wrong|mis[a-z]+ed)\b|\bscratch that|\bcorrection:"
    r"|\b(?:wait|no|actually|sorry|oops)[,.!:]+ (?:it (?:should be|is)|it's|I mean)"
)
_CORRECTION = _pattern(
    r"\b(?:wait|wrong|incorrect|mistake|error|sorry|oops|actually|instead|correct(?:ed|ion|ing)"
    r"|mis(?:sed|counted|read|calculated)|forgot|should be|re-?(?:check|comput|calculat)\w*"
    r"|not (?:right|correct)|scratch that|I meant?|no(?=[,.!]))\b"
)
_ANY_DOUBT = _pattern(rf"\b{_DOUBT}|\banother (?:possib|answer|option)")
_INEQUALITY = re.compile(r"[<>≤≥]|\\[lg]eq?\b")
_IRRATIONAL = re.compile(r"sqrt|√|pi|π")
_UNSOLVED = re.compile(r"\d[a-z]\b|\b[a-z] ?[-+^/]")
_DOUBT_CUE = re.compile(r"\b(?:or|maybe|perhaps|possibly|might|could)\b")
_LINK_CUE = re.compile(rf"{_DOUBT_CUE.pattern}|\b(?:and|to|through)\b")
_WORDS = re.compile(r"(?<![\\a-zA-Z])[a-zA-Z]{2,}")


def _before(text: str, found: Found) -> str:
    return text[max(0, found.start - _REACH) : found.start]


def _after(text: str, found: Found) -> str:
    return text[found.end : found.end + _REACH]


def is_negated(text: str, found: Found) -> bool:
    before = _before(text, found)
    denied = _DENIAL_CUE.search(before.lower()) and _DENIED_BEFORE.search(before)
    return bool(denied or _DENIED_AFTER.match(_after(text, found)))


def is_vague(text: str, found: Found) -> bool:
    """Whether the number is only a bound on the answer, or a part of it."""
    before, after = _before(text, found), _after(text, found)
    return bool(_VAGUE_BEFORE.search(before) or _VAGUE_AFTER.match(after))


def is_operand(text: str, found: Found) -> bool:
    """Whether the number is one term of a sum that words break up: "5 pens - 2 pens"."""
    subtracted = found.text.startswith(("- ", "minus ")) and "=" not in found.text
    return bool(
        _OPERATOR_AFTER.match(_after(text, found))
        or (subtracted and _OPERAND_BEFORE.search(_before(text, found)))
    )


def alternatives(text: str, found: Found, boxed: bool) -> tuple[list[str], list[str]]:
    """The unmarked candidates just before and just after `found`, as in "3 or 7"."""
    before, after = _before(text, found), _after(text, found)
    earlier, later = [], []
    if (_DOUBT_CUE if boxed else _LINK_CUE).search(before[-50:]):
        for run in formulas(before)[-1:]:
            gap = before[run.end :]
            # "2^4, or" before a box rephrases it; only a plain value competes.
            plain = parse_quantity(run.text.rpartition("=")[2])
            other = completed(run, before).text
            rival = plain and not _rephrased(other, found.text) and not _GOES_ON.match(gap)
            is_rival = not boxed or (rival and not _is_near(found.text, other))
            competes = is_rival and _OR_BEFORE.fullmatch(gap)
            is_joined = not boxed and _JOINED.fullmatch(gap) and not builds_on(other, found.text)
            if competes or is_joined:
                earlier.append(other)
    if link := _OR_AFTER.match(after) or (None if boxed else _JOINED.match(after)):
        rest = after[link.end() :]
        for run in formulas(rest)[:1]:
            other = completed(run, rest).text
            is_dismissed = _GOES_ON.match(rest, run.end) or _is_no_rival(found.text, other)
            if run.start < 4 and not (is_dismissed or (boxed and _is_near(found.text, other))):
                later.append(other)
    return [v for v in earlier if "boxed" not in v], [v for v in later if "boxed" not in v]


def _is_no_rival(answer: str, other: str) -> bool:
    """A restatement, a check that puts the answer back in, or a condition."""
    is_check = "=" in other and answer in re.findall(r"[\d.]+", other.rpartition("=")[0])
    is_condition = _INEQUALITY.search(other) and not _INEQUALITY.search(answer)
    # A radical or a multiple of pi, again as a decimal or in degrees.
    is_rounded = _IRRATIONAL.search(answer) and re.search(r"\.\d\d|°|deg|circ", other)
    return bool(is_check or is_condition or is_rounded) or _restates(answer, other)


def _is_near(boxed: str, other: str) -> bool:
    """Whether one is the other rounded, or converted by a usual factor."""
    one, two = (parse_quantity(each.rpartition("=")[2].strip("$ ")) for each in (boxed, other))
    if not (one and two and one.value and two.value):
        return False
    ratio = max(one.value / two.value, two.value / one.value)
    if one.unit.powers != two.unit.powers and ratio in _FACTORS:
        return True
    pairs = (one.value, two.value), (two.value, one.value)
    return any(round(exact, places) == short for exact, short in pairs for places in range(4))


def _rephrased(earlier: str, answer: str) -> bool:
    """As in "2x = 6, or x = 3" and "2 hours, or 120 minutes"."""
    return _restates(earlier, answer) or bool(_UNSOLVED.search(earlier.rpartition("=")[0]))


def _restates(value: str, again: str) -> bool:
    """Whether `again` is `value` in another unit, or rounded to two decimals or more."""
    one, other = (parse_quantity(each.rpartition("=")[2].strip("$ ")) for each in (value, again))
    if not one or not other or one.value == other.value:
        return False
    if one.unit.powers and other.unit.powers and conflict(one.unit, other.unit):
        return True
    decimals = re.search(r"\.(\d+)", again)
    places = (len(decimals[1]) if decimals else 0) + 2 * other.unit.percent
    rounded = other.value / 100 if other.unit.percent else other.value
    is_fraction = "/" in value or "frac" in value
    return is_fraction and places > 1 and round(one.value, places) == rounded


def restates(text: str, earlier: Found, later: Found) -> bool:
    """Whether the second of two marked answers only converts or rounds the first."""
    gap = text[earlier.end : later.start]
    return bool(_ROUNDED.fullmatch(gap)) and (
        _restates(earlier.text, later.text)
        or ("." in later.text and not re.search(r"\bor\W*$", gap))
    )


def retraction(text: str, found: Found) -> int | None:
    """Where the response takes `found` back, if it does so at once."""
    taken_back = _RETRACTION.search(_after(text, found))
    return found.end + taken_back.end() if taken_back and taken_back.start() < 30 else None


def corrects(gap: str) -> bool:
    """Whether the text between two answers gives up the first for the second."""
    return bool(_CORRECTION.search(gap)) and not _ANY_DOUBT.search(gap[-40:])


def doubts(gap: str) -> bool:
    """Whether the text between two answers sets them side by side as possibilities."""
    return len(gap) < _REACH and bool(_ANY_DOUBT.search(gap))


def is_adjacent(gap: str) -> bool:
    """Whether too little stands between two answers for the second to follow from new work."""
    return len(gap) < _REACH and len(_WORDS.findall(gap)) < 5
