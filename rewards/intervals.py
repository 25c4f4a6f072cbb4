"""Read intervals, their unions and solved inequalities as one thing: a set of real numbers."""

import math
import re
from dataclasses import dataclass, replace
from fractions import Fraction

from rl.rewards.arithmetic import evaluate
from rl.rewards.structure import Compound, Node, Relation

FLIPPED = {"<": ">", ">": "<", r"\le": r"\ge", r"\ge": r"\le", "=": "=", r"\ne": r"\ne"}
_VARIABLE = re.compile(r"(?:[a-df-zA-Z]|\\(?!pi|infty)[a-z]+)(?:_\{?\w\}?)?")
_INFINITY = re.compile(r"([-+]?) ?(?:\\infty|inf|infinity|oo)")
_LOW, _HIGH = r"-\infty", r"\infty"


@dataclass(frozen=True)
class Interval:
    low: str
    high: str
    brackets: str
    variable: str | None = None


def intervals(node: Node) -> list[Interval] | None:
    """None if `node` cannot be read as a set of real numbers."""
    if isinstance(node, Relation):
        return _solved(node)
    if isinstance(node, str):
        return None
    values = [item for item in node.items if isinstance(item, str)]
    if node.kind in ("()", "[]", "(]", "[)") and len(values) == len(node.items) == 2:
        return [Interval(values[0], values[1], node.kind)]
    if node.kind == "set" and len(values) == len(node.items):
        return [Interval(value, value, "[]") for value in values]
    parts = [part for item in node.items if (part := intervals(item))]
    if len(parts) != len(node.items) or len({s.variable for p in parts for s in p} - {None}) > 1:
        return None
    # Bare pairs in a list are points, not intervals.
    if node.kind == "union" or (node.kind == "list" and not all(map(_is_pair, node.items))):
        return [interval for part in parts for interval in part]
    if node.kind == "minus" and len(parts) == 2 and all(s.low == s.high for s in parts[1]):
        return _without(parts[0], [interval.low for interval in parts[1]])
    if node.kind == "both" and [len(part) for part in parts] == [1, 1]:
        for (below,), (above,) in (parts, parts[::-1]):
            if below.high == _HIGH and above.low == _LOW:
                brackets = below.brackets[0] + above.brackets[1]
                return [Interval(below.low, above.high, brackets, below.variable)]
    return None


def _is_pair(node: Node) -> bool:
    return isinstance(node, Compound) and node.kind == "()" and "infty" not in str(node.items)


def _solved(relation: Relation) -> list[Interval] | None:
    name, inside = relation.sides[:2]
    if relation.signs == (r"\in",) and isinstance(name, str):
        return [replace(interval, variable=name) for interval in intervals(inside) or []] or None
    sides = [side for side in relation.sides if isinstance(side, str)]
    signs = list(relation.signs)
    if len(sides) != len(relation.sides) or not set(signs) <= set(FLIPPED):
        return None
    backwards = not _VARIABLE.fullmatch(sides[0]) if len(signs) == 1 else signs[0] in (">", r"\ge")
    if backwards:
        sides, signs = sides[::-1], [FLIPPED[sign] for sign in reversed(signs)]
    variable = sides.pop(len(sides) // 3)
    if not _VARIABLE.fullmatch(variable):
        return None
    if any(variable in re.sub(r"\\[a-z]+", "", side) for side in sides):
        return None
    match signs:
        case ["<" | r"\le" as left, "<" | r"\le" as right]:
            brackets = "(["[left != "<"] + ")]"[right != "<"]
            return [Interval(sides[0], sides[1], brackets, variable)]
        case ["<" | r"\le" as sign]:
            return [Interval(_LOW, sides[0], "()" if sign == "<" else "(]", variable)]
        case [">" | r"\ge" as sign]:
            return [Interval(sides[0], _HIGH, "()" if sign == ">" else "[)", variable)]
        case [r"\ne"]:
            halves = (_LOW, sides[0]), (sides[0], _HIGH)
            return [Interval(low, high, "()", variable) for low, high in halves]
        case ["="]:
            return [Interval(sides[0], sides[0], "[]", variable)]
    return None


def _without(whole: list[Interval], points: list[str]) -> list[Interval] | None:
    """Takes rational ends and points, each point strictly inside an interval."""
    for point in points:
        around = [s for s in whole if _position(s.low) < _position(point) < _position(s.high)]
        if len(around) != 1:
            return None
        (interval,) = around
        whole = [other for other in whole if other is not interval]
        whole.append(replace(interval, high=point, brackets=interval.brackets[0] + ")"))
        whole.append(replace(interval, low=point, brackets="(" + interval.brackets[1]))
    return whole


def infinity(text: str) -> float | None:
    found = _INFINITY.fullmatch(text)
    return float(f"{found[1]}inf") if found else None


def _position(text: str) -> Fraction | float:
    value = infinity(text) or evaluate(text)
    return math.nan if value is None else value
