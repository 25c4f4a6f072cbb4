"""Rows from JSON Lines, which is read a line at a time, and from JSON, which is read whole."""

import json
import re
from collections import Counter
from collections.abc import Collection, Iterator
from contextlib import suppress
from decimal import Decimal
from itertools import chain, islice
from typing import Any

from rl.core.types import UserError
from rl.tasks.tables.files import InputFile
from rl.tasks.tables.limits import MAX_DEPTH, check_limits, too_deep
from rl.tasks.tables.rows import Row, fold
from rl.tasks.tables.turns import as_messages

_NEXT_VALUE = re.compile(r"[^\s,]")
_LAST_COMMA = re.compile(r",\s*\]\s*\Z")  # as is left when a list's last row is deleted by hand
FIRST_SPEAKERS = ("human", "user", "system")


def _number(text: str) -> float | Decimal:
    """A float, unless that would lose digits."""
    number = float(text)
    shortest = repr(number)
    return number if shortest == text or Decimal(shortest) == Decimal(text) else Decimal(text)


def _mapping(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    mapping = dict(pairs)
    if len(mapping) < len(pairs):
        raise ValueError(f"{Counter(key for key, _ in pairs).most_common(1)[0][0]} is set twice")
    return mapping


_DECODER = json.JSONDecoder(parse_float=_number, object_pairs_hook=_mapping, strict=False)


def _fix(complaint: str, around: str) -> str:
    if "escape" in complaint:
        return r"Write each backslash twice, as in \\sqrt."
    if re.match(r",[\]}]", around):
        return "Remove the comma before the closing bracket."
    if re.match(r".?(?:#|//|/\*|``)", around):
        return "Remove the comment or the code fence."
    return 'Write rows like {"name": "text"}, in straight double quotes. Is the file cut short?'


def _not_json(source: InputFile, error: json.JSONDecodeError, first_line: int) -> UserError:
    text = error.doc
    line = first_line + text.count("\n", 0, min(error.pos, len(text.rstrip())))
    cause = error.msg.removesuffix(" at").removesuffix(" starting")
    around = text[: error.pos].rstrip()[-1:] + text[error.pos : error.pos + 3]
    return UserError(f"{source.place(line)} is not JSON: {cause}. {_fix(cause, around)}")


def _is_list_of_rows(value: Any) -> bool:
    """Any list holds rows, except one of Open-Reasoner-Zero's, which is the turns of one row."""
    if not isinstance(value, list):
        return False
    return not (value and isinstance(value[0], dict) and value[0].get("from") in FIRST_SPEAKERS)


def _values(source: InputFile, text: str, first_line: int) -> Iterator[tuple[Any, str]]:
    """Yield each row in the text with its place. There may be several values, as `jq` prints."""
    line, start, end = first_line, 0, 0
    while found := _NEXT_VALUE.search(text, end):
        line += text.count("\n", start, found.start())
        start = found.start()
        place = source.place(line)
        try:
            value, end = _DECODER.raw_decode(text, start)
        except json.JSONDecodeError as error:
            raise _not_json(source, error, first_line) from None
        except RecursionError:
            raise too_deep(place) from None
        except (ValueError, ArithmeticError) as error:
            raise UserError(f"{place} cannot be read: {error}. Fix that row.") from None
        if not _is_list_of_rows(value):
            yield value, place
            continue
        where = source.path if line == 1 else place
        for number, row in enumerate(value, 1):
            yield row, f"{where}, row {number}"


def _line_values(source: InputFile) -> Iterator[tuple[Any, str]]:
    for line, text in enumerate(source.lines(), 1):
        may_be_deep = text.count("[") + text.count("{") > MAX_DEPTH
        for value, place in _values(source, text, line):
            if may_be_deep:
                check_limits(value, place, source.max_row)
            yield value, place


def _is_by_line(source: InputFile) -> bool:
    """Whether the file is JSON Lines, which is so if its first line is one whole object."""
    with suppress(UserError):  # a whole document may lie on one line, longer than a row may be
        first = next(filter(str.strip, source.lines()), "").strip()
        return first.startswith("{") and first.endswith("}")
    return False


def _unwrap(whole: dict[str, Any], expected: Collection[str]) -> list[Any] | None:
    """The rows within a file's only object, unless that is a row itself."""
    named = any(fold(key) in expected for key in whole)
    parts = list(whole.values())
    if parts and all(isinstance(part, dict) for part in parts):
        if not named:  # rows by their ids
            return [part if "id" in part else {"id": key, **part} for key, part in whole.items()]
        if all(part.keys() == parts[0].keys() for part in parts):  # pandas' columns
            return [{name: part[key] for name, part in whole.items()} for key in parts[0]]
    lists = [part for part in parts if isinstance(part, list) and part and type(part[0]) is dict]
    return lists[0] if len(lists) == 1 and not named else None


def json_rows(source: InputFile, expected: Collection[str]) -> Iterator[Row]:
    by_line = _is_by_line(source)
    if by_line:
        values = _line_values(source)
    else:
        values = _values(source, _LAST_COMMA.sub("]", source.text()), first_line=1)
    first = list(islice(values, 2))
    if expected and len(first) == 1 and isinstance(first[0][0], dict):
        wrapped = _unwrap(first[0][0], expected)
        if wrapped:
            first = [(row, f"{source.path}, row {number}") for number, row in enumerate(wrapped, 1)]
    for value, place in chain(first, values):
        if not by_line:  # a line was held to the limits as it was read
            check_limits(value, place, source.max_row)
        if isinstance(value, dict):
            yield Row(value, place)
        elif as_messages(value):  # in the columns that `datasets` gives a list
            yield Row({str(at): turn for at, turn in enumerate(value)}, place)
        else:
            raise UserError(f'{place} is not a row. Write each as an object: {{"name": "text"}}.')
