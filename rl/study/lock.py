"""Locks an output folder, so that only one command works in it at a time."""

from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

from filelock import FileLock, Timeout

from rl.core.ranks import RANK, gather, on_first_rank
from rl.core.types import UserError
from rl.study.users_files import LOCK, check_output


def _remove_lock(lock: Path, new_folders: Sequence[Path]) -> None:
    with suppress(OSError):  # a folder that now holds work stays
        lock.unlink()
        for folder in new_folders:
            folder.rmdir()


@on_first_rank
def _take(lock: Path, held: ExitStack, on_refusal: ExitStack) -> None:
    """Takes the lock on the first rank.

    Closing `held` frees it, and closing `on_refusal` removes what was created for it.
    """
    check_output(lock.parent)
    is_new = not lock.exists()
    new_folders = [path for path in lock.parents if not path.exists()]
    lock.parent.mkdir(parents=True, exist_ok=True)
    try:
        held.enter_context(FileLock(lock, timeout=0))
    except Timeout:
        raise UserError(
            f"Another process is working in {lock.parent}. Wait for it, stop it, "
            "or set out to another folder."
        ) from None
    if is_new:
        on_refusal.callback(_remove_lock, lock, new_folders)


@contextmanager
def locked(folder: Path) -> Iterator[None]:
    """Holds `out` for one command, unless that would replace a file of the user's.

    The system frees the lock when its holder dies, so a killed run leaves nothing to clear.
    A refusal takes away the lock and the empty folders that were made for it.
    """
    lock, on_refusal = folder / LOCK, ExitStack()
    with ExitStack() as held:
        _take(lock, held, on_refusal)
        try:
            blind = [rank for rank, sees_lock in gather((RANK, lock.exists())) if not sees_lock]
            if blind:
                raise UserError(
                    f"Ranks {blind} cannot see {folder}. Set out to a folder that all nodes share."
                )
            yield
        except UserError:
            on_refusal.close()
            raise
