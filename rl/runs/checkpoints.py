"""Checkpoints that appear whole or not at all, and that are checked before they are trusted."""

import zlib
from pathlib import Path

from rl.console import warn
from rl.core import UserError
from rl.runs.files import (
    discard,
    draft_of,
    publish,
    read_json,
    read_rows,
    remove,
    write_json,
    write_rows,
)
from rl.runs.layout import RunFolder

KEPT = 2
MANIFEST = "manifest.json"


def _checksum(path: Path) -> int:
    checksum = 0
    with path.open("rb") as file:
        while block := file.read(2**22):
            checksum = zlib.crc32(block, checksum)
    return checksum


def keep_checkpoint(run: RunFolder, step: int, layout: str) -> None:
    """Move what the trainer has saved into place. `layout` says how it is split over ranks."""
    saved, target = run.staging / f"checkpoint-{step}", run.checkpoint(step)
    files = (path for path in saved.rglob("*") if path.is_file())
    checksums = {path.relative_to(saved).as_posix(): _checksum(path) for path in files}
    write_json(saved / MANIFEST, {"layout": layout, "crc32": checksums})
    remove(draft_of(target))
    saved.rename(draft_of(target))
    publish(target)
    for old in run.checkpoint_steps()[:-KEPT]:
        discard(run.checkpoint(old))


def _damage(checkpoint: Path) -> str | None:
    try:
        for name, checksum in read_json(checkpoint / MANIFEST)["crc32"].items():
            if _checksum(checkpoint / name) != checksum:
                return f"{name} has changed"
    except FileNotFoundError as error:
        return f"{Path(error.filename).name} is missing"
    except (UserError, KeyError):
        return f"{MANIFEST} cannot be read"
    return None


def _newest_sound_step(run: RunFolder) -> int:
    damaged = []
    for step in reversed(run.checkpoint_steps()):
        if damage := _damage(run.checkpoint(step)):
            damaged.append((run.checkpoint(step), damage))
            continue
        for checkpoint, damage in damaged:
            aside = checkpoint.with_name(f"damaged-{checkpoint.name}")
            remove(aside)
            checkpoint.rename(aside)
            warn(f"{checkpoint} is damaged ({damage}). Going back to step {step}; delete {aside}.")
        return step
    if damaged:
        raise UserError(
            f"Every checkpoint in {run.checkpoints} is damaged ({damaged[0][1]}). "
            "Restore one from a copy, or delete that folder to train from the start."
        )
    return 0


def rewind(run: RunFolder, layout: str) -> int:
    """The step to resume from, with all that came after it rolled back."""
    remove(run.staging)
    for draft in run.checkpoints.glob(".*"):
        remove(draft)
    step = _newest_sound_step(run)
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
    return step
