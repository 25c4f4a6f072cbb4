"""JSON Lines, which is streamed, and JSON, which has to be read whole."""

import json
import re
from collections import Counter
from collections.abc import Collection, Iterator
from decimal import Decimal
from itertools import chain, islice
from typing import Any

from rl.core import UserError
from rl.tables.files import InputFile
from rl.tables.rows import Row, fold

_VALUE_START = re.compile(r"[^\s,\[\]]")  # rows lie in a list, or one after another as from `jq`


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


def _values(source: InputFile, text: str, line: int) -> Iterator[tuple[Any, str]]:
    """Each value in `text`, which starts on `line`, with its place."""
    start = end = number = 0
    is_list = text.lstrip().startswith("[")
    while found := _VALUE_START.search(text, end):
        line, start = line + text.count("\n", start, found.start()), found.start()
        number += 1
        place = source.place(line) + f", row {number}" * is_list
        try:
            value, end = _DECODER.raw_decode(text, start)
        except json.JSONDecodeError as error:
            place = source.place(line + text.count("\n", start, min(error.pos, len(text.rstrip()))))
            cause = error.msg.removesuffix(" at").removesuffix(" starting")
            around = text[: error.pos].rstrip()[-1:] + text[error.pos : error.pos + 3]
            raise UserError(f"{place} is not JSON: {cause}. {_fix(cause, around)}") from None
        except (ValueError, ArithmeticError, RecursionError) as error:
            raise UserError(f"{place} cannot be read: {error}. Fix that row.") from None
        yield value, place
    if is_list and "]" not in text[end:]:
        raise UserError(f"{source.place(line)} ends before the list's ]. Is the file cut short?")


def _all_values(source: InputFile) -> Iterator[tuple[Any, str]]:
    first = next(filter(str.strip, source.lines()), "").strip()
    is_jsonl = first.startswith("{") and first.endswith("}")
    for line, text in enumerate(source.lines() if is_jsonl else ["".join(source.lines())], 1):
        yield from _values(source, text, line)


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
    values = _all_values(source)
    first = list(islice(values, 2))
    alone = len(first) == 1 and isinstance(first[0][0], dict) and expected
    if alone and (rows := _unwrap(first[0][0], expected)):
        first = [(row, f"{source.path}, row {number}") for number, row in enumerate(rows, 1)]
    for value, place in chain(first, values):
        if not isinstance(value, dict):
            raise UserError(f'{place} is not a row. Write each as an object: {{"name": "text"}}.')
        yield Row(value, place)
