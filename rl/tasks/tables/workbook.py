"""Excel workbooks. Each cell becomes the text that was typed into it, as far as that is known."""

import datetime
import re
import warnings
import zipfile
from collections import defaultdict
from collections.abc import Collection, Iterator
from contextlib import closing
from decimal import Decimal
from fractions import Fraction
from itertools import chain, islice
from typing import Any, BinaryIO

import openpyxl
from openpyxl.utils.escape import unescape

from rl.core.console import say, warn
from rl.core.types import UserError
from rl.tasks.tables.files import InputFile
from rl.tasks.tables.grid import HEADER_WITHIN, Record, header_ranks, named_rows
from rl.tasks.tables.limits import too_large
from rl.tasks.tables.numbers import Column, normalise_number
from rl.tasks.tables.rows import AmbiguousCell, DateCell, Row, fold

FEWEST_NAMES = 2  # of the expected columns, which show that a sheet holds data
MAX_UNPACKED = 250_000_000  # bytes. A workbook's text is loaded whole, before any row
DIGITS = 15  # all that a spreadsheet keeps of a number
RETYPE = "Format the column as text, and enter the value again."


class _TextCell(str):
    """A cell that is stored as text, so a number in it is spelled as its author spells numbers."""


def _number(value: float, number_format: str) -> str:
    if abs(value) >= 10**DIGITS and len(f"{value:.{DIGITS - 1}e}".split("e")[0].rstrip("0")) > 13:
        why = f"is {value}, of which a spreadsheet keeps only {DIGITS} digits. {RETYPE}"
        return AmbiguousCell.because(str(value), why)
    number = Decimal(f"{value:.{DIGITS}g}")
    if number_format.endswith("%"):
        return f"{(number * 100).normalize():f}%"
    if "?/" in number_format:
        fraction = Fraction(number).limit_denominator(10_000)
        if f"{float(fraction):.{DIGITS}g}" == f"{value:.{DIGITS}g}":
            return str(fraction)
    return f"{number:f}".zfill(len(number_format) if re.fullmatch("0+", number_format) else 0)


def _text(cell: Any) -> str:
    value = cell.value
    if value is None:
        return ""
    if isinstance(value, bool):
        return str(value).lower()
    if isinstance(value, int | float):
        return _number(value, cell.number_format)
    if isinstance(value, datetime.date | datetime.time | datetime.timedelta):
        return DateCell.fixed_by(str(value).removesuffix(" 00:00:00"), RETYPE)
    return _TextCell(unescape(str(value)).replace("\r\n", "\n"))


def _place(source: InputFile, sheet: Any, line: int) -> str:
    return f"{source.path}, sheet {sheet.title}, row {line}"


def _records(source: InputFile, sheet: Any) -> Iterator[Record]:
    sheet.reset_dimensions()  # some programs record too few rows, and some a million empty ones
    for line, row in enumerate(sheet.iter_rows(), 1):
        cells = list(map(_text, row))
        if sum(map(len, cells)) > source.max_row:
            raise too_large(_place(source, sheet, line), source.max_row)
        while cells and not cells[-1].strip():
            cells.pop()
        if cells:
            yield line, cells


def _table(source: InputFile, book: Any, expected: Collection[str]) -> tuple[Any, int] | None:
    """The visible sheet with the most expected names, and its header's line."""
    tables = []
    for sheet in book.worksheets:
        if sheet.sheet_state == "visible":
            sample = list(islice(_records(source, sheet), HEADER_WITHIN))
            if best := max(header_ranks(sample, expected, is_ragged=True), default=None):
                (known, several, *_), line = best
                tables.append(((known, several), sheet, line))
    if not tables:
        return None
    filled = [sheet.title for (known, _), sheet, _ in tables if known >= FEWEST_NAMES]
    if len(filled) > 1:
        raise UserError(
            f"{source.path} has a table on each of the sheets {', '.join(filled)}, and only one "
            "can be read. Hide the others, or save each as a file of its own. task.path takes a "
            "list of files, and task.test a file of test problems."
        )
    _, sheet, line = max(tables, key=lambda table: table[0])
    if others := [other.title for _, other, _ in tables if other is not sheet]:
        warn(
            f"Only the sheet {sheet.title} of {source.path} is read, and not {', '.join(others)}. "
            "To use another, save it as a file of its own."
        )
    return sheet, line


def _open(source: InputFile, file: BinaryIO) -> Any:
    with zipfile.ZipFile(file) as archive:
        if sum(part.file_size for part in archive.infolist()) > MAX_UNPACKED:
            raise UserError(
                f"{source.path} unpacks to more than the limit for a workbook, "
                f"{MAX_UNPACKED:,} bytes. Save it as CSV."
            )
    with warnings.catch_warnings(action="ignore"):  # of styles and extensions, which are not read
        return openpyxl.load_workbook(file, read_only=True, data_only=True, keep_links=False)


def _read_numbers_in_text(rows: list[list[str]], skipped: Collection[int]) -> None:
    """Read each text cell as a CSV's cell is read, in place, except in the `skipped` columns."""
    columns: dict[int, Column] = defaultdict(Column)
    for cells in rows:
        for at, cell in enumerate(cells):
            if isinstance(cell, _TextCell):
                columns[at].see(cell)
            elif cell:  # a stored number does not show which decimal mark its author uses
                columns[at].has_numbers = True
    for cells in rows:
        for at, cell in enumerate(cells):
            if isinstance(cell, _TextCell):
                text = str(cell)
                cells[at] = text if at in skipped else normalise_number(text, columns[at], None)


def _rows(
    source: InputFile, sheet: Any, header_line: int, verbatim: Collection[str]
) -> Iterator[Row]:
    records = _records(source, sheet)
    first = next(records)
    if first[0] != header_line:
        say(f"{_place(source, sheet, header_line)} is taken as the header.")
    header = next(cells for line, cells in chain([first], records) if line == header_line)
    body = [
        (_place(source, sheet, line), cells[: len(header)])
        for line, cells in records
        if cells != header and any(cells[: len(header)])
    ]
    prose = {at for at, name in enumerate(header) if fold(name) in verbatim}
    _read_numbers_in_text([cells for _, cells in body], prose)
    return named_rows(header, body)


def workbook_rows(
    source: InputFile, expected: Collection[str], verbatim: Collection[str]
) -> Iterator[Row]:
    with source.open() as file:
        try:
            with closing(_open(source, file)) as book:
                if table := _table(source, book, expected):
                    yield from _rows(source, *table, verbatim)
        except (UserError, MemoryError):
            raise
        except Exception as error:  # those of zip, zlib, XML and openpyxl have no common base
            raise UserError(
                f"{source.path} is a zip archive, but no .xlsx workbook that can be read "
                f"({error}). Save it as CSV or .xlsx, or unpack it."
            ) from None
