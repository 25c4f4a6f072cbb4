"""The text tier: the same spelling but for markup, a choice such as (C), or a few words."""

import re

from rl.rewards.markup import clean
from rl.rewards.quantity import parse_quantity
from rl.rewards.verdict import Reason, Rules

_JOINER = re.compile(r",? \b(?:and|or)\b ")
_IDLE_SPACE = re.compile(r"(?<!\d) | (?!\d)")  # "1 2" is not "12"
_LONE_SCRIPT = re.compile(r"([_^])\{(\w)\}(?!\d)")
_WORDS = re.compile(r"[a-zA-Z]{3,}(?: [a-zA-Z]+)*")
_GOLD_CHOICE = re.compile(r"\( ?([A-J]) ?\)|([A-E])")
_CHOICE = re.compile(
    r"(?i:(?:option|choice|answer):? )?(?:\( ?([A-Ja-j]) ?\)|([A-J])(?:[.):]|$))(?: (.*))?"
)
_ANOTHER = re.compile(r"\b(?:or|and|not|maybe)\b|\([A-J]\)|(?<![°\w])[A-J](?:[.):,]|$)|^[-+*/^=]")
_PHRASE = re.compile(r"[^\W\d_]++(?:[-'\u2019. ]++[^\W_]++)*+")
_WORD = re.compile(r"[^\W\d_]{3,}|^no$")
_FORMULA = re.compile(r"\b(?:abc|abcd|sin|cos|tan|log|exp|inf|infinity|alpha|beta|theta|omega)\b")
_ARTICLE = re.compile(r"^(?:the|an?) (?=\w{3})")


def compare_literally(answer: str, gold: str, rules: Rules) -> Reason | None:
    """Only ever accepts: two spellings that differ may still mean the same."""
    if parse_quantity(gold) and not parse_quantity(answer):
        return None  # the list "3, 700" is not the number "3,700"
    spelling = normalise(gold)
    return "match" if spelling and normalise(answer) == spelling else None


def normalise(text: str) -> str:
    text = clean(text)
    if _WORDS.fullmatch(text):  # in a formula, case matters
        text = text.lower()
    # Between plain values both words make a list; between conditions they differ.
    if not re.search(r"[<>]|\\[lgn]e|\\in", text):
        text = _JOINER.sub(",", text)
    return _LONE_SCRIPT.sub(r"\1\2", _IDLE_SPACE.sub("", text))


def compare_text(answer: str, gold: str, rules: Rules) -> Reason | None:
    if wanted := _GOLD_CHOICE.fullmatch(clean(gold)):
        given = _CHOICE.fullmatch(clean(answer))
        if not given or (given[1] and given[1].islower() and not wanted[1]):
            return None
        if _ANOTHER.search(given[3] or ""):
            return "hedged"
        return "match" if (given[1] or given[2]).upper() == wanted[0].strip("( )") else "mismatch"
    return "match" if (words := phrase(gold)) and words == phrase(answer) else None


def phrase(text: str) -> str | None:
    """`text` in one spelling if it is words. Those are never products: "east" is not "seat"."""
    text = clean(text).casefold().removesuffix("!")
    if not _PHRASE.fullmatch(text) or _FORMULA.search(text):
        return None
    if not any(re.search(r"[aeiou]|[^a-z]", word) for word in _WORD.findall(text)):
        return None
    return _ARTICLE.sub("", " ".join(re.findall(r"[^\W_]+", text)))
