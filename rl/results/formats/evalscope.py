"""evalscope's `reviews/MODEL/BENCHMARK.jsonl`: a row for each sample, with its score."""

from collections.abc import Sequence
from pathlib import Path

from rl.core import Problem
from rl.results import cells
from rl.results.accumulator import Sample
from rl.results.collector import Collector
from rl.tables import Row, as_text

NAME = "evalscope"
SCORE = "sample_score.score"


def fits(row: Row) -> bool:
    return cells.has(row, SCORE)


def read(files: Sequence[Path], into: Collector) -> None:
    several = len({file.stem for file in files}) > 1
    for file in files:
        if file.absolute().parent.parent.name == "reviews":
            into.setting("model", file.absolute().parent.name, str(file))
        for row in into.options.read_rows(file, expect=("sample_score",)):
            # With `repeats`, each sample has an index of its own, and its problem is its group.
            has_group = row.get("sample_score.group_id") is not None
            id_ = cells.id_in(row, "sample_score.group_id" if has_group else "index")
            problem = Problem(id_, "", cells.gold_in(row, "target"))
            accumulator = into.accumulator(problem, row.place, file.stem if several else "")
            into.add(accumulator, _sample(row, into.regrade))


def _sample(row: Row, regrade: bool) -> Sample:
    metrics = row.get(f"{SCORE}.value")
    names = list(metrics) if isinstance(metrics, dict) else []
    name = "acc" if "acc" in names else names[0] if len(names) == 1 else None
    return Sample(
        cells.text_of(row.get(f"{SCORE}.prediction"), row, "prediction"),
        cells.reward_as_grade(row, f"{SCORE}.value.{name}", regrade) if name else None,
        as_text(row.get(f"{SCORE}.extracted_prediction")),
    )
