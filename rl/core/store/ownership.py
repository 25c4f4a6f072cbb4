"""Tells the files of a run or an evaluation from a user's files of the same names.

Ours are known by their fields, so the folders of every release count as ours.
"""

import json
from collections.abc import Iterable, Sequence
from pathlib import Path

from rl.core.store.layout import EvalFolder, RunFolder
from rl.core.types import UserError

# The fields of each record, and of the first row of each file of rows.
FIELDS = {
    "run.json": {"format", "recipe"},
    "eval.json": {"format", "model"},
    "wandb.json": {"id"},
    "problems.jsonl": {"problem_id", "problem", "gold", "tags"},
    "samples.jsonl": {"problem_id", "sample", "text", "correct"},
    "metrics.jsonl": {"step", "seconds"},
    "rollouts.jsonl": {"step", "problem", "gold", "text", "correct", "reward"},
    "failed-batch.jsonl": {"problem", "gold", "text"},
}


def refuse_to_replace(paths: Sequence[Path], fix: str = "set out to a new folder") -> None:
    """Raises a `UserError` that names these files of the user's, if there are any."""
    if not paths:
        return
    names = ", ".join(map(str, paths))
    them = "them" if len(paths) > 1 else "it"
    raise UserError(
        f"rlvr-lab would replace {names}, which it did not write or which you have edited. "
        f"Move {them}, or {fix}."
    )


def _is_ours(path: Path) -> bool:
    """Returns whether a record, or the first row of a file of rows, has the fields of ours."""
    if not path.is_file():
        return False
    has_rows = path.suffix == ".jsonl"
    with path.open("rb") as file:
        start = next(filter(bytes.strip, file), b"") if has_rows else file.read()
    try:
        fields = json.loads(start)
    except ValueError:
        # A kill or a fault may have damaged one of ours. Its reader then mends it, or says how to.
        return not start.strip(b"\0") or start.startswith(b"{")
    return isinstance(fields, dict) and FIELDS[path.name] <= fields.keys()


def not_ours(paths: Iterable[Path]) -> list[Path]:
    """Returns those of these records and files of rows that exist without our fields."""
    return [path for path in paths if path.exists() and not _is_ours(path)]


def foreign_to_evaluation(folder: EvalFolder, was_begun: bool) -> list[Path]:
    """Returns the user's files that an evaluation in this folder would write to.

    The problems are written just before the record. `was_begun` says that we have worked here
    before, and so may have been killed between the two.
    """
    if folder.record.exists():
        return not_ours([folder.record, folder.problems, folder.samples])
    if was_begun and not folder.samples.exists():
        return not_ours([folder.problems])
    return [path for path in (folder.problems, folder.samples) if path.exists()]


def _is_completed_model(run: RunFolder, path: Path) -> bool:
    """Returns whether this holds our links to a checkpoint, which may precede the run's record."""
    is_named_so = path == run.completed(path.name.removesuffix("-model"))
    return is_named_so and any(file.is_symlink() for file in path.glob("*"))


def foreign_to_run(run: RunFolder, written: Iterable[Path]) -> list[Path]:
    """Returns the user's files that a run in this folder would write to.

    `written` are the files of rows that this kind of run writes. The record is written first,
    so nothing in a folder without one is ours, except evaluations with their own records.
    """
    paths = sorted(run.evaluations.glob("*"))
    evaluations = [EvalFolder(path) for path in paths if not _is_completed_model(run, path)]
    if run.record.exists():
        found = not_ours([run.record, *written])
    else:
        folders = [run.model, run.start, run.checkpoints, run.snapshot(0).parent]
        found = [path for path in (*folders, run.metrics, run.data, *written) if path.exists()]
        if run.evaluations.is_file() or not all(each.record.exists() for each in evaluations):
            return [*dict.fromkeys(found), run.evaluations]
    for evaluation in evaluations:
        if not evaluation.root.name.startswith((".", "stale-")):
            found += foreign_to_evaluation(evaluation, was_begun=True)
    return list(dict.fromkeys(found))
