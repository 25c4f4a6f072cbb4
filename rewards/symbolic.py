"""The last tier: match the structure of two answers, and then their values one by one."""

import re
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import TypeVar

from rl.rewards import pool
from rl.rewards.formula import is_constant, respell
from rl.rewards.intervals import FLIPPED, Interval, intervals
from rl.rewards.scalar import compare_values
from rl.rewards.structure import Compound, Node, Relation, parse
from rl.rewards.verdict import Reason, Rules

T = TypeVar("T")

_NAME = re.compile(
    r"(?:\\(?:angle|triangle|Delta) ?)?(?:\\(?!pi|inf|sin|cos|tan|l[no])[a-zA-Z]+|[a-zA-Z]"
    r"|[A-Z][A-Z ]{1,4}|[a-zA-Z][a-z]{3,})(?:_ ?\{[^{}]*\}|_\w)?'*(?: ?\([\w, ]+\))?"
)


def compare_symbolically(answer: str, gold: str, rules: Rules) -> Reason | None:
    given, wanted = parse(answer), parse(gold)
    if given is None or wanted is None:
        return None
    if isinstance(given, str) and isinstance(wanted, str):
        return compare_values(given, wanted, rules)
    if _kind(wanted) == "()" and _kind(given) == "list" and re.search(r"\bor\b", answer):
        return "hedged"
    if _same(given, wanted, rules):
        return "match"
    return "hedged" if isinstance(wanted, str) and _kind(given) == "list" else "mismatch"


def _kind(node: Node) -> str:
    return node.kind if isinstance(node, Compound) else ""


def _same(given: Node, wanted: Node, rules: Rules) -> bool:
    if isinstance(given, str) and isinstance(wanted, str):
        return compare_values(given, wanted, rules) == "match"
    if _is_region(given) or _is_region(wanted):
        one, other = intervals(given), intervals(wanted)
        if one and other and _paired(one, other, lambda a, b: _same_interval(a, b, rules)):
            return True
    if isinstance(given, Compound) and isinstance(wanted, Compound):
        return _same_group(given, wanted, rules)
    if _same_assignment(given, wanted, rules):
        return True
    if isinstance(given, Relation) and isinstance(wanted, Relation):
        return _same_relation(given, wanted, rules)
    if isinstance(wanted, Compound) and isinstance(given, str):
        match wanted.kind, wanted.items:
            case "ratio", (str(above), str(below)):
                return _same(given, f"({above})/({below})", rules)
            case "set", (only,):
                return _same(given, only, rules)
    return False


def _is_region(node: Node) -> bool:
    if isinstance(node, Relation):
        return bool(set(node.signs) - {"=", ":"})
    if isinstance(node, Compound) and node.kind == "list":
        return any(map(_is_region, node.items))
    return _kind(node) in ("union", "minus", "both")


def _same_interval(given: Interval, wanted: Interval, rules: Rules) -> bool:
    return (
        given.brackets == wanted.brackets
        and len({given.variable, wanted.variable} - {None}) < 2
        and _ordered((given.low, given.high), (wanted.low, wanted.high), rules)
    )


def _ordered(given: Sequence[Node], wanted: Sequence[Node], rules: Rules) -> bool:
    return len(given) == len(wanted) and all(
        _same(one, other, rules) for one, other in zip(given, wanted, strict=True)
    )


def _paired(given: Sequence[T], wanted: Sequence[T], same: Callable[[T, T], bool]) -> bool:
    """Whether the two are equal in some order."""
    if len(given) != len(wanted):
        return False
    left = list(given)
    for item in wanted:
        match = item if item in left else next((one for one in left if same(one, item)), None)
        if match is None:
            return False
        left.remove(match)
    return True


def _same_group(given: Compound, wanted: Compound, rules: Rules) -> bool:
    kinds = {given.kind, wanted.kind}
    if kinds <= {"list", "set"} or kinds in ({"union"}, {"both"}):
        # "a = 1, b = 2" fixes the order of bare values.
        if _names(wanted) and not _names(given):
            return _ordered(given.items, wanted.items, rules)
        # A repeat is fine, unless the gold counts them, as for a double root.
        counted = len(set(wanted.items)) < len(wanted.items)
        items = given.items if counted else tuple(dict.fromkeys(given.items))
        return _paired(items, wanted.items, lambda a, b: _same(a, b, rules))
    if wanted.kind == "set" and len(wanted.items) == 1:
        return _same(given, wanted.items[0], rules)
    if len(kinds) == 1:
        return _ordered(given.items, wanted.items, rules)
    one, other = _vector(given), _vector(wanted)
    # Two values may be the ends of an interval, where the brackets matter.
    if len(other) == 2 and "matrix" not in kinds and not _names(given):
        return given.kind == "()" and bool(_names(wanted)) and _ordered(one, other, rules)
    return bool(other) and _ordered(one, other, rules)


