"""Checkpoints that appear whole or not at all, and that are checked before they are trusted."""

import zlib
from collections.abc import Sequence
from pathlib import Path

from rl.core.console import warn
from rl.core.ranks import RANK, WORLD, gather, on_first_rank
from rl.core.store.files import (
    Json,
    discard,
    draft_of,
    publish,
    read_json,
    read_rows,
    remove,
    write_json,
    write_rows,
)
from rl.core.store.layout import RunFolder
from rl.core.types import UserError

KEPT = 2
MANIFEST = "manifest.json"
STOPPED = "stopped"  # marks the metrics of a step at which training stopped for lack of a gradient


def _checksum(path: Path) -> int:
    checksum = 0
    with path.open("rb") as file:
        while block := file.read(2**22):
            checksum = zlib.crc32(block, checksum)
    return checksum


@on_first_rank
def _files_by_size(folder: Path) -> list[str]:
    sizes = {path: path.stat().st_size for path in folder.rglob("*") if path.is_file()}
    largest_first = sorted(sizes, key=lambda path: (-sizes[path], path))
    return [path.relative_to(folder).as_posix() for path in largest_first]


def _checksums(folder: Path, names: Sequence[str]) -> dict[str, int]:
    """Returns the checksums of these files, whose reading the ranks share.

    When the names are in order of size, each rank gets one of the optimiser's shards.
    """
    own = {name: _checksum(folder / name) for name in names[RANK::WORLD]}
    checksums: dict[str, int] = {}
    for of_rank in gather(own):
        checksums.update(of_rank)
    return checksums


def keep_checkpoint(run: RunFolder, step: int, layout: str) -> None:
    """Moves what the trainer has saved into place. Every rank must call it.

    `layout` says how the checkpoint is split over ranks.
    """
    saved = run.staging / f"checkpoint-{step}"
    checksums = _checksums(saved, _files_by_size(saved))
    _move_into_place(run, step, saved, {"layout": layout, "crc32": checksums})


@on_first_rank
def _move_into_place(run: RunFolder, step: int, saved: Path, manifest: Json) -> None:
    write_json(saved / MANIFEST, manifest)
    target = run.checkpoint(step)
    remove(draft_of(target))
    saved.rename(draft_of(target))
    publish(target)
    for old in run.checkpoint_steps()[:-KEPT]:
        discard(run.checkpoint(old))


def _damage(checkpoint: Path) -> str | None:
    """Returns what is wrong with a checkpoint, or None if it matches its manifest."""
    present = _files_by_size(checkpoint)
    if MANIFEST not in present:
        return f"{MANIFEST} is missing"
    try:
        expected = on_first_rank(read_json)(checkpoint / MANIFEST)["crc32"]
    except (UserError, KeyError):
        return f"{MANIFEST} cannot be read"
    found = _checksums(checkpoint, [name for name in present if name in expected])
    for name, checksum in expected.items():
        if name not in found:
            return f"{Path(name).name} is missing"
        if found[name] != checksum:
            return f"{name} has changed"
    return None


def stopped_at(run: RunFolder) -> int | None:
    """Returns the run's last step, if training stopped there for lack of a gradient."""
    rows = list(read_rows(run.metrics))
    return rows[-1]["step"] if rows and rows[-1].get(STOPPED) else None


def rewind(run: RunFolder, layout: str) -> int:
    """Returns the step to resume from, and rolls back all after it. Every rank must call it."""
    damaged = {}
    for step in reversed(on_first_rank(run.checkpoint_steps)()):
        damage = _damage(run.checkpoint(step))
        if not damage:
            break
        damaged[run.checkpoint(step)] = damage
    else:
        step = 0
    _roll_back(run, step, damaged, layout)
    return step


@on_first_rank
def _roll_back(run: RunFolder, step: int, damaged: dict[Path, str], layout: str) -> None:
    """Removes the metrics, rollouts and snapshots after `step`, and renames damaged checkpoints.

    `damaged` says what is wrong with each checkpoint after `step`, from the newest down.
    """
    remove(run.staging)
    for draft in run.checkpoints.glob(".*"):
        remove(draft)
    if damaged and not step:
        raise UserError(
            f"Every checkpoint in {run.checkpoints} is damaged ({next(iter(damaged.values()))}). "
            "Restore one from a copy, or delete that folder to train from the start."
        )
    for checkpoint, damage in damaged.items():
        aside = checkpoint.with_name(f"damaged-{checkpoint.name}")
        remove(aside)
        checkpoint.rename(aside)
        warn(f"{checkpoint} is damaged ({damage}). Going back to step {step}; delete {aside}.")
    saved_as = read_json(run.checkpoint(step) / MANIFEST)["layout"] if step else layout
    if saved_as != layout:
        raise UserError(
            f"{run.checkpoint(step)} was saved {saved_as}, and this launch trains {layout}. "
            "Launch it as before, or set out to a new folder."
        )
    write_rows(run.metrics, [row for row in read_rows(run.metrics) if row["step"] <= step])
    if run.rollouts.exists():
        write_rows(run.rollouts, (row for row in read_rows(run.rollouts) if row["step"] <= step))
    for later in run.snapshot_steps():
        if later > step:
            discard(run.snapshot(later))
