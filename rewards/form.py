"""The optional rule for problems that ask for a form: lowest terms, expanded, factored.

The verifier never sees the problem, so the gold shows which form is wanted.
"""

import math
import re

from rl.rewards.markup import clean

_FRACTION = re.compile(
    r"\\frac ?\{ ?-?([\d.]+) ?[a-z\\ ]*\} ?\{ ?-?([\d.]+) ?[a-z\\ ]*\}"
    r"|(?<![\d.^])([\d.]++) ?/ ?-?([\d.]++)(?! ?\^)"
)
_RADICAND = re.compile(r"(?:sqrt|√) ?[{(]? ?(\d{1,12})(?![\d.]| ?[-+a-z^])")
_PRODUCT_OF_NUMBERS = re.compile(r"(?<![\d^])\d+ ?(?:\*|\\cdot|\\times) ?\d++(?! ?\^)")
_SIGN = r"(?<=[\w)}]) ?[-+]"  # between two terms
_BRACKETED_SUM = re.compile(rf"(?<![a-z^]{{2}})(?<!\^)\([^()]*?{_SIGN}[^()]*\)")
_GROUP = re.compile(r"\([^()]*\)|\{[^{}]*\}")


def has_form_of(answer: str, gold: str) -> bool:
    """Whether `answer`, whose value is the gold's, is also worked out as far and the same way."""
    given, wanted = _value(answer), _value(gold)
    flaws = _is_reducible, _has_square_in_root, _PRODUCT_OF_NUMBERS.search
    if any(flaw(given) and not flaw(wanted) for flaw in flaws):
        return False
    if _FRACTION.search(wanted) and not re.search(r"\\frac|/", given):
        return False
    factors = len(_BRACKETED_SUM.findall(wanted))
    if factors and _terms(wanted) == 1:
        return _terms(given) == 1 and (_factors(given) >= _factors(wanted))
    is_expanded = factors or not _BRACKETED_SUM.search(given) or _is_one_fraction(given)
    return bool(is_expanded) and _signs(given) <= _signs(wanted)


def _value(text: str) -> str:
    """Without a name or the working before it, and without brackets around the whole."""
    text = clean(text).replace("**", "^")
    if not re.search(r",|\b(?:and|or)\b", text):
        text = text.rpartition("=")[2].strip()
    return text[1:-1] if re.fullmatch(r"\([^()]*\)", text) else text


def _is_reducible(text: str) -> bool:
    for fraction in _FRACTION.finditer(re.sub(r"(?<=\d),(?=\d{3})", "", text)):
        above, below = (part.rstrip(".") for part in fraction.groups() if part)
        if not (above + below).isdecimal() or math.gcd(int(above or 0), int(below or 0)) > 1:
            return True
    return False


def _has_square_in_root(text: str) -> bool:
    radicands = [int(each) for each in _RADICAND.findall(text)]
    return any(n % k**2 == 0 for n in radicands for k in range(2, min(math.isqrt(n), 1000) + 1))


def _is_one_fraction(text: str) -> bool:
    """Plain text needs the brackets in (x+1)/2, which LaTeX's \\frac does not."""
    return bool(re.fullmatch(r"(?:\([^()]*\)|[^()/]*) ?/ ?(?:\([^()]*\)|[^()/]*)", text))


def _signs(text: str) -> int:
    return len(re.findall(_SIGN, text))


def _terms(text: str) -> int:
    while (shorter := _GROUP.sub("g", text)) != text:
        text = shorter
    return _signs(text) + 1


def _factors(text: str) -> int:
    """Bracketed sums, each as often as its exponent says."""
    powers = (
        re.match(r" ?\^ ?\{?(\d)", text[each.end() :]) for each in _BRACKETED_SUM.finditer(text)
    )
    return sum(int(power[1]) if power else 1 for power in powers)
