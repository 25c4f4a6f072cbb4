"""Evaluate a sympy expression at a point, to many digits, refusing what is too large."""

from dataclasses import dataclass
from typing import Any

import mpmath
import sympy

mp = mpmath.mp.clone()
mp.dps = 300
EPSILON = mp.mpf(10) ** -240

_MAX_BITS = 400_000
_MAX_TERMS = 2000
_TAME_BITS = 130
_FUNCTIONS = {
    getattr(sympy, name): getattr(mp, name)
    for name in (
        *("sin", "cos", "tan", "cot", "sec", "csc", "sinh", "cosh", "tanh", "exp", "log"),
        *("asin", "acos", "atan", "acot", "asec", "acsc", "asinh", "acosh", "atanh"),
        *("factorial", "binomial"),
    )
} | {sympy.Abs: abs, sympy.floor: mp.floor, sympy.ceiling: mp.ceil, sympy.Pow: mp.power}
_CONSTANTS = {sympy.pi: +mp.pi, sympy.E: +mp.e, sympy.I: mp.j}
_GROWING = (sympy.exp, sympy.sinh, sympy.cosh, sympy.tanh, sympy.factorial)


class TooLarge(Exception):
    """A power tower or the like."""


@dataclass
class SamplePoint:
    """One point, and what was met on the way to the values there."""

    point: dict[sympy.Symbol, Any]
    tame: bool = True  # nothing so large or small that a difference could hide behind it
    real: bool = True  # no root or logarithm of a negative number

    def value(self, expr: sympy.Expr) -> Any:
        value = self._value(expr)
        if not mp.isfinite(value):
            raise ZeroDivisionError
        bits = abs(mp.mag(value)) if value else 0
        if bits > _MAX_BITS:
            raise TooLarge
        self.tame &= bits < _TAME_BITS
        return value

    def _value(self, expr: sympy.Expr) -> Any:
        if expr.is_Rational:
            return mp.mpf(expr.p) / expr.q
        if expr.is_Atom:
            return self.point[expr] if expr.is_Symbol else _CONSTANTS[expr]
        if isinstance(expr, sympy.Sum | sympy.Product):
            return self._series(expr)
        args = [self.value(arg) for arg in expr.args]
        if expr.is_Add:
            total = mp.fsum(args)
            return total if abs(total) > EPSILON * max(map(abs, args)) else mp.zero
        if expr.is_Mul:
            return mp.fprod(args)
        return self._apply(expr.func, [_snap(arg) for arg in args])

    def _apply(self, function: type, args: list[Any]) -> Any:
        size = abs(args[-1])
        if function is sympy.Pow and abs(args[0]) not in (0, 1):
            if size * abs(mp.mag(args[0])) > 4 * _MAX_BITS:
                raise TooLarge
        elif function in _GROWING and size > _MAX_BITS:
            raise TooLarge
        self.tame &= function is not sympy.tanh or size < 40
        value = _FUNCTIONS[function](*args)
        self.real &= not mp.im(value) or any(map(mp.im, args))
        # sin(pi) is 0, not the rounding error of pi.
        periodic = function in (sympy.sin, sympy.cos, sympy.tan, sympy.cot)
        return mp.zero if periodic and abs(value) < EPSILON * size else value

    def _series(self, expr: sympy.Expr) -> Any:
        *inner, (index, start, stop) = expr.limits
        low, high = self.value(start), self.value(stop)
        if inner or high - low > _MAX_TERMS:
            raise TooLarge
        terms, outside = [], self.point
        for step in range(int(low), int(high) + 1):
            self.point = outside | {index: mp.mpf(step)}
            terms.append(self.value(expr.function))
        self.point = outside
        return mp.fsum(terms) if isinstance(expr, sympy.Sum) else mp.fprod(terms)


def _snap(value: Any) -> Any:
    """Undo rounding next to an integer, where floors jump and roots branch."""
    nearest = mp.nint(value)
    return nearest if abs(value - nearest) <= EPSILON * abs(value) else value
