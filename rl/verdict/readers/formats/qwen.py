"""`math_eval.py` of Qwen2.5-Math and limit-of-RLVR: a row for a problem, with parallel lists."""

import re
from collections.abc import Sequence
from pathlib import Path

from rl.core.types import Problem
from rl.tasks.tables import Row, as_text
from rl.verdict.readers import cells
from rl.verdict.readers.collector import Collector
from rl.verdict.readers.types import Sample

NAME = "Qwen2.5-Math"
FILE_NAME = re.compile(r"[^_]+_(.+)_-?\d+_seed\d+_t(\d+(?:\.\d+)?)_s\d+_e-?\d+")
STEP = re.compile(r"global_step_(\d+)")


def fits(row: Row) -> bool:
    return cells.has(row, "idx", "code")


def read(files: Sequence[Path], into: Collector) -> None:
    # `idx` restarts in each benchmark's folder. Folders that hold the same questions are seeds.
    homes: dict[tuple[str, str], str] = {}
    several = len({file.parent.name for file in files}) > 1
    for file in files:
        if named := FILE_NAME.match(file.name):
            into.setting("prompt.style", named[1], str(file))
            into.setting("sampling.temperature", float(named[2]), str(file))
        if steps := STEP.findall(str(file)):
            into.setting("step", int(steps[-1]), str(file))
        seen: dict[str, str] = {}
        for row in into.options.read_rows(file, expect=("idx", "code")):
            id_, text = cells.id_in(row, "idx"), row.text("question")
            cells.once(seen, id_, row, f"idx {id_}")
            benchmark = file.parent.name if several else ""
            if text:
                benchmark = homes.setdefault((id_, text), benchmark)
            tags = cells.tags_in(row) | ({"source": benchmark} if benchmark else {})
            problem = Problem(id_, text, cells.gold_in(row, "gt"), tags)
            into.add(into.accumulator(problem, row.place, benchmark), *_samples(row))


def _samples(row: Row) -> list[Sample]:
    texts = cells.list_in(row, "code")
    beside = [cells.list_in(row, name, len(texts)) for name in ("score", "pred", "finish_reason")]
    scored, answered = row.get("score") is not None, row.get("pred") is not None
    return [
        Sample(
            cells.text_of(text, row, "code"),
            cells.grade_in(score, row, "score") if scored else None,
            as_text(answer) if answered else None,
            hit_limit=finish == "length" if finish else None,
        )
        for text, score, answer, finish in zip(texts, *beside, strict=True)
    ]
