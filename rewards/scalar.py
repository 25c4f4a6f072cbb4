"""Compare two single values, and ask a worker only if nothing cheaper decides."""

import re
from fractions import Fraction
from functools import lru_cache

from rl.rewards import pool
from rl.rewards.arithmetic import evaluate
from rl.rewards.formula import respell
from rl.rewards.intervals import infinity
from rl.rewards.literal import compare_literally, compare_text, phrase
from rl.rewards.numeric import compare_numbers, slack
from rl.rewards.polynomial import coefficients
from rl.rewards.quantity import parse_quantity
from rl.rewards.units import Unit, conflict, parse_unit
from rl.rewards.verdict import Reason, Rules

# Other short names, such as mg, may be products.
_UNIT_START = re.compile(r"(?<=\S) (?=[a-zA-Z]{4}|(?:[ckm]m|kg|ft|in|sq|rad|deg)\b|m/s)|°$|%$")
_BASE = re.compile(r"\(?([0-9A-F]+)\)?_ ?\{? ?(\d+) ?\}?")


def compare_values(answer: str, gold: str, rules: Rules) -> Reason:
    for tier in (compare_numbers, compare_literally, compare_text):
        if reason := tier(answer, gold, rules):
            return reason
    if phrase(answer) or phrase(gold):
        return "mismatch"
    if infinity(answer) or infinity(gold):
        return "match" if infinity(answer) == infinity(gold) else "mismatch"
    if (numeral := _BASE.fullmatch(gold)) and gold[0].isdigit():
        return "match" if answer == numeral[1] else "mismatch"  # the base is like a unit
    (given, given_unit), (wanted, wanted_unit) = _measure(answer), _measure(gold)
    if not _equal(given, wanted, rules):
        return "mismatch"
    return "unit_conflict" if conflict(given_unit, wanted_unit) else "match"


@lru_cache(maxsize=4096)
def _measure(text: str) -> tuple[Fraction | str, Unit]:
    """A rational or an expression, and its unit."""
    quantity = parse_quantity(text)
    if quantity and quantity.form != "clock" and not quantity.glued:
        return quantity.value, quantity.unit
    unit = Unit()
    for start in _UNIT_START.finditer(text, max(0, len(text) - 40)):
        found = parse_unit(text[start.start() :])
        # The degrees in "sin 30°" belong to the angle.
        if found and found != Unit() and not re.search("sin|cos|tan|cot|sec |csc", text):
            text, unit = text[: start.start()], found
            break
    value = evaluate(text)
    return text if value is None else value, unit


def _equal(given: Fraction | str, wanted: Fraction | str, rules: Rules) -> bool:
    if isinstance(given, Fraction) and isinstance(wanted, Fraction):
        return abs(given - wanted) <= slack(rules.tolerance) * abs(wanted)
    if isinstance(given, str) and isinstance(wanted, str) and not rules.tolerance:
        terms, wanted_terms = coefficients(given), coefficients(wanted)
        if terms is not None and wanted_terms is not None:
            return terms == wanted_terms
    one, other = _latex(given), _latex(wanted)
    if one is None or other is None:
        return False
    return one == other or pool.ask("equal", one, other, float(slack(rules.tolerance)))


def _latex(value: Fraction | str) -> str | None:
    if isinstance(value, str):
        return respell(value)
    if max(abs(value.numerator), value.denominator).bit_length() > 14_000:
        return None  # Python refuses to print it
    return str(value)
