"""What a user's own script often writes: a row for a problem, with a list of its responses."""

from collections.abc import Iterable, Sequence
from pathlib import Path

from rl.core import Problem
from rl.results import cells
from rl.results.accumulator import Sample
from rl.results.collector import Collector
from rl.tables import Row, nested

NAME = "listed"
TEXTS = ("responses", "generations", "completions", "outputs")
GRADES = ("correct", "is_correct", "correctness")


def fits(row: Row) -> bool:
    column = row.find(TEXTS)
    return bool(column and isinstance(nested(row.get(column)), list))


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
    column, graded = row.find(TEXTS) or TEXTS[0], row.find(GRADES)
    texts = [cells.text_of(text, row, column) for text in cells.list_in(row, column)]
    if not graded:
        return [Sample(text) for text in texts]
    grades = cells.list_in(row, graded, len(texts))
    return [
        Sample(text, cells.grade_in(grade, row, graded))
        for text, grade in zip(texts, grades, strict=True)
    ]
