"""CSV and TSV. A first pass finds the delimiter, the header and the decimal mark."""

import csv
import re
from collections import defaultdict
from collections.abc import Collection, Iterator
from dataclasses import dataclass, replace
from itertools import chain, islice, pairwise, zip_longest

from rl.console import say
from rl.core import UserError
from rl.tables.files import InputFile
from rl.tables.numbers import decimal_mark, normalise_number
from rl.tables.rows import AmbiguousCell, Row, fold

DELIMITERS = ",\t;|"
HEADER_WITHIN = 30  # rows
LONGEST_CELL = 2**31 - 1  # the default, 128 kB, is shorter than some responses
CsvRecord = tuple[int, list[str]]  # its first line, and its cells


@dataclass(frozen=True)
class Dialect:
    delimiter: str
    header_line: int = 1
    quoted: bool = True


def _records(source: InputFile, dialect: Dialect, strict: bool = True) -> Iterator[CsvRecord]:
    reader = csv.reader(
        islice(source.lines(), dialect.header_line - 1, None),
        delimiter=dialect.delimiter,
        quoting=csv.QUOTE_MINIMAL if dialect.quoted else csv.QUOTE_NONE,
        skipinitialspace=True,
        strict=strict,
    )
    line = dialect.header_line
    try:
        for cells in reader:
            if any(cell.strip() for cell in cells):
                yield line, cells
            line = dialect.header_line + reader.line_num
    except csv.Error:
        raise UserError(
            f"{source.place(line)} has a quote that does not close at the end of its cell. "
            'Put the cell in quotes, and double each quote within it: "a ""b"" c".'
        ) from None


def _dialect(source: InputFile, expected: Collection[str]) -> Dialect | None:
    """The header is the first row with the most expected names, or else the first full row."""
    hint = re.fullmatch(r'"?sep=(.)"?[,;\t]*\n', next(source.lines(), ""), re.IGNORECASE)
    candidates = []
    for delimiter in hint[1] if hint else DELIMITERS:
        records = _records(source, Dialect(delimiter, 2 if hint else 1), strict=False)
        sample = list(islice(records, HEADER_WITHIN))
        for line, cells in sample:
            names = {fold(cell) for cell in cells if cell.strip()}
            alike = sum(len(other) == len(cells) for _, other in sample)
            known = len(names.intersection(expected))
            several = len(names) > 1
            rank = (several and known, several, 0 if known else alike, known, -line)
            candidates.append((rank, Dialect(delimiter, line)))
    return max(candidates, key=lambda pair: pair[0])[1] if candidates else None


def _body(source: InputFile, dialect: Dialect) -> Iterator[CsvRecord]:
    records = _records(source, dialect)
    _, header = next(records)
    for line, cells in records:
        if any(cell.strip() for cell in cells[len(header) :]):
            raise UserError(
                f"{source.place(line)} has {len(cells)} cells, and the header has {len(header)}. "
                f"Put quotes around a cell that holds {dialect.delimiter!r}."
            )
        if cells != header:  # joining files repeats it
            yield line, cells[: len(header)]


def _decimal_marks(source: InputFile, dialect: Dialect) -> dict[int, set[str]]:
    marks = defaultdict(set)
    for _, cells in _body(source, dialect):
        for column, cell in enumerate(cells):
            if mark := decimal_mark(cell):
                marks[column].add(mark)
    return marks


def _survey(source: InputFile, dialect: Dialect) -> tuple[Dialect, dict[int, set[str]]]:
    try:
        return dialect, _decimal_marks(source, dialect)
    except UserError:
        # Much TSV is written with no quoting at all, so that a quote is plain text.
        plain = replace(dialect, quoted=False)
        if dialect.delimiter != "\t" or len({len(c) for _, c in _records(source, plain)}) > 1:
            raise
        return plain, _decimal_marks(source, plain)


def delimited_rows(source: InputFile, expected: set[str], verbatim: set[str]) -> Iterator[Row]:
    csv.field_size_limit(LONGEST_CELL)
    if (found := _dialect(source, expected)) is None:
        return
    dialect, marks = _survey(source, found)
    header = [name.strip() for name in next(_records(source, dialect))[1]]
    above = islice(source.lines(), dialect.header_line - 1)
    if any(re.search(r"\w", line) and "sep=" not in line for line in above):
        say(f"{source.place(dialect.header_line)} is taken as the header.")
    marks = {at: each for at, each in marks.items() if fold(header[at]) not in verbatim}
    if dialect.delimiter == ";" and {","} in marks.values():
        say(f"{source.path} has semicolons and decimal commas, so 3,5 is read as 3.5.")
    anywhere = set(chain.from_iterable(marks.values()))
    for (line, cells), following in pairwise(chain(_body(source, dialect), [(0, [])])):
        if not following[0] and fold(cells[0]) in ("total", "totals", "grandtotal"):
            say(f"{source.place(line)} is taken as a row of totals, and left out.")
            return
        values: dict[str, str] = {}
        names: dict[str, str] = {}
        for column, (name, cell) in enumerate(zip_longest(header, cells, fillvalue="")):
            if not name:  # such as pandas' index
                continue
            name = names.setdefault(fold(name) or name, name)
            if fold(name) not in verbatim:
                cell = normalise_number(cell, marks.get(column, anywhere), dialect.delimiter)
            if values.setdefault(name, cell) != cell:
                why = "is the name of two columns that differ. Rename one."
                values[name] = AmbiguousCell.because(values[name], why)
        yield Row(values, source.place(line))
