"""JSON Lines, which is streamed, and JSON, which has to be read whole."""

import json
import re
from collections import Counter
from collections.abc import Collection, Iterator
from decimal import Decimal
from itertools import islice
from typing import Any

from rl.core import UserError
from rl.tables.rows import Row, fold
from rl.tables.source import Source

_SPACE = re.compile(r"\s*")
_GAP = re.compile(r"\s*,?\s*")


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


def _decode(source: Source, text: str, at: int, line: int) -> tuple[Any, int]:
    """The value that starts at `text[at]`, on `line`, and the start of the next one."""
    try:
        value, end = _DECODER.raw_decode(text, at)
    except json.JSONDecodeError as error:
        line += text.count("\n", at, min(error.pos, len(text.rstrip())))
        cause = error.msg.removesuffix(" at").removesuffix(" starting")
        fix = _fix(error.msg, text[: error.pos].rstrip()[-1:] + text[error.pos : error.pos + 3])
        raise UserError(f"{source.place(line)} is not JSON: {cause}. {fix}") from None
    except (ValueError, ArithmeticError, RecursionError) as error:
        raise UserError(f"{source.place(line)} cannot be read: {error}. Fix that row.") from None
    return value, _skip(_GAP, text, end)


def _skip(pattern: re.Pattern[str], text: str, at: int) -> int:
    match = pattern.match(text, at)
    return match.end() if match else at


def _values(source: Source, text: str, line: int) -> Iterator[tuple[Any, int]]:
    """Each value with its line, from a list of them or from one after another."""
    at = counted = 0
    in_list = False
    while (at := _skip(_SPACE, text, at)) < len(text):
        line, counted = line + text.count("\n", counted, at), at
        if text[at] == ("]" if in_list else "["):
            in_list, at = not in_list, at + 1
        else:
            value, at = _decode(source, text, at, line)
            yield value, line
    if in_list:
        raise UserError(f"{source.place(line)} ends before the list's ]. Is the file cut short?")


def _is_by_line(source: Source) -> bool:
    first = next(filter(str.strip, source.lines()), "").strip()
    return first.startswith("{") and first.endswith("}")


def _all_values(source: Source) -> Iterator[tuple[Any, int]]:
    if _is_by_line(source):
        for line, text in enumerate(source.lines(), 1):
            yield from _values(source, text, line)
    else:
        yield from _values(source, "".join(source.lines()), 1)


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


def json_rows(source: Source, expected: Collection[str]) -> Iterator[Row]:
    values = _all_values(source)
    first = list(islice(values, 2))
    alone = len(first) == 1 and isinstance(first[0][0], dict) and expected
    if alone and (rows := _unwrap(first[0][0], expected)):
        for number, value in enumerate(rows, 1):
            yield _row(value, f"{source.path}, row {number}")
        return
    previous, on_line = 0, 0
    for batch in (first, values):
        for value, line in batch:
            previous, on_line = line, on_line + 1 if line == previous else 1
            yield _row(value, source.place(line) + (f", row {on_line}" if on_line > 1 else ""))


def _row(value: Any, place: str) -> Row:
    if not isinstance(value, dict):
        raise UserError(f'{place} is not a row. Write each row as an object: {{"name": "text"}}.')
    return Row(value, place)
