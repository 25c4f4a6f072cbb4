"""verl's generation parquet (a row for a problem) and its dumps (a row for a sample).

Neither has an id that can be relied on, and data sets repeat a prompt to sample it more often, so
a problem is known by its text.
"""

from collections.abc import Sequence
from pathlib import Path

from rl.core.types import Problem
from rl.tasks.tables import Row, as_text
from rl.verdict.readers import cells
from rl.verdict.readers.collector import Collector
from rl.verdict.readers.types import Sample

NAME = "verl"


def fits(row: Row) -> bool:
    is_dump = cells.has(row, "input", "output") and row.find(["gts", "score", "acc"])
    return bool(is_dump) or cells.has(row, "prompt", "responses")


def read(files: Sequence[Path], into: Collector) -> None:
    for file in files:
        for row in into.options.read_rows(file, expect=("input", "output", "prompt", "responses")):
            if "output" in row.values or not row.find(["responses"]):
                _read_dumped(row, into)
            else:
                _read_generated(row, into)


def _read_generated(row: Row, into: Collector) -> None:
    if not (text := cells.question_in(Row({"prompt": row.get("prompt")}, row.place))):
        raise cells.refusal(row, "`prompt` is neither text nor one user message. Make it one.")
    gold = cells.gold_in(row, "reward_model.ground_truth")
    problem = Problem(cells.id_of_text(text), text, gold, cells.tags_in(row))
    texts = [cells.text_of(each, row, "responses") for each in cells.list_in(row, "responses")]
    into.add(into.accumulator(problem, row.place), *map(Sample, texts))


def _read_dumped(row: Row, into: Collector) -> None:
    into.setting("step", row.get("step"), row.place)
    text = cells.id_in(row, "input")
    if not row.find(["output"]):
        raise cells.refusal(row, "no `output`. Give each row one.")
    problem = Problem(cells.id_of_text(text), text, cells.gold_in(row, "gts"))
    accumulator = into.accumulator(problem, row.place, prompt=text)
    answer = as_text(row.get("pred")).removeprefix("[INVALID]") if "pred" in row.values else None
    output = cells.text_of(row.get("output"), row, "output")
    into.add(accumulator, Sample(output, _grade(row, into.regrade), answer))


def _grade(row: Row, regrade: bool) -> bool | None:
    """`score` is a reward, which may be shaped, so `acc` comes first."""
    column = "score" if row.get("acc") is None else "acc"
    return cells.reward_as_grade(row, column, regrade)
