"""JSON Lines and JSON. Both are streamed, unless one object wraps all the rows."""

import json
import re
from collections import Counter
from collections.abc import Collection, Iterable, Iterator
from contextlib import suppress
from decimal import Decimal
from itertools import chain, islice
from typing import Any

from rl.core.types import UserError
from rl.tasks.tables.files import InputFile
from rl.tasks.tables.limits import MAX_DEPTH, check_limits, too_deep, too_large
from rl.tasks.tables.rows import Row, fold
from rl.tasks.tables.turns import as_messages

_TOKEN = re.compile(r"[^\s,]")  # rows lie in a list, or one after another as from `jq`
_TURNS = re.compile(r'\[\s*\{\s*"from"\s*:\s*"(?:human|user|system)"')  # one row, not a list
LOOKAHEAD = 100  # characters: more than any token but a string has
GROWTH = 4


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


def _not_json(source: InputFile, error: json.JSONDecodeError, start: int, line: int) -> UserError:
    text = error.doc
    place = source.place(line + text.count("\n", start, min(error.pos, len(text.rstrip()))))
    cause = error.msg.removesuffix(" at").removesuffix(" starting")
    around = text[: error.pos].rstrip()[-1:] + text[error.pos : error.pos + 3]
    return UserError(f"{place} is not JSON: {cause}. {_fix(cause, around)}")


def _take(blocks: Iterator[str], characters: int) -> str:
    taken = []
    while characters > 0 and (block := next(blocks, "")):
        taken.append(block)
        characters -= len(block)
    return "".join(taken)


def _values(
    source: InputFile, blocks: Iterable[str], line: int, may_wrap: bool = False
) -> Iterator[tuple[Any, str]]:
    """Each value in the text of `blocks`, which starts on `line`, with its place.

    With `may_wrap`, a first object may hold all the rows, so the caller checks its limits.
    """
    rest, limit = iter(blocks), source.max_row
    text, start, end, number, in_list = "", 0, 0, 0, False
    while True:
        found = _TOKEN.search(text, end)
        end = found.start() if found else len(text)
        line, start = line + text.count("\n", start, end), end
        if len(text) - start < LOOKAHEAD and (more := next(rest, "")):
            text, start, end = text[start:] + more, 0, 0
            continue
        if not found:
            break
        if found[0] == ("]" if in_list else "[") and not _TURNS.match(text, start):
            in_list, end = not in_list, start + 1
            continue
        place = source.place(line) + f", row {number + 1}" * in_list
        is_row = in_list or number > 0 or not may_wrap
        try:
            value, end = _DECODER.raw_decode(text, start)
        except json.JSONDecodeError as error:
            if error.msg.startswith("Unterminated") or len(text) - error.pos < LOOKAHEAD:
                held = len(text) - start
                if (held if is_row else len(text) - error.pos) > limit:
                    raise too_large(place, limit) from None
                if more := _take(rest, min(GROWTH * held, limit) if is_row else GROWTH * held):
                    text, start, end = text[start:] + more, 0, 0
                    continue
            raise _not_json(source, error, start, line) from None
        except RecursionError:
            raise too_deep(place) from None
        except (ValueError, ArithmeticError) as error:
            raise UserError(f"{place} cannot be read: {error}. Fix that row.") from None
        brackets = text.count("[", start, end) + text.count("{", start, end)
        if is_row and (end - start > limit or brackets > MAX_DEPTH):
            check_limits(value, place, limit)
        number += 1
        yield value, place
    if in_list:
        last = line - text.endswith("\n")
        raise UserError(f"{source.place(last)} ends before the list's ]. Is the file cut short?")


def _line_values(source: InputFile) -> Iterator[tuple[Any, str]]:
    for line, text in enumerate(source.lines(), 1):
        # Nearly every line is one shallow object. The general reader takes or explains the rest.
        try:
            value, end = _DECODER.raw_decode(text)
            is_plain = type(value) is dict and text[end:] in ("", "\n")
        except (ValueError, ArithmeticError, RecursionError):
            is_plain = False
        if is_plain and text.count("[") + text.count("{") <= MAX_DEPTH:
            yield value, source.place(line)
        else:
            yield from _values(source, [text], line)


def _is_by_line(source: InputFile) -> bool:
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
    values = _line_values(source) if by_line else _values(source, source.blocks(), 1, may_wrap=True)
    first = list(islice(values, 2))
    alone = len(first) == 1 and isinstance(first[0][0], dict) and expected
    if alone and (rows := _unwrap(first[0][0], expected)):
        first = [(row, f"{source.path}, row {number}") for number, row in enumerate(rows, 1)]
    for value, place in first:
        check_limits(value, place, source.max_row)
    for value, place in chain(first, values):
        if isinstance(value, dict):
            yield Row(value, place)
        elif as_messages(value):  # in the columns that `datasets` gives a list
            yield Row({str(at): turn for at, turn in enumerate(value)}, place)
        else:
            raise UserError(f'{place} is not a row. Write each as an object: {{"name": "text"}}.')
