"""Moves stale work out of the way. It is kept, where no report reads it."""

import shutil
from collections.abc import Sequence
from itertools import count
from pathlib import Path

from rl.core.console import warn
from rl.core.ranks import on_first_rank
from rl.core.store.layout import EvalFolder


def free_stale_name(parent: Path, name: str) -> Path:
    names = (parent / f"stale-{number}-{name}" for number in count(1))
    return next(path for path in names if not path.exists())


def move_into_stale(root: Path, name: str, record: Path, paths: Sequence[Path]) -> Path:
    """Moves `paths`, in order, into a new subfolder of `root` that gets a copy of `record`."""
    aside = free_stale_name(root, name)
    aside.mkdir()
    shutil.copy(record, aside)
    for path in paths:
        if path.exists():
            target = aside / path.relative_to(root)
            target.parent.mkdir(parents=True, exist_ok=True)
            path.rename(target)
    return aside


def move_aside(folder: EvalFolder, why: str, is_out: bool = False) -> None:
    """Moves a stale evaluation out of the way, and warns why. Only one rank may call it.

    `is_out` says that the folder is the user's `out`, which stays while our files leave it.
    """
    if not folder.root.exists():
        return
    if is_out:
        own = [folder.to_max_k.root, folder.trained_on, folder.samples, folder.problems]
        aside = move_into_stale(folder.root, "eval", folder.record, own)
    else:
        aside = folder.root.rename(free_stale_name(folder.root.parent, folder.root.name))
    warn(f"{folder.root} {why}. Its samples are moved to {aside}.")


@on_first_rank
def set_aside(folder: EvalFolder, why: str = "holds samples of an earlier model") -> None:
    """Does what `move_aside` does, when every rank calls it."""
    move_aside(folder, why)
