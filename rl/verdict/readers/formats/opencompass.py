"""OpenCompass's `predictions/MODEL/BENCHMARK.json`, which holds no grades.

Its numbers start again in each shard, and repeats get their own, so a problem is known by its text.
"""

import re
from collections.abc import Sequence
from pathlib import Path

from rl.core.types import Problem
from rl.tasks.tables import Row, as_text
from rl.verdict.readers import cells
from rl.verdict.readers.collector import Collector
from rl.verdict.readers.types import Sample

NAME = "OpenCompass"
SHARD = re.compile(r"_\d+\Z")


def fits(row: Row) -> bool:
    return cells.has(row, "origin_prompt", "prediction")


def read(files: Sequence[Path], into: Collector) -> None:
    benchmarks = {file: SHARD.sub("", file.stem) for file in files}
    several = len(set(benchmarks.values())) > 1
    for file in files:
        if file.absolute().parent.parent.name == "predictions":
            into.setting("model", file.absolute().parent.name, str(file))
        for row in into.options.read_rows(file, expect=("origin_prompt",)):
            text, given = _question(row), row.get("prediction")
            problem = Problem(cells.id_of_text(text), text, cells.gold_in(row, "gold"))
            accumulator = into.accumulator(problem, row.place, benchmarks[file] if several else "")
            for each in given if isinstance(given, list) else [given]:
                into.add(accumulator, Sample(cells.text_of(each, row, "prediction")))


def _question(row: Row) -> str:
    """Of a chat, the user's last turn."""
    prompt = row.get("origin_prompt")
    if isinstance(prompt, list):
        turns = (Row(each, row.place) for each in prompt if isinstance(each, dict))
        asked = [turn for turn in turns if turn.get("role") in ("HUMAN", "user")]
        prompt = (asked[-1].get("prompt") or asked[-1].get("content")) if asked else None
    if not (text := as_text(prompt)):
        raise cells.refusal(row, "`origin_prompt` has no question. Give each row one.")
    return text
