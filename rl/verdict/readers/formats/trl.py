"""TRL's `completions_STEP.parquet`: a row for each sample, and a column for each reward."""

import re
from collections.abc import Sequence
from pathlib import Path

from rl.core.types import Problem
from rl.tasks.tables import Row
from rl.verdict.readers import cells
from rl.verdict.readers.collector import Collector
from rl.verdict.readers.types import Sample

NAME = "TRL"
ITS_OWN = ("step", "prompt", "completion", "advantage", "image", "images")
SAYS_RIGHT = re.compile("accura|correct", re.IGNORECASE)


def fits(row: Row) -> bool:
    return cells.has(row, "prompt", "completion", "advantage")


def _reward_column(row: Row) -> str:
    rewards = [name for name in row.values if name not in ITS_OWN]
    likely = list(filter(SAYS_RIGHT.search, rewards)) or rewards
    if len(likely) != 1:
        raise row.lacks("one reward that says what is right", "Name it with --column correct=NAME.")
    return likely[0]


def read(files: Sequence[Path], into: Collector) -> None:
    for file in files:
        for row in into.options.read_rows(file, expect=ITS_OWN):
            into.setting("step", row.get("step"), row.place)
            text = cells.id_in(row, "prompt")
            accumulator = into.accumulator(Problem(cells.id_of_text(text), text, ""), row.place)
            grade = cells.reward_as_grade(row, _reward_column(row), into.regrade)
            if grade is not None or into.regrade:  # a reward may pass over a problem
                response = cells.text_of(row.get("completion"), row, "completion")
                into.add(accumulator, Sample(response, grade))
