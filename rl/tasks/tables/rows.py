"""One row of a table, and its cells by name."""

import ast
import hashlib
import json
import math
import pickle
import re
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from decimal import Decimal
from functools import lru_cache
from typing import Any

from rl.core.types import UserError

MAX_SPELLED_DIGITS = 100
_ABSENT = object()


class AmbiguousCell(str):
    """A cell with two readings. That matters, and is an error, only if its column is used."""

    why: str

    @classmethod
    def because(cls, text: str, why: str) -> "AmbiguousCell":
        cell = cls(text)
        cell.why = why
        return cell


class DateCell(str):
    """A spreadsheet's date or time. As a gold answer, it was probably a fraction or a ratio."""

    fix: str

    @classmethod
    def fixed_by(cls, text: str, fix: str) -> "DateCell":
        cell = cls(text)
        cell.fix = fix
        return cell


@lru_cache(maxsize=4096)
def fold(name: str) -> str:
    """`Final Answer`, `finalAnswer` and `final_answer` are one name."""
    return re.sub(r"[\W_]", "", name.casefold())


def unflattened(value: Any) -> Any:
    """For a cell that must be a list or a mapping, which CSV holds as JSON or as Python's text."""
    if isinstance(value, str):
        for parse in (json.loads, ast.literal_eval):
            try:
                return parse(value.strip())
            except (ValueError, TypeError, SyntaxError, RecursionError, MemoryError):
                continue
    return value


def nested(value: Any) -> Any:
    """As `unflattened`, for a cell that may also be text, such as the interval [0, 1]."""
    holds_text = isinstance(value, str) and re.match(r"""\s*(?:\[\s*)?[\[{]\s*["']""", value)
    return unflattened(value) if holds_text else value


def as_text(value: Any) -> str:
    """A plain value, with one spelling for a number: 18, 18.0 and "18.0" give "18".

    "007" keeps its zeros. A missing value, which pandas writes as NaN, gives "".
    """
    if value is None or (isinstance(value, float) and math.isnan(value)):
        return ""
    if isinstance(value, bool):
        return str(value).lower()
    text = value.decode(errors="replace") if isinstance(value, bytes) else str(value)
    text = text.strip()
    if text.isdecimal() or not text[-1:].isdecimal():
        return text
    if re.fullmatch(r"-?[0-9]+(?:\.[0-9]+)?[eE][-+]?[0-9]{1,3}", text):
        number = Decimal(text)
        # Without a sign or a point, "12e3" is as likely to be an id.
        if abs(number.adjusted()) < MAX_SPELLED_DIGITS and re.search(r"\.|[eE][-+]", text):
            text = f"{number:f}"
    return re.sub(r"\A(-?[0-9]+)\.0+\Z", r"\1", text)


@lru_cache(maxsize=4096)
def _locate(keys: tuple[Any, ...], names: tuple[str, ...]) -> tuple[tuple[str, Any, str], ...]:
    """Each name that a row with these keys may have, its key, and what to look for in that cell.

    A table's rows share their keys, so this is worked out once and not for each row.
    """
    folded = {fold(str(key)): key for key in reversed(keys)}
    places = []
    for name in names:
        for outer, inner in ((name, ""), name.partition(".")[::2]):
            if outer in keys or (fold(outer) and fold(outer) in folded):
                places.append((name, outer if outer in keys else folded[fold(outer)], inner))
                break
    return tuple(places)


def _find(values: Any, name: str) -> Any:
    if type(values) is list:
        index, _, inner = name.partition(".")
        if not re.fullmatch(r"-?[0-9]+", index):
            found = [_find(each, name) for each in values]
            return found if found and _ABSENT not in found else _ABSENT
        if not -len(values) <= int(index) < len(values):
            return _ABSENT
        return _find(nested(values[int(index)]), inner) if inner else values[int(index)]
    if type(values) is not dict and not isinstance(values, Mapping):  # the first test is quicker
        return _ABSENT
    if name in values:
        return values[name]
    for _, key, inner in _locate(tuple(values), (name,)):
        return _find(nested(values[key]), inner) if inner else values[key]
    return _ABSENT


@dataclass(frozen=True)
class Row:
    """Names ignore letter case, spaces and punctuation, and `a.b` or `a.0` looks inside `a`.

    Where `a` is a list of objects, `a.b` is the list of each one's `b`.
    """

    values: Mapping[str, Any]
    place: str  # such as "data.csv, line 7", to begin a message with
    is_all_text: bool = False  # its format has no types, as CSV has none

    def find(self, names: Iterable[str]) -> str | None:
        """The first of `names` that is a column, even if its cell is empty."""
        for name, key, inner in _locate(tuple(self.values), tuple(names)):
            if not inner or _find(nested(self.values[key]), inner) is not _ABSENT:
                return name
        return None

    def fingerprint(self, names: tuple[str, ...]) -> bytes:
        """Rows with one fingerprint have equal cells of these names. No cell is parsed for it."""
        cells: list[Any] = []
        for name, key, inner in _locate(tuple(self.values), names):
            cell = self.values[key]
            cells += name, _find(cell, inner) if inner and type(cell) is dict else cell
        try:
            return hashlib.sha256(pickle.dumps(cells)).digest()
        except (pickle.PickleError, TypeError, AttributeError):  # an object of a custom task's
            return repr(cells).encode(errors="surrogatepass")

    def get(self, name: str) -> Any:
        """The cell as it was stored, or None."""
        value = _find(self.values, name)
        return None if value is _ABSENT else value

    def text(self, name: str) -> str:
        """The cell as `as_text` gives it. Refuses one that is ambiguous, or is no plain value."""
        value = self.get(name)
        if isinstance(value, AmbiguousCell):
            raise UserError(f"{self.place}: {name} {value.why}")
        if isinstance(value, Mapping | list | tuple):
            raise UserError(f"{self.place}: {name} holds several values. Give one text or number.")
        return as_text(value)

    def gold(self, name: str) -> str:
        """As `text`, for a gold answer, which no spreadsheet may have made into a date."""
        if isinstance(value := self.get(name), DateCell):
            raise UserError(
                f"{self.place}: {name} is {value.strip()}, as a spreadsheet rewrites a fraction "
                f"or a ratio. {value.fix}"
            )
        return self.text(name)

    def lacks(self, what: str, fix: str) -> UserError:
        names = (
            f"{name}.{inner}" if inner else str(name)
            for name, value in self.values.items()
            for inner in (value if isinstance(value, dict) and value else [""])
        )
        columns = ", ".join(name[:40] for name in names) or "none"
        return UserError(f"{self.place} has no {what}. Its columns are: {columns}. {fix}")
