"""NeMo Gym's rollouts: a row for each sample, with a request and a reply of the Responses API."""

from collections.abc import Sequence
from pathlib import Path

from rl.core.types import Problem
from rl.tasks.tables import Row, as_text
from rl.verdict.readers import cells
from rl.verdict.readers.collector import Collector
from rl.verdict.readers.types import Sample

NAME = "NeMo Gym"
REQUEST = "responses_create_params"


def fits(row: Row) -> bool:
    return cells.has(row, REQUEST, "response")


def read(files: Sequence[Path], into: Collector) -> None:
    failed = 0
    for file in files:
        for row in into.options.read_rows(file, expect=(REQUEST, "response")):
            # It sets `mask_sample` where the environment failed, and the reward means nothing.
            if row.get("mask_sample") or row.get("response.error") or not row.get("response"):
                failed += 1
                continue
            into.setting("model", row.get("response.model"), row.place)
            into.setting("sampling.temperature", row.get(f"{REQUEST}.temperature"), row.place)
            text = _question(row)
            gold = cells.gold_in(row, row.find(["expected_answer", *cells.GOLDS, "answer"]))
            problem = Problem(cells.id_of_text(text), text, gold, cells.tags_in(row))
            into.add(into.accumulator(problem, row.place), _sample(row, into.regrade))
    into.note_failed_samples(failed)


def _items(row: Row, column: str) -> list[Row]:
    return [Row(item, row.place) for item in cells.list_in(row, column) if isinstance(item, dict)]


def _text(item: Row, column: str) -> str:
    """Return a cell that is either text or a list of parts that hold text."""
    if not isinstance(item.get(column), list):
        return cells.text_of(item.get(column), item, column)
    return "".join(cells.text_of(part.get("text"), part, column) for part in _items(item, column))


def _question(row: Row) -> str:
    """Join the request's turns. A system message may differ by model, so it is left out."""
    column = f"{REQUEST}.input"
    if isinstance(row.get(column), list):
        turns = [turn for turn in _items(row, column) if turn.get("role") in ("user", "assistant")]
        text = "\n\n".join(_text(turn, "content") for turn in turns).strip()
    else:
        text = row.text(column)
    if not text:
        raise cells.refusal(row, f"`{column}` has no question. Give each row one.")
    return text


def _sample(row: Row, regrade: bool) -> Sample:
    pieces = []
    for item in _items(row, "response.output"):
        if item.get("type") == "reasoning":
            if reasoning := _text(item, "content") or _text(item, "summary"):
                pieces.append(f"<think>{reasoning}</think>")
        elif item.get("role") == "assistant":
            pieces.append(_text(item, "content"))
    is_cut = row.get("response.incomplete_details.reason") == "max_output_tokens"
    return Sample(
        "\n".join(pieces),
        cells.reward_as_grade(row, "reward", regrade),
        as_text(row.get("extracted_answer")) if row.find(["extracted_answer"]) else None,
        cells.count_in(row, "response.usage.output_tokens"),
        is_cut if is_cut or row.get("response.status") else None,
    )
