"""The tier for a gold that is one number."""

import math
import re
from dataclasses import replace
from fractions import Fraction

from rl.rewards.arithmetic import evaluate
from rl.rewards.markup import clean
from rl.rewards.quantity import Quantity, parse_quantity
from rl.rewards.units import Unit, conflict
from rl.rewards.verdict import Reason, Rules

_NAME = re.compile(r"\|?(?:\\[a-z]+ ?)?[a-zA-Z ]*+(?:_ ?\{[^{}]*\}|_\w)?'*(?:\([^()]*\))?\|?")
_OPERATOR = (
    r"[-+*/^!√]|\\(?:times|cdot|div|frac|binom|choose|sqrt)|(?<=[\d ])x(?= ?\d)"
    r"|plus|minus|times|over|(?:divided|multiplied) by|squared|cubed|factorial"
)
_OPERATORS = re.compile(_OPERATOR)
_CONSTANT = re.compile(rf"(?:[\d.$%°(){{}}\[\] ]|(?<=\d),(?=\d{{3}})|{_OPERATOR})*+")
_MOD = r"(?:\\[pb]?mod|\bmod(?:ulo)?\b)"
_RESIDUE = re.compile(
    rf"(?:(.+)(?:\\equiv|=))? ?(\d{{1,30}}) ?\(? ?{_MOD} ?\{{?(\d{{1,30}})\}}? ?\)?"
)
_REDUCED = re.compile(rf"(.+?) ?\(?(?:{_MOD}|%) ?\{{?\d+\}}?\)?")
_BETWEEN_TERMS = re.compile(r"\\(?:times|cdot|div|frac)|[-+*(){}]|/(?= ?[\d$])| x (?=[\d$])| of ")
_EXPRESSION = re.compile(r"[-+*/^\w{}|()\\ ]+")
_COEFFICIENT = re.compile(r"(?<![\^_{])\d ?[xyz]")
_EQUALS_IN_WORDS = re.compile(r" (?:is equal to|equals|is|gives|makes) ")
_NO_IMAGINARY_PART = re.compile(r"\(?(-?[\d.]+) ?[-+] ?0(?:\.0*)? ?\*?[ij]\)?")
_CHECKED = re.compile(r"([^()]+) \(([^()]+)\)")
_LIST = re.compile(r"\b(?:or|and)\b|, |;")
_AM, _PM = Unit((("am", 1),)), Unit((("pm", 1),))
_HALF_DAY = 12 * 3600


def compare_numbers(answer: str, gold: str, rules: Rules) -> Reason | None:
    """Decides whenever the gold is a number, but for expressions beyond plain arithmetic."""
    *gold_names, gold_value = _sides(gold)
    wanted = parse_quantity(gold_value)
    if wanted is None or wanted.glued or not all(map(_NAME.fullmatch, gold_names)):
        return None
    answer = _as_equation(clean(answer))
    *steps, value = _sides(answer)
    if _LIST.search(answer) and (steps or not parse_quantity(value)):
        return "hedged"
    given = parse_quantity(value)
    if given is None and _CONSTANT.fullmatch(value) and _OPERATORS.search(value):
        if not rules.allow_expressions:
            return "unevaluated"
        if (result := evaluate(value)) is not None:
            given = Quantity(result, Unit(), "plain")
    if given is None:
        return None if rules.allow_expressions else "mismatch"
    if not _leads_to(steps, given, gold_names):
        return "mismatch"
    if given.form == "division" and wanted.form == "plain" and not rules.allow_expressions:
        return "unevaluated"
    return _compare(given, wanted, rules.tolerance)


def _as_equation(answer: str) -> str:
    """With a sign for "equals", and with no modulus, check or `+ 0i` after the value."""
    answer = _EQUALS_IN_WORDS.sub(" = ", answer)
    if real := _NO_IMAGINARY_PART.fullmatch(answer):
        return real[1]
    if "mod" in answer and (residue := _RESIDUE.fullmatch(answer)):
        left = re.split(r"\\equiv|=", residue[1] or "")[0].strip()
        if int(residue[2]) < int(residue[3]) and (_is_name(left) or _is_working(left)):
            return f"{left} = {residue[2]}" if _NAME.fullmatch(left) else residue[2]
    if (checked := _CHECKED.fullmatch(answer)) and (stated := parse_quantity(checked[1])):
        is_equal = _OPERATORS.search(checked[2]) and evaluate(checked[2]) == stated.value
        if is_equal or re.search(rf"\d ?(?:{_OPERATOR}).*=", checked[2]):
            return checked[1]
    return answer


