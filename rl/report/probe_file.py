"""An evaluation's `probe.jsonl`: what the model answered after its working was edited."""

from collections import defaultdict
from collections.abc import Mapping
from pathlib import Path
from statistics import fmean
from typing import Any

from rl.core import UserError
from rl.runs.files import read_rows

EDITS = ("intact", "corrupt", "cut")
OUTCOMES = ("changed", "correct", "follows")
# By edit and outcome, each problem's share. Rows where the outcome is unknown are left out.
Probe = Mapping[tuple[str, str], Mapping[str, float]]


def _is_whole(row: Any) -> bool:
    return (
        isinstance(row, dict)
        and isinstance(row.get("problem_id"), str)
        and row.get("edit") in EDITS
        and type(row.get("changed")) is type(row.get("correct")) is bool
        and isinstance(row.get("follows"), bool | None)
    )


def read_probe(path: Path) -> Probe:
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
