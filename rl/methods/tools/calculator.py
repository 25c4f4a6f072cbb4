"""Exact arithmetic, in rationals. The expression is parsed and never run."""

import ast
import operator
import re
from collections.abc import Callable
from fractions import Fraction

from rl.rewards.arithmetic import bit_length

LONGEST_EXPRESSION = 500  # also bounds its depth
MOST_BITS = 10_000
SPELLINGS = {r"[x\u00d7]": "*", "\u00f7": "/", "\u2212": "-", r"\^": "**", r"(?<=\d),(?=\d{3})": ""}


def _power(base: Fraction, exponent: Fraction) -> Fraction:
    if exponent.denominator != 1:
        raise ValueError("an exponent has to be whole")
    if abs(exponent) * (bit_length(base) - 1) > MOST_BITS:
        raise ValueError("the result is too large")
    return base**exponent.numerator


OPERATIONS: dict[type, Callable[..., Fraction]] = {
    ast.Add: operator.add,
    ast.Sub: operator.sub,
    ast.Mult: operator.mul,
    ast.Div: operator.truediv,
    ast.FloorDiv: operator.floordiv,
    ast.Mod: operator.mod,
    ast.Pow: _power,
    ast.USub: operator.neg,
    ast.UAdd: operator.pos,
}


def _value(node: ast.expr, source: str) -> Fraction:
    if isinstance(node, ast.Constant):  # from its digits, as the float 0.1 is not a tenth
        return Fraction(source[node.col_offset : node.end_col_offset])
    if isinstance(node, ast.UnaryOp):
        return OPERATIONS[type(node.op)](_value(node.operand, source))
    if not isinstance(node, ast.BinOp):
        raise SyntaxError
    operands = _value(node.left, source), _value(node.right, source)
    if bit_length(value := Fraction(OPERATIONS[type(node.op)](*operands))) > MOST_BITS:
        raise ValueError("the result is too large")
    return value


def calculator(expression: str) -> str:
    """The exact value of an expression with + - * / // % ^ and brackets."""
    source = " ".join(expression.split())
    for pattern, plain in SPELLINGS.items():
        source = re.sub(pattern, plain, source)
    try:
        if len(source) > LONGEST_EXPRESSION or not re.fullmatch(r"[-+*/%(). 0-9]+", source):
            raise SyntaxError
        return str(_value(ast.parse(source, mode="eval").body, source))
    except (SyntaxError, RecursionError):
        raise ValueError("write numbers, + - * / // % ^ and brackets") from None
    except ZeroDivisionError:
        raise ValueError("division by zero") from None
