"""English number words."""

import re
from fractions import Fraction


def wordset(words: str) -> frozenset[str]:
    return frozenset(words.split())


def _counting(words: str, start: int, step: int = 1) -> dict[str, int]:
    return {word: start + step * index for index, word in enumerate(words.split())}


_SMALL = _counting(
    "zero one two three four five six seven eight nine ten eleven twelve thirteen fourteen "
    "fifteen sixteen seventeen eighteen nineteen",
    0,
)
_TENS = _counting("twenty thirty forty fifty sixty seventy eighty ninety", 20, 10)
_LARGE = {"trillion": 10**12, "billion": 10**9, "million": 10**6, "thousand": 1000, "hundred": 100}
_PARTS = _counting("half third fourth fifth sixth seventh eighth ninth tenth", 2)
_PARTS |= {"quarter": 4, "hundredth": 100, "thousandth": 1000}
_PARTS |= {f"{word}s": value for word, value in _PARTS.items()} | {"halves": 2}

SCALES = _LARGE | {"dozen": 12}
NUMBER_WORDS = frozenset(_SMALL | _TENS | SCALES)
DIGIT_WORDS = frozenset(word for word, value in _SMALL.items() if value < 10)
PART_WORDS = frozenset(_PARTS)


def parse_words(text: str) -> tuple[Fraction, str] | None:
    """The number that `text` starts with, spelled out, and the rest of the text."""
    words = re.sub(r"(?<=[a-z])-(?=[a-z])", " ", text.lower()).replace(",", " ").split()
    if words[:1] == ["a"] and len(words) > 1 and words[1] in SCALES | _PARTS:
        words[0] = "one"
    length = 0
    while length < len(words) and (
        words[length] in NUMBER_WORDS
        or (words[length] == "and" and length and words[length - 1] in _LARGE)
    ):
        length += 1
    whole, rest = _whole(words[:length]), words[length:]
    if whole is None:
        return None
    if rest and rest[0] in _PARTS:
        return Fraction(whole, _PARTS[rest[0]]), " ".join(rest[1:])
    if rest[:1] == ["point"]:
        digits = ""
        while len(rest) > 1 and _SMALL.get(rest[1], 10) < 10:
            digits += str(_SMALL[rest.pop(1)])
        return Fraction(f"{whole}.{digits}"), " ".join(rest[1:])
    return Fraction(whole), " ".join(rest)


def _whole(words: list[str]) -> int | None:
    """Strict about grammar, so that "three four" is not 7."""
    for name, scale in ({"dozen": 12} | _LARGE).items():
        if name in words:
            at = words.index(name)
            head, tail = words[:at], words[at + 1 :]
            if name in tail:
                return None
            tail = tail[1:] if tail[:1] == ["and"] else tail
            high, low = _whole(head), _whole(tail) if tail else 0
            return high * scale + low if high and low is not None and low < scale else None
    match words:
        case [word]:
            return _SMALL.get(word, _TENS.get(word))
        case [tens, ones] if tens in _TENS and 0 < _SMALL.get(ones, 0) < 10:
            return _TENS[tens] + _SMALL[ones]
    return None