def _vector(group: Compound) -> Sequence[Node]:
    if group.kind == "matrix":
        rows = [row.items for row in group.items if isinstance(row, Compound)]
        if all(len(row) == 1 for row in rows):
            return [row[0] for row in rows]
        return rows[0] if len(rows) == 1 else group.items
    names = _names(group)
    if names and (set(names) <= set("xyz") or set(names) <= set("abcd")):
        return [group.items[names.index(name)] for name in sorted(names)]
    if group.kind == "[]" and all(_kind(item) == "[]" for item in group.items):
        return [replace(row, kind="()") for row in group.items if isinstance(row, Compound)]
    return group.items if group.kind in ("()", "[]", "list") else ()


def _names(group: Compound) -> list[str]:
    """The names in "a = 1, b = 2"; none unless each item has its own."""
    names = [_assignment(item)[0] for item in group.items]
    return names if all(names) and len(set(names)) == len(names) > 1 else []


def _name(node: Node) -> str:
    if isinstance(node, Compound) and node.kind in ("()", "ratio"):
        names = [_name(item) for item in node.items]
        return ",".join(names) if all(names) else ""
    return re.sub(r"[ {}]", "", node) if isinstance(node, str) and _NAME.fullmatch(node) else ""


def _assignment(node: Node) -> tuple[str, Sequence[Node]]:
    """The name in "x = y = 1/2 = 0.5", and each spelling of its value."""
    if not isinstance(node, Relation) or not set(node.signs) <= {"=", ":", r"\in"}:
        return "", [node]
    count = 0
    while count < len(node.signs) and _name(node.sides[count]):
        count += 1
    return "=".join(sorted(map(_name, node.sides[:count]))), node.sides[count:]


def _same_assignment(given: Node, wanted: Node, rules: Rules) -> bool:
    """A name may be left out, but not changed."""
    (name, values), (gold_name, gold_values) = _assignment(given), _assignment(wanted)
    if (values[0] is given and gold_values[0] is wanted) or len(gold_values) > 1:
        return False
    values, gold_values = _arranged(values, gold_name), _arranged(gold_values, name)
    if name and gold_name and name != gold_name and {name, gold_name} != {"y", "f(x)"}:
        return False
    # The steps before the last may be unevaluated, but they may not offer another value.
    steps = replace(rules, allow_expressions=True)
    return _same(values[-1], gold_values[0], rules) and all(
        _same(value, gold_values[0], steps) for value in values[:-1]
    )


def _arranged(values: Sequence[Node], tuple_name: str) -> Sequence[Node]:
    """Turn "q = 2, p = 3" into (3, 2) if the other side speaks of (p, q)."""
    group, order = values[0], tuple_name.split(",")
    if isinstance(group, Compound) and sorted(names := _names(group)) == sorted(order):
        return [Compound("()", tuple(group.items[names.index(name)] for name in order))]
    return values


def _same_relation(given: Relation, wanted: Relation, rules: Rules) -> bool:
    readings = [(given.sides, given.signs)]
    if set(given.signs) <= set(FLIPPED):
        readings.append((given.sides[::-1], tuple(FLIPPED[sign] for sign in given.signs[::-1])))
    if any(
        signs == wanted.signs and _ordered(sides, wanted.sides, rules) for sides, signs in readings
    ):
        return True
    if len(given.signs) > 1 or len(wanted.signs) > 1 or len(readings) == 1:
        return False
    one, other = _respelled(given), _respelled(wanted)
    if len(one) < 2 or len(other) < 2 or wanted.signs not in (signs for _, signs in readings):
        return False
    # Where the gold has solved for its variable, "2x = 2 sqrt 2" has not finished.
    if wanted.signs == ("=",) and _name(wanted.sides[0]) and is_constant(other[1]):
        return False
    directed = wanted.signs[0] not in ("=", r"\ne")
    return pool.ask(
        "proportional", one if given.signs == wanted.signs else one[::-1], other, directed
    )


def _respelled(relation: Relation) -> tuple[str, ...]:
    return tuple(filter(None, (respell(side) for side in relation.sides if isinstance(side, str))))
