"""Read one number, in any usual spelling, as an exact fraction and a unit."""

import re
from dataclasses import dataclass
from fractions import Fraction
from functools import lru_cache
from typing import Literal

from rl.rewards.markup import MAX_ANSWER, clean
from rl.rewards.units import MONEY, Unit, parse_unit
from rl.rewards.words import DIGIT_WORDS, SCALES, parse_words

# A "division" is a fraction that was left unevaluated, such as 84/7 or 7.5/3.
NumberForm = Literal["plain", "division", "clock"]

_GROUPED = r"[1-9]\d{0,2}(?:(?:,\d{3})++|(?: \d{3}){2,}+|(?:,\d\d)++,\d{3})(?!\d)"
_DECIMAL = rf"(?:(?:{_GROUPED}|\d++)(?:\.\d*+)?|\.\d++)"
_SIGN = re.compile(rf"(-|\+(?! )|negative |minus )? ?([{MONEY}])? ?(-)?", re.IGNORECASE)
_CLOCK = re.compile(r"([01]?\d|2[0-4]):([0-5]\d)(?::([0-5]\d))?(?!\d)", re.ASCII)
_MIXED = re.compile(r"(\d++)(?: ?\\frac ?\{(\d++)\} ?\{(\d++)\}|(?: and)? (\d++)/(\d++))", re.ASCII)
_FRACTION = re.compile(
    rf"\\frac ?\{{ ?(-? ?{_DECIMAL}) ?\}} ?\{{ ?(-? ?{_DECIMAL}) ?\}}"
    rf"|({_DECIMAL}) ?/ ?(-?{_DECIMAL})",
    re.ASCII,
)
_REPEATING = re.compile(r"(\d*+)\.(\d*+)\\(?:overline|bar) ?\{(\d++)\}", re.ASCII)
# Four digits of exponent at most: 10 ** 9999 is cheap, and 10 ** 999999999 is not.
_SCIENTIFIC = re.compile(
    rf"({_DECIMAL})(?:[eE]([-+]?\d{{1,4}})| ?(?:\\times|\\cdot|[x*]) ?10 ?(?:\^|\*\*) ?"
    r"(?:\{ ?([-+]?\d{1,4}) ?\}|\(([-+]?\d{1,4})\)|([-+]?\d{1,4})))?",
    re.ASCII,
)
AND_A_HALF = re.compile(r" and (?:a|one)[ -]half\b")
_ORDINAL = re.compile(r"^(?:st|nd|rd|th|\^ ?\{? ?(?:st|nd|rd|th) ?\}?)(?![a-z])")


@dataclass(frozen=True)
class Quantity:
    value: Fraction  # of a clock time, in seconds
    unit: Unit
    form: NumberForm
    glued: bool = False  # as in "5m", where the unit may well be a variable


@lru_cache(maxsize=4096)
def parse_quantity(text: str) -> Quantity | None:
    """The number that is all of `text`, but for its unit."""
    if len(text) > MAX_ANSWER:
        return None
    text = clean(text)
    if text[:1] + text[-1:] == "()" and not re.search("[,()]", text[1:-1]):
        text = text[1:-1].strip()
    prefix = _SIGN.match(text)
    assert prefix  # every part is optional
    sign, money, inner_sign = prefix.groups()
    number = _number(text[prefix.end() :].lstrip())
    if number is None or (sign and inner_sign):
        return None
    value, form, rest = number
    if half := AND_A_HALF.match(rest):
        value, rest = value + Fraction(1, 2), rest[half.end() :]
    scale, _, after = rest.strip().partition(" ")
    if scale.lower() in SCALES:
        value, rest = value * SCALES[scale.lower()], f" {after}"
    elif value == 1 and scale.lower() in DIGIT_WORDS and not after:
        rest = f" {scale}s"  # "1 zero" is a count, as "2 zeros" is.
    rest = _ORDINAL.sub("", rest)
    unit = parse_unit(f"{money or ''} {rest}") if money or rest else Unit()
    if unit is None or (unit.nouns and rest[0].isalpha()):
        return None
    glued = bool(re.match("[a-zA-Z](?![a-zA-Z.])", rest))
    glued |= text.startswith(r"\frac") and rest in (" m", " s", " g")
    return Quantity(-value if (sign or inner_sign or "+") != "+" else value, unit, form, glued)


def _number(text: str) -> tuple[Fraction, NumberForm, str] | None:
    """The unsigned number that `text` starts with, its form, and the rest of the text."""
    if found := _CLOCK.match(text):
        hours, minutes, seconds = (int(part or 0) for part in found.groups())
        return Fraction(3600 * hours + 60 * minutes + seconds), "clock", text[found.end() :]
    if found := _MIXED.match(text):
        whole, above, below = (int(part) for part in found.groups() if part)
        if above >= below:
            return None
        return whole + Fraction(above, below), "plain", text[found.end() :]
    if found := _FRACTION.match(text):
        top, bottom = (_decimal(part) for part in found.groups() if part)
        if not bottom:
            return None
        value = top / bottom
        worked = top.denominator == bottom.denominator == 1 and value.denominator > 1
        return value, "plain" if worked else "division", text[found.end() :]
    if found := _REPEATING.match(text):
        cycle = Fraction(int(found[3]), (10 ** len(found[3]) - 1) * 10 ** len(found[2]))
        return Fraction(f"0{found[1]}.{found[2]}") + cycle, "plain", text[found.end() :]
    if found := _SCIENTIFIC.match(text):
        exponent = next((int(part) for part in found.groups()[1:] if part), 0)
        return _decimal(found[1]) * Fraction(10) ** exponent, "plain", text[found.end() :]
    spelled = parse_words(text)
    return (spelled[0], "plain", f" {spelled[1]}") if spelled else None


def _decimal(text: str) -> Fraction:
    return Fraction(text.replace(",", "").replace(" ", ""))
