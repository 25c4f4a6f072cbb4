"""Whether two expressions are equal. Runs in the worker."""

import random
from collections.abc import Iterator
from itertools import product
from typing import Any

import sympy

from rl.rewards.latex import parse
from rl.rewards.pointwise import EPSILON, SamplePoint, TooLarge, mp

_DISCRETE = (sympy.floor, sympy.ceiling, sympy.factorial, sympy.binomial, sympy.Sum, sympy.Product)
_MIN_POINTS = 3


def equal(answer: str, gold: str, tolerance: float) -> bool:
    """Numbers reject first, as they are cheap. The tolerance applies to constants alone."""
    given, wanted = parse(answer), parse(gold)
    constant = not (given.free_symbols or wanted.free_symbols)
    agreed = 0
    try:
        for at, one, other in _samples(given, wanted):
            if constant and tolerance:
                return bool(abs(one - other) <= tolerance * abs(other))
            if not _close(one, other):
                return False
            agreed += at.tame
    except KeyError:  # infinity, or a name that has no value
        return bool(given.doit(deep=True) == wanted.doit(deep=True)) and _defined(wanted)
    return agreed >= (1 if constant else _MIN_POINTS) or _is_zero((given - wanted).doit())


def proportional(answer: list[str], gold: list[str], positive: bool) -> bool:
    """Whether left minus right differs by a constant factor between two pairs of sides."""
    given, wanted = (_difference(*sides) for sides in (answer, gold))
    samples = [(a, b) for at, a, b in _samples(given, wanted) if at.tame and (a or b)]
    if len(samples) < _MIN_POINTS or not all(a and b for a, b in samples):
        return False
    if all(_close(b, samples[0][1]) for _, b in samples):
        return False  # says nothing about its variables
    first, *others = (a / b for a, b in samples)
    return all(_close(first, ratio) for ratio in others) and (not positive or mp.re(first) > 0)


def _difference(left: str, right: str) -> sympy.Expr:
    return sympy.Add(parse(left), sympy.Mul(-1, parse(right), evaluate=False), evaluate=False)


def _close(one: Any, other: Any) -> bool:
    return bool(abs(one - other) <= EPSILON * abs(other))


def _defined(expr: sympy.Expr) -> bool:
    return not expr.doit().has(sympy.nan, sympy.zoo)


def _is_zero(difference: sympy.Expr) -> bool:
    return bool(sympy.expand(difference) == 0 or sympy.simplify(difference) == 0)


def _samples(given: sympy.Expr, wanted: sympy.Expr) -> Iterator[tuple[SamplePoint, Any, Any]]:
    """Both values, at each point where both are defined."""
    for index, point in enumerate(_points(given, wanted)):
        at = SamplePoint(point)
        try:
            one, other = at.value(given), at.value(wanted)
        except (ZeroDivisionError, ValueError):  # a pole
            continue
        except TooLarge:
            if not index:  # the first point is the smallest
                raise
            continue
        # Off the real domain, identities such as sqrt(ab) = sqrt(a) sqrt(b) fail.
        if at.real or all(0 < value < 1 for value in point.values()):
            yield at, one, other


def _points(*pair: sympy.Expr) -> Iterator[dict[sympy.Symbol, Any]]:
    symbols = sorted(pair[0].free_symbols | pair[1].free_symbols, key=str)
    if not symbols:
        yield {}
        return
    counters = _counters(pair)
    rng = random.Random(0)  # the same verdict on every rank
    # A function in pieces can differ from another on any one of them.
    pieces = counters or any(expr.has(sympy.Abs, *_DISCRETE) for expr in pair)
    scales = (1, 4, 30, 1e-6, 200, 5000, 1e9, 1e18) if pieces else (1, 4, 100)
    for round_, (scale, negative) in enumerate(product(scales, (0, 0, 0.5, 0.5, 1))):
        point = {}
        for place, symbol in enumerate(symbols):
            value = rng.uniform(0.3, 1) * scale
            if symbol in counters:
                in_turn = scale <= 200 and place == round_ % len(symbols)
                value = round_ + 1 if in_turn else rng.randint(1, int(scale) + 9)
            elif not symbol.is_positive and rng.random() < negative:
                value = -value
            point[symbol] = mp.mpf(value)
        yield point


def _counters(pair: tuple[sympy.Expr, ...]) -> set[sympy.Symbol]:
    """The variables that stand for positive integers, as in floor(n/2) and (-1)^k."""
    uses = [use for expr in pair for use in expr.atoms(*_DISCRETE)]
    powers = [power for expr in pair for power in expr.atoms(sympy.Pow)]
    uses += [power.exp for power in powers if power.base.is_Rational and power.base < 0]
    return {s for use in uses for s in use.free_symbols if s.name[0] not in "txyz"}
