"""Any other layout, by the columns that the user names. A name may look inside a cell."""

from collections.abc import Mapping, Sequence
from itertools import chain
from pathlib import Path

from rl.tasks.tables import Row, nested
from rl.verdict.readers import cells
from rl.verdict.readers.collector import Collector
from rl.verdict.readers.formats import lists, plain

NAME = "named"


def fits(row: Row) -> bool:
    """It is never guessed."""
    return False


def _renamed(row: Row, columns: Mapping[str, str]) -> Row:
    """With the names that `plain` and `lists` look for first. Other roles keep their usual ones."""
    values = {**row.values}
    for role, name in columns.items():
        if not row.find([name]):
            raise row.lacks(name, f"Check --column {role}={name}.")
        values["problem_id" if role == "id" else role] = row.get(name)
    if "text" in columns and isinstance(nested(values["text"]), list):
        values[lists.TEXTS[0]] = values.pop("text")
    renamed = Row(values, row.place)
    if "id" not in columns and ("problem" in columns or not row.find(cells.IDS)):
        if not (text := cells.question_in(renamed)):
            raise row.lacks("id", "Name it with --column id=NAME, or its text with problem=NAME.")
        values["problem_id"] = cells.id_of_text(text)
    return renamed


def read(files: Sequence[Path], into: Collector) -> None:
    columns = into.options.columns
    for file in files:
        rows = (_renamed(row, columns) for row in into.options.read_rows(file, columns.values()))
        if first := next(rows, None):
            is_listed = lists.fits(first) and "text" not in first.values
            (lists if is_listed else plain).add_rows(chain([first], rows), into)
