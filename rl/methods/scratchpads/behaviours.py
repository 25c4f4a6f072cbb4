"""Reasoning behaviours in free text: checks, backtracks and switches by their phrases.

The counts are approximate. The checks include the keywords of Liu et al., arXiv:2503.20783.
"""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import pairwise

# A word to look for, then what must come just before it and just after it. On long texts, looking
# for plain words is many times faster than one pattern of all the phrases.
PhraseRule = tuple[str, re.Pattern[str], re.Pattern[str]]
LONGEST_LEAD = 24


def _rule(before: str, word: str, after: str = "") -> PhraseRule:
    return word, re.compile(rf"(?:{before})\Z"), re.compile(after)


_LET = r"\b(?:let me|let's|let us|to|i should|i'll|we can) (?:just |now |quickly )?"
_NEW_WORD = r"(?<!\w)"
_RE = r"\bre-?"
_SENTENCE = r"(?:\A|\n|[.!?,:] |\b(?:but|oh|no|hmm) ) *"
_CHECKS = (
    _rule(rf"{_LET}|{_RE}|double[- ]?|sanity[- ]", "check"),
    _rule(_NEW_WORD, "check", ":| again"),
    _rule(_LET, "verif"),
    _rule(_NEW_WORD, "verif", "ication:|y again"),
    *(_rule(_LET, word) for word in ("confirm", "make sure")),
    *(_rule(_RE, word) for word in ("think", "assess", "evaluat", "examin", "consider", "analy")),
    *(_rule("", phrase) for phrase in ("recalculat", "think again", "go over the steps")),
)
_BACKTRACKS = (
    *(_rule(_SENTENCE, word, r"[,.:!\u2014\n]|\Z| no\b| a ") for word in ("wait", "hold on")),
    _rule(r"\b(?:(?:i|we) (?:have |must have )?made a|my) ", "mistake"),
    _rule(r"\b(?:i|we) (?:have |must have )?", "made an error"),
    *(
        _rule(r"\b(?:that|this)(?:'s| is| was) ", word)
        for word in ("wrong", "not right", "incorrect")
    ),
    *(_rule(_NEW_WORD, phrase) for phrase in ("oops", "scratch that", "actually, no,")),
    _rule(r"\blet(?: me|'s) ", "go back"),
)
_SWITCHES = (
    _rule("", "alternative", "ly| (?:way|approach|method)"),
    _rule(_NEW_WORD, "another ", "way|approach|method|strategy"),
    _rule(_NEW_WORD, "a different ", "way|approach|method|strategy"),
    _rule(_NEW_WORD, "try ", "again|another|something else"),
    _rule(_NEW_WORD, "start ", "over|again|afresh"),
)
_SENTENCE_END = re.compile(r"[\n.?!]")
_STATED = re.compile(r"(?:answer is:?|\\boxed\{) ?\$?(-?[0-9](?:[0-9,./]{0,30}[0-9])?)")


@dataclass(frozen=True)
class Moves:
    checks: int
    backtracks: int
    switches: int


def _plain(text: str) -> str:
    return text.lower().replace("\u2019", "'")


def _count(text: str, rules: Sequence[PhraseRule]) -> int:
    """Phrases in one sentence count once."""
    places = []
    for word, before, after in rules:
        at = -1
        while (at := text.find(word, at + 1)) >= 0:
            if after.match(text, at + len(word)) and before.search(text, at - LONGEST_LEAD, at):
                places.append(at)
    places.sort()
    gaps = pairwise(places)
    return bool(places) + sum(bool(_SENTENCE_END.search(text, *gap)) for gap in gaps)


def count_phrases(text: str) -> Moves:
    text = _plain(text)
    return Moves(*(_count(text, rules) for rules in (_CHECKS, _BACKTRACKS, _SWITCHES)))


def doubted_answer(text: str) -> str | None:
    """The first number stated as the answer, if a backtrack comes after it."""
    text = _plain(text)
    stated = _STATED.search(text)
    return stated[1] if stated and _count(text[stated.start() :], _BACKTRACKS) else None
