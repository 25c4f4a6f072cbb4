"""Numbers as spreadsheets write them. The rest of a column decides how a cell is read."""

import re
from dataclasses import dataclass, field

from rl.tasks.tables.dates import own_year
from rl.tasks.tables.rows import AmbiguousCell

_EITHER = re.compile(r"[-+]?[1-9]\d{0,2}[.,]\d{3}")  # a thousand, or one and a bit
_COMMA = re.compile(r"[-+]?(?:\d+|\d{1,3}(?:[. \xa0\u202f]\d{3})+),\d+(?:[eE][-+]?\d+| ?%)?")
_POINT = re.compile(r"[-+]?(?:\d*|\d{1,3}(?:,\d{3})+)\.\d+(?:[eE][-+]?\d+| ?%)?")
_GROUPED = re.compile(r"[-+]?[1-9]\d{0,2}(?:\.\d{3}){2,}")
# Only no-break spaces: with plain ones, it may be a list.
_SPACED = re.compile(r"[-+]?[1-9]\d{0,2}(?:[\xa0\u202f]\d{3})+(?:\.\d+)?")
_ROUNDED = re.compile(r"-?\d[.,]\d{5}E\+(?:1[1-9]|[2-9]\d)")
_DATE = re.compile(r"\d\d?-(?:Jan|Feb|Mar|Apr|May|Jun|Jul|Aug|Sep|Oct|Nov|Dec)")
_ACCOUNTING = re.compile(r"\((?:\d{1,3}(?:,\d{3})*|\d+)\.\d+\)|\d[\d.,]*-")
_BRACKETED = re.compile(r"\(\d+\)")  # a choice, but among plain numbers maybe a negative one
_KEPT_AS_TEXT = re.compile(r"""="([^"]*)"|'(-?[\d./]+)""")
LONGEST = 60


def decimal_mark(cell: str) -> str | None:
    """The decimal mark that a cell shows, if it can be nothing but that kind of number."""
    if len(cell) > LONGEST or _EITHER.fullmatch(cell := cell.strip()):
        return None
    return "," if _COMMA.fullmatch(cell) else "." if _POINT.fullmatch(cell) else None


@dataclass
class Column:
    """What a column's cells show, which decides how a doubtful one is read."""

    marks: set[str] = field(default_factory=set)
    years: set[int] = field(default_factory=set)
    has_numbers: bool = False

    def see(self, cell: str) -> None:
        if cell.isdecimal():
            self.has_numbers = True
        elif may_be_number(cell):
            if mark := decimal_mark(cell):
                self.marks.add(mark)
                self.has_numbers |= mark == "."
            elif year := own_year(cell.strip()):
                self.years.add(year)


def may_be_number(cell: str) -> bool:
    """Most cells are prose or plain digits, which need no look."""
    return len(cell) <= LONGEST and not cell.isalnum()


def normalise_number(cell: str, column: Column, delimiter: str | None) -> str:
    """Return the cell with a decimal point, or as an `AmbiguousCell` if it has two readings.

    A workbook's text cell has no delimiter to tell its locale, and no spreadsheet has rewritten it.
    """
    if len(cell) > LONGEST:
        return cell
    text, marks = cell.strip(), column.marks
    if kept := _KEPT_AS_TEXT.fullmatch(text):
        return kept[1] or kept[2] or ""
    if _SPACED.fullmatch(text):
        return "".join(text.split())
    if delimiter and (_ROUNDED.fullmatch(text) or _DATE.fullmatch(text)):
        return AmbiguousCell.because(
            cell,
            f"is {text}, as a spreadsheet rewrites a long number or a fraction. "
            "Format the column as text, and enter the value again.",
        )
    if _ACCOUNTING.fullmatch(text) or (column.has_numbers and _BRACKETED.fullmatch(text)):
        fix = "Write the number alone, or with a minus before it."
        return AmbiguousCell.because(cell, f"is {text}, which may be negative. {fix}")
    if delimiter == ",":  # then no comma is a decimal mark, and "1,2" is a list
        return cell
    # Spreadsheets use semicolons just where the comma is the decimal mark.
    continental = delimiter == ";" and marks == {","}
    if _EITHER.fullmatch(text):
        if continental and "," in text:
            return text.replace(",", ".")
        if delimiter in (";", None) and marks != {"."}:
            whole, part = re.split("[.,]", text)
            return AmbiguousCell.because(
                cell,
                f"is {text}, which may be a decimal or thousands. "
                f"Write {whole}.{part}0 or {whole}{part}.",
            )
    elif continental and (_COMMA.fullmatch(text) or _GROUPED.fullmatch(text)):
        return re.sub(r"[.\s]", "", text).replace(",", ".")
    elif _COMMA.fullmatch(text) and (delimiter == ";" or "." not in marks):
        return AmbiguousCell.because(
            cell,
            f"is {text}, which may be a decimal or a list. "
            "Write a decimal with a point, and a list with a space after the comma.",
        )
    return cell
