"""What CSV and workbooks share: rows of cells, under a header that may have a title above it."""

from collections import Counter
from collections.abc import Collection, Iterable, Iterator, Sequence
from itertools import chain, pairwise, zip_longest

from rl.core.console import say
from rl.tasks.tables.rows import AmbiguousCell, Row, fold

HEADER_WITHIN = 30  # rows
Record = tuple[int, list[str]]  # its first line, and its cells


def header_ranks(
    sample: Sequence[Record], expected: Collection[str], is_ragged: bool = False
) -> Iterator[tuple[tuple[int, ...], int]]:
    """Each line's rank as the header: the first with the most expected names, or the first full.

    Rows that are ragged end at their last filled cell, so the header may be wider than most.
    """
    widths = Counter(len(cells) for _, cells in sample)
    if is_ragged and widths:
        usual, count = widths.most_common(1)[0]
        widths.update({width: count - widths[width] for width in widths if width > usual})
    for line, cells in sample:
        names = {fold(cell) for cell in cells if cell.strip()}
        known, several = len(names.intersection(expected)), len(names) > 1
        yield (several and known, several, 0 if known else widths[len(cells)], known, -line), line


def named_rows(header: Sequence[str], body: Iterable[tuple[str, list[str]]]) -> Iterator[Row]:
    """`body` has the place and the cells of each row, none of them longer than the header."""
    spellings: dict[str, str] = {}
    names = [spellings.setdefault(fold(name) or name, name) for name in map(str.strip, header)]
    for (place, cells), (following, _) in pairwise(chain(body, [("", [])])):
        if not following and fold(cells[0]) in ("total", "totals", "grandtotal"):
            say(f"{place} is taken as a row of totals, and left out.")
            return
        if not following and "".join(cells).strip() == "```":  # pasted from a chat
            return
        values: dict[str, str] = {}
        for name, cell in zip_longest(names, cells, fillvalue=""):
            if name and values.setdefault(name, cell) != cell:  # pandas' index has no name
                why = "is the name of two columns that differ. Rename one."
                values[name] = AmbiguousCell.because(values[name], why)
        yield Row(values, place, is_all_text=True)
