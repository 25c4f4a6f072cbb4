"""Exact arithmetic on rationals, for tasks that accept `2^{10}` for 1024. Runs no code."""

import math
import re
from collections import deque
from fractions import Fraction

_MAX_TOKENS = 100  # also bounds the depth of recursion
_MAX_BITS = 20_000
_MAX_FACTORIAL = 1000
_TOKEN = re.compile(r"[0-9]+(?:\.[0-9]+)?|\\[a-z]+|\*\*|\S")
_SYNONYMS = {r"\times": "*", r"\cdot": "*", r"\div": "/", "**": "^"}
_BRACKETS = {"(": ")", "{": "}"}


def evaluate(text: str) -> Fraction | None:
    """The value of a cleaned expression, or None if it is malformed, irrational or too large."""
    tokens = deque(_SYNONYMS.get(token, token) for token in _TOKEN.findall(text))
    if len(tokens) > _MAX_TOKENS:
        return None
    tokens.append("")
    try:
        value = _sum(tokens)
    except (ValueError, ZeroDivisionError):
        return None
    return None if tokens[0] else value


def _sum(tokens: deque[str]) -> Fraction:
    value = _product(tokens)
    while tokens[0] in ("+", "-"):
        value = _small(value + _product(tokens))  # `_power` takes the sign
    return value


def _product(tokens: deque[str]) -> Fraction:
    value = _power(tokens)
    while tokens[0] in ("*", "/"):
        times = tokens.popleft() == "*"
        value = _small(value * _power(tokens) if times else value / _power(tokens))
    return value


def _power(tokens: deque[str]) -> Fraction:
    if tokens[0] in ("+", "-"):
        return _power(tokens) if tokens.popleft() == "+" else -_power(tokens)
    value = _atom(tokens)
    if tokens[0] == "!":
        tokens.popleft()
        value = Fraction(math.factorial(_integer(value, _MAX_FACTORIAL)))
    if tokens[0] == "^":
        tokens.popleft()
        value **= _integer(_power(tokens), _MAX_BITS // bit_length(value))
    return value


def _atom(tokens: deque[str]) -> Fraction:
    token = tokens.popleft()
    if token in _BRACKETS:
        value = _sum(tokens)
        if tokens.popleft() != _BRACKETS[token]:
            raise ValueError("unbalanced")
        return value
    if token == r"\frac":
        return _small(_atom(tokens) / _atom(tokens))
    if token == r"\binom":
        total = _integer(_atom(tokens), _MAX_FACTORIAL)
        return Fraction(math.comb(total, _integer(_atom(tokens), _MAX_FACTORIAL)))
    return Fraction(token)


def bit_length(value: Fraction) -> int:
    return max(value.numerator.bit_length(), value.denominator.bit_length())


def _small(value: Fraction) -> Fraction:
    if bit_length(value) > _MAX_BITS:
        raise ValueError("too large")
    return value


def _integer(value: Fraction, limit: int) -> int:
    if value.denominator != 1 or abs(value) > limit:
        raise ValueError("not a small integer")
    return value.numerator
