"""CSV and TSV. A first pass finds the delimiter, the header and what each column holds."""

import csv
import re
from collections import defaultdict
from collections.abc import Collection, Iterator
from contextlib import suppress
from dataclasses import dataclass, replace
from itertools import chain, islice

from rl.core.console import say
from rl.core.types import UserError
from rl.tasks.tables.dates import are_real_dates, is_date_or_time
from rl.tasks.tables.files import InputFile
from rl.tasks.tables.grid import HEADER_WITHIN, Record, header_ranks, named_rows
from rl.tasks.tables.limits import too_large
from rl.tasks.tables.numbers import Column, may_be_number, normalise_number
from rl.tasks.tables.rows import DateCell, Row, fold

DELIMITERS = ",\t;|"
LONGEST_CELL = 2**31 - 1  # the default, 128 kB, is shorter than some responses
LONGEST_TRIED = 2**20
DATE_FIX = (
    "Format the column as text, and enter the value again. "
    'If the date or time is meant, write it as ="...", or save the table as JSONL.'
)


@dataclass(frozen=True)
class Dialect:
    delimiter: str
    header_line: int = 1
    quoted: bool = True


def _records(source: InputFile, dialect: Dialect, trial: bool = False) -> Iterator[Record]:
    """A `trial` of a delimiter lets stray quotes pass, and gives up early on a long row."""
    limit = LONGEST_TRIED if trial else source.max_row
    line, size = dialect.header_line, 0

    def lines() -> Iterator[str]:
        nonlocal size
        for text in islice(source.lines(), dialect.header_line - 1, None):
            if (size := size + len(text)) > limit:  # a cell may have many lines
                raise too_large(source.place(line), limit)
            yield text

    reader = csv.reader(
        lines(),
        delimiter=dialect.delimiter,
        quoting=csv.QUOTE_MINIMAL if dialect.quoted else csv.QUOTE_NONE,
        skipinitialspace=True,
        strict=not trial,
    )
    try:
        for cells in reader:
            if any(map(str.strip, cells)):
                yield line, cells
            line, size = dialect.header_line + reader.line_num, 0
    except csv.Error:
        raise UserError(
            f"{source.place(line)} has a quote that does not close at the end of its cell. "
            'Put the cell in quotes, and double each quote within it: "a ""b"" c".'
        ) from None


def _dialect(source: InputFile, expected: Collection[str]) -> Dialect:
    hint = re.fullmatch(r'"?sep=(.)"?[,;\t]*\n', next(source.lines(), ""), re.IGNORECASE)
    first = Dialect(hint[1], 2) if hint else Dialect(DELIMITERS[0])
    candidates = []
    for delimiter in first.delimiter if hint else DELIMITERS:
        sample: list[Record] = []
        with suppress(UserError):  # the delimiter may be wrong. A real fault shows again
            records = _records(source, replace(first, delimiter=delimiter), trial=True)
            sample.extend(islice(records, HEADER_WITHIN))
        candidates += [
            (rank, Dialect(delimiter, at)) for rank, at in header_ranks(sample, expected)
        ]
    return max(candidates, key=lambda pair: pair[0])[1] if candidates else first


def _body(source: InputFile, dialect: Dialect) -> Iterator[Record]:
    records = _records(source, dialect)
    _, header = next(records, (0, []))
    for line, cells in records:
        if any(map(str.strip, cells[len(header) :])):
            raise UserError(
                f"{source.place(line)} has {len(cells)} cells, and the header has {len(header)}. "
                f"Put quotes around a cell that holds {dialect.delimiter!r}."
            )
        if cells != header:  # joining files repeats it
            yield line, cells[: len(header)]


def _columns(source: InputFile, dialect: Dialect) -> dict[int, Column]:
    columns: dict[int, Column] = defaultdict(Column)
    for _, cells in _body(source, dialect):
        for at, cell in enumerate(cells):
            columns[at].see(cell)
    return columns


def _survey(source: InputFile, dialect: Dialect) -> tuple[Dialect, dict[int, Column]]:
    try:
        return dialect, _columns(source, dialect)
    except UserError:
        # Much TSV is written with no quoting at all, so that a quote is plain text.
        plain = replace(dialect, quoted=False)
        if dialect.delimiter != "\t" or len({len(c) for _, c in _records(source, plain)}) > 1:
            raise
        return plain, _columns(source, plain)


def delimited_rows(source: InputFile, expected: set[str], verbatim: set[str]) -> Iterator[Row]:
    csv.field_size_limit(LONGEST_CELL)
    dialect, surveyed = _survey(source, _dialect(source, expected))
    _, header = next(_records(source, dialect), (0, []))
    above = islice(source.lines(), dialect.header_line - 1)
    if any(re.search(r"\w", line) and "sep=" not in line for line in above):
        say(f"{source.place(dialect.header_line)} is taken as the header.")
    columns = {at: surveyed[at] for at, name in enumerate(header) if fold(name) not in verbatim}
    marks = [column.marks for column in columns.values()]
    if dialect.delimiter == ";" and {","} in marks:
        say(f"{source.path} has semicolons and decimal commas, so 3,5 is read as 3.5.")
    anywhere = set(chain.from_iterable(marks))
    for each in columns.values():
        each.marks = each.marks or anywhere

    def read(at: int, cell: str) -> str:
        if not may_be_number(cell) or not (column := columns.get(at)):
            return cell
        text = normalise_number(cell, column, dialect.delimiter)
        if text is cell and is_date_or_time(cell.strip()) and not are_real_dates(column.years):
            return DateCell.fixed_by(cell, DATE_FIX)
        return text

    body = (
        (source.place(line), [read(at, cell) for at, cell in enumerate(cells)])
        for line, cells in _body(source, dialect)
    )
    yield from named_rows(header, body)
