"""evalscope's `reviews/MODEL/BENCHMARK.jsonl`: a row for each sample, with its score."""

from collections.abc import Sequence
from functools import partial
from pathlib import Path
from typing import Any

from rl.core.types import Problem
from rl.tasks.tables import Row, as_text
from rl.verdict.readers import cells
from rl.verdict.readers.collector import Collector
from rl.verdict.readers.types import Sample

NAME = "evalscope"
SCORE = "sample_score.score"


def fits(row: Row) -> bool:
    return cells.has(row, SCORE)


def read(files: Sequence[Path], into: Collector) -> None:
    several = len({file.stem for file in files}) > 1
    for file in files:
        if file.absolute().parent.parent.name == "reviews":
            into.setting("model", file.absolute().parent.name, str(file))
        # A score such as ROUGE is no grade, even in the rows where it happens to be 0 or 1.
        rows = partial(into.options.read_rows, file, expect=("sample_score",))
        has_grades = all(_main_score(row) in (0, 1, None) for row in rows())
        seen: dict[tuple[str, str], str] = {}
        for row in rows():
            # With `repeats`, each sample has an index of its own, and its problem is its group.
            has_group = row.get("sample_score.group_id") is not None
            id_ = cells.id_in(row, "sample_score.group_id" if has_group else "index")
            if index := row.text("index"):
                cells.once(seen, (id_, index), row, f"index {index}")
            problem = Problem(id_, "", cells.gold_in(row, "target"))
            accumulator = into.accumulator(problem, row.place, file.stem if several else "")
            into.add(accumulator, _sample(row, has_grades))


def _main_score(row: Row) -> Any:
    """Return the metric that `main_score_name` names, or else `acc`, or else the first."""
    metrics = row.get(f"{SCORE}.value")
    if not isinstance(metrics, dict):
        return None
    for name in (row.text(f"{SCORE}.main_score_name"), "acc", *metrics):
        if name in metrics:
            return metrics[name]
    return None


def _sample(row: Row, has_grades: bool) -> Sample:
    score = _main_score(row) if has_grades else None
    return Sample(
        cells.text_of(row.get(f"{SCORE}.prediction"), row, "prediction"),
        None if score is None else bool(score),
        as_text(row.get(f"{SCORE}.extracted_prediction")),
    )
