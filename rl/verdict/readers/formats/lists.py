"""What a user's own script often writes: a row for a problem, with a list of its responses.

A response is text, or an object with the keys that a row of a plain table would have.
"""

from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any

from rl.core.types import Problem
from rl.tasks.tables import Row, nested
from rl.verdict.readers import cells
from rl.verdict.readers.collector import Collector
from rl.verdict.readers.formats import plain
from rl.verdict.readers.types import Sample

NAME = "listed"
TEXTS = ("responses", "generations", "completions", "outputs")
# These may also name the list of all rows in a JSON document, so they do not mark a row.
OTHER_LISTS = ("rollouts", "samples")
GRADES = ("correct", "is_correct", "correctness")


def fits(row: Row) -> bool:
    return _list_column(row) is not None


def _list_column(row: Row) -> str | None:
    for name in (*TEXTS, *OTHER_LISTS):
        if isinstance(nested(row.get(name)), list):
            return name
    return None


def read(files: Sequence[Path], into: Collector) -> None:
    for file in files:
        add_rows(into.options.read_rows(file, expect=(*cells.IDS, *TEXTS)), into)


def add_rows(rows: Iterable[Row], top: Collector) -> None:
    """Those of one file."""
    seen: dict[tuple[Collector, str], str] = {}
    for row in rows:
        problem, into = _problem(row), top.of_model(row)
        cells.once(seen, (into, problem.id), row, f"problem {problem.id!r}")
        into.add(into.accumulator(problem, row.place), *_samples(row))


def _problem(row: Row) -> Problem:
    text, column = cells.question_in(row), row.find(cells.IDS)
    id_ = cells.id_of_text(text) if text and not column else cells.id_in(row, column or "id")
    gold = cells.gold_in(row, row.find([*cells.GOLDS, "answer"]))
    return Problem(id_, text, gold, cells.tags_in(row))


def _samples(row: Row) -> list[Sample]:
    column, graded = _list_column(row) or TEXTS[0], row.find(GRADES)
    entries = cells.list_in(row, column)
    if entries and all(isinstance(entry, dict) for entry in entries):
        samples = _from_objects(entries, row, column)
        if graded and not isinstance(nested(row.get(graded)), list):
            graded = None  # a count of the correct ones, or the like
    else:
        samples = [Sample(cells.text_of(entry, row, column)) for entry in entries]
    if not graded:
        return samples
    grades = cells.list_in(row, graded, len(samples))
    return [
        sample._replace(correct=cells.grade_in(grade, row, graded))
        for sample, grade in zip(samples, grades, strict=True)
    ]


def _from_objects(entries: list[dict[str, Any]], row: Row, column: str) -> list[Sample]:
    objects = [Row(entry, f"{row.place}, {column}.{at}") for at, entry in enumerate(entries)]
    if not objects[0].find([*plain.TEXTS, *plain.GRADES]):
        raise objects[0].lacks("text or grade", f"Name one, as in --column text={column}.NAME.")
    columns = plain.columns_of(objects[0])
    return [plain.sample_in(each, columns) for each in objects]
