"""NeMo-Skills: a file `output-rsN.jsonl` for each seed, in a folder for each benchmark."""

import re
from collections import Counter
from collections.abc import Sequence
from pathlib import Path

from rl.core.types import Problem, UserError
from rl.tasks.tables import Row, as_text
from rl.verdict.readers import cells
from rl.verdict.readers.collector import Collector
from rl.verdict.readers.types import Sample

NAME = "NeMo-Skills"
GRADES = ("symbolic_correct", "is_correct")
# Its judges answer in one of these forms, by benchmark. The group holds the verdict.
VERDICTS = (
    r"judgement\W*:\W*(yes|no)\b",
    r"\\boxed\s*\{\s*(correct|incorrect)\s*\}",
    r"<points>\s*(\d) ?out of 7",
    r"\A([a-d])\Z",
)
ACCEPTED = ("yes", "correct", "6", "7", "a")


def fits(row: Row) -> bool:
    return cells.has(row, "generation", "expected_answer")


def read(files: Sequence[Path], into: Collector) -> None:
    several = len({file.parent for file in files}) > 1
    judged: Counter[bool | None] = Counter()
    for file in files:
        for row in into.options.read_rows(file, expect=("generation", "expected_answer")):
            if not (text := cells.question_in(row)):
                raise row.lacks("problem", "Name its column with --column problem=NAME.")
            gold, own = cells.gold_in(row, "expected_answer"), into.of_model(row)
            problem = Problem(cells.id_of_text(text), text, gold, cells.tags_in(row))
            accumulator = own.accumulator(problem, row.place, file.parent.name if several else "")
            sample = _sample(row)
            # Benchmarks that have a judge are scored by it, and not by the symbolic grade.
            if judgement := row.text("judgement"):
                verdict = _verdict(judgement)
                judged[verdict] += 1
                sample = sample._replace(correct=bool(verdict))
            own.add(accumulator, sample)
    if judged[None] and not into.regrade:
        if judged[None] == judged.total():
            raise UserError(
                f"No `judgement` in {into.path} holds a verdict such as `Judgement: Yes`. "
                "Add --regrade, or name a column of grades with --column correct=NAME."
            )
        into.warnings.append(
            f"Judgements with no verdict in {into.path}: {judged[None]:,}. "
            "They count as wrong, as they do in NeMo-Skills."
        )


def _verdict(judgement: str) -> bool | None:
    for pattern in VERDICTS:
        if found := re.search(pattern, judgement.lower()):
            return found[1] in ACCEPTED
    return None


def _sample(row: Row) -> Sample:
    graded = None if row.text("judgement") else row.find(GRADES)
    finish = row.get("finish_reason")
    return Sample(
        cells.text_of(row.get("generation"), row, "generation"),
        cells.grade_in(row.get(graded), row, graded) if graded else None,
        as_text(row.get("predicted_answer")) if row.find(["predicted_answer"]) else None,
        cells.count_in(row, "num_generated_tokens"),
        finish == "length" if finish else None,
    )