def _is_name(side: str) -> bool:
    """What a problem may ask for: `x`, `P + Q` or `N mod 1000`, but not `2x` or `2x + 3y`."""
    if reduced := _REDUCED.fullmatch(side):
        side = reduced[1]
    if _NAME.fullmatch(side):
        return True
    unknowns = set(re.findall("[a-zA-Z]", re.sub(r"\\[a-z]+|[a-z]{3,}", "", side)))
    return len(unknowns) > 1 and bool(_EXPRESSION.fullmatch(side)) and not _COEFFICIENT.search(side)


def _is_working(side: str) -> bool:
    """Arithmetic with no unknown in it. Its terms may have units, as in `40 km/h * 3 h`."""
    if reduced := _REDUCED.fullmatch(side):
        side = reduced[1]
    if _CONSTANT.fullmatch(side):
        return True
    terms = [parse_quantity(term) for term in _BETWEEN_TERMS.split(side) if term.strip()]
    return all(term and not term.glued for term in terms)


def _sides(text: str) -> list[str]:
    """The sides of an equation. An exact value stands for the approximation that follows it."""
    exact, _, rounded = clean(text).replace("&", "").partition(r"\approx")
    sides = [side.strip() for side in exact.split("=")]
    return [*sides, rounded.strip()] if rounded and not parse_quantity(sides[-1]) else sides


def _leads_to(steps: list[str], given: Quantity, gold_names: list[str]) -> bool:
    """Whether `steps = given` states a value, as `x = 5` and `2 + 3 = 5` do and `2x = 5` not."""
    if not steps:
        return True
    if steps[-1].endswith(("<", ">", "/", " !")):
        return False
    named = _is_name(steps[0])
    if named and steps[0] and gold_names and gold_names[0] not in ("", steps[0]):
        return False
    before = parse_quantity(steps[-1])
    if before and before.unit == given.unit and len(steps) == 1 and before.form == "plain":
        return before.value == given.value or "/" in steps[0] or r"\frac" in steps[0]
    return named or _is_working(steps[-1])


def _compare(given: Quantity, wanted: Quantity, tolerance: float) -> Reason:
    if _is_time(given, wanted):
        given, wanted = _on_the_clock(given, wanted), _on_the_clock(wanted, given)
    if (given.form == "clock") != (wanted.form == "clock"):
        return "mismatch"
    if given.glued and not wanted.unit.powers:
        return "mismatch"
    pairs = [(given.value, wanted.value)]
    # 40% is both "40, in percent" and 0.4.
    if given.unit.percent and wanted.unit == Unit():
        pairs.append((given.value / 100, wanted.value))
    if wanted.unit.percent and given.unit == Unit():
        pairs.append((given.value, wanted.value / 100))
    allowed = 0 if wanted.form == "clock" else slack(tolerance)
    if not any(abs(value - target) <= allowed * abs(target) for value, target in pairs):
        return "mismatch"
    return "unit_conflict" if conflict(given.unit, wanted.unit) else "match"


def slack(tolerance: float) -> Fraction:
    # Through its decimal spelling, so that 0.03 is three hundredths and not the float below it.
    return Fraction(str(tolerance)) if 0 < tolerance < math.inf else Fraction(0)


def _is_time(*quantities: Quantity) -> bool:
    return any(quantity.unit in (_AM, _PM) for quantity in quantities)


def _on_the_clock(time: Quantity, other: Quantity) -> Quantity:
    """Spell "6 pm" as 6:00 pm, and as 18:00 if the other time is on a 24-hour clock."""
    if time.form != "clock" and (_is_time(time) or other.form != "clock"):
        time = replace(time, value=time.value * 3600, form="clock")
    if _is_time(time) and other.form == "clock" and not 3600 <= other.value < _HALF_DAY + 3600:
        time = replace(time, value=time.value % _HALF_DAY + _HALF_DAY * (time.unit == _PM))
    return time
