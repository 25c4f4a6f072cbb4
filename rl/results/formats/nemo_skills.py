"""NeMo-Skills: a file `output-rsN.jsonl` for each seed, in a folder for each benchmark."""

from collections.abc import Sequence
from pathlib import Path

from rl.core import Problem
from rl.results import cells
from rl.results.accumulator import Sample
from rl.results.collector import Collector
from rl.tables import Row, as_text

NAME = "NeMo-Skills"
GRADES = ("symbolic_correct", "is_correct")


def fits(row: Row) -> bool:
    return cells.has(row, "generation", "expected_answer")


def read(files: Sequence[Path], into: Collector) -> None:
    several = len({file.parent for file in files}) > 1
    for file in files:
        for row in into.options.read_rows(file, expect=("generation", "expected_answer")):
            if not (text := cells.question_in(row)):
                raise row.lacks("problem", "Name its column with --column problem=NAME.")
            gold, own = cells.gold_in(row, "expected_answer"), into.of_model(row)
            problem = Problem(cells.id_of_text(text), text, gold, cells.tags_in(row))
            accumulator = own.accumulator(problem, row.place, file.parent.name if several else "")
            own.add(accumulator, _sample(row))


def _sample(row: Row) -> Sample:
    graded, finish = row.find(GRADES), row.get("finish_reason")
    return Sample(
        cells.text_of(row.get("generation"), row, "generation"),
        cells.grade_in(row.get(graded), row, graded) if graded else None,
        as_text(row.get("predicted_answer")) if row.find(["predicted_answer"]) else None,
        cells.count_in(row, "num_generated_tokens"),
        finish == "length" if finish else None,
    )
