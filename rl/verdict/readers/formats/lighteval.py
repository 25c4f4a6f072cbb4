"""lighteval's details: three struct columns in 0.13, and flat columns in 0.9."""

import re
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from rl.core.types import Problem
from rl.tasks.tables import Row, nested
from rl.verdict.readers import cells
from rl.verdict.readers.collector import Collector
from rl.verdict.readers.types import Sample

NAME = "lighteval"
FILE_NAME = re.compile(r"details_(.+)_\d{4}-\d\d-\d\dT")
MODEL = re.compile(r".*/details/(.+)/\d{4}-\d\d-\d\dT[^/]*/[^/]+")


def fits(row: Row) -> bool:
    return cells.has(row, "doc", "model_response") or cells.has(row, "example", "predictions")


def read(files: Sequence[Path], into: Collector) -> None:
    for file in files:
        if model := MODEL.fullmatch(file.absolute().as_posix()):
            into.setting("model", model[1], str(file))
        task = named[1] if (named := FILE_NAME.match(file.name)) else ""
        seen: dict[tuple[str, str], str] = {}
        for row in into.options.read_rows(file, expect=("doc", "example")):
            if row.find(["model_response"]):
                _read_nested(row, into, seen)
            else:
                _read_flat(row, into, task)


def _read_nested(row: Row, into: Collector, seen: dict[tuple[str, str], str]) -> None:
    id_, task = cells.id_in(row, "doc.id"), row.text("doc.task_name")
    cells.once(seen, (task, id_), row, f"doc.id {id_}")
    processed = "model_response.text_post_processed"
    texts = _texts(row, processed if row.get(processed) else "model_response.text")
    golds = _golds(row, _chosen(row, "doc.choices", "doc.gold_index"))
    problem = Problem(id_, row.text("doc.query"), golds[0] if golds else "")
    accumulator = into.accumulator(problem, row.place, task, _prompt(row), golds)
    tokens = row.get("model_response.output_tokens") or []
    for index, text in enumerate(texts):
        ids = tokens[index] if len(tokens) == len(texts) else None
        length = len(ids) if ids and isinstance(ids, list) else None
        into.add(accumulator, Sample(text, tokens=length))


def _read_flat(row: Row, into: Collector, task: str) -> None:
    text, texts = cells.id_in(row, "example"), _texts(row, "predictions")
    golds = _golds(row, nested(row.get("gold")) or _chosen(row, "choices", "gold_index"))
    problem = Problem(cells.id_of_text(text), text, golds[0] if golds else "")
    into.add(into.accumulator(problem, row.place, task, _prompt(row), golds), *map(Sample, texts))


def _prompt(row: Row) -> str:
    prompt = row.get("model_response.input") or row.get("full_prompt")
    return prompt if isinstance(prompt, str) else ""


def _texts(row: Row, column: str) -> list[str]:
    texts = cells.list_in(row, column)
    if len(texts) == 1 and isinstance(texts[0], list):
        texts = texts[0]
    if not texts or not all(isinstance(text, str) for text in texts):
        raise cells.refusal(row, f"`{column}` holds no sampled text. Run a generative task.")
    return texts


def _chosen(row: Row, choices_column: str, index_column: str) -> list[Any]:
    choices, index = nested(row.get(choices_column)) or [], row.get(index_column)
    indices = index if isinstance(index, list) else [index]
    return [choices[at] for at in indices if isinstance(at, int) and 0 <= at < len(choices)]


def _golds(row: Row, values: Any) -> list[str]:
    values = values if isinstance(values, list) else [values]
    flat = [each for value in values for each in (value if isinstance(value, list) else [value])]
    golds = (cells.gold_in(Row({"gold": value}, row.place), "gold") for value in flat)
    return [gold for gold in golds if gold]
