"""What the probe stores in the trained model's evaluation, and how the report reads it."""

from collections import defaultdict
from collections.abc import Mapping
from pathlib import Path
from statistics import fmean
from typing import Any, TypedDict

from rl.core.store.files import read_rows
from rl.core.types import UserError
from rl.verdict.readers.hooks import EvidenceFile

EDITS = ("intact", "corrupt", "cut")
OUTCOMES = ("changed", "correct", "follows")
# By edit and outcome, each problem's share. Rows where the outcome is unknown are left out.
ProbeRates = Mapping[tuple[str, str], Mapping[str, float]]


class ProbeRow(TypedDict):
    """One edit of one sample's reasoning, and how the model went on from it."""

    problem_id: str
    edit: str
    text: str
    answer: str | None
    correct: bool
    changed: bool  # from the answer of the unedited sample
    follows: bool | None  # the answer is the one that the corrupted step leads to, if that is known


def _is_whole(row: Any) -> bool:
    return (
        isinstance(row, dict)
        and isinstance(row.get("problem_id"), str)
        and row.get("edit") in EDITS
        and all(isinstance(row.get(key), bool) for key in ("changed", "correct"))
        and isinstance(row.get("follows"), bool | None)
    )


def read_probe(path: Path) -> ProbeRates:
    seen: dict[tuple[str, str], dict[str, list[bool]]] = defaultdict(lambda: defaultdict(list))
    for number, row in enumerate(read_rows(path), 1):
        if not _is_whole(row):
            raise UserError(
                f"{path}, row {number} needs a `problem_id`, an `edit` ({', '.join(EDITS)}), and "
                "true or false for `changed`, `correct` and any `follows`. Fix or delete it."
            )
        for outcome in OUTCOMES:
            if row.get(outcome) is not None:
                seen[row["edit"], outcome][row["problem_id"]].append(row[outcome])
    return {key: {id_: fmean(each) for id_, each in rows.items()} for key, rows in seen.items()}


PROBE = EvidenceFile("probe.jsonl", read_probe, is_of_pair=False)
