"""What is done to a stored evaluation as a whole."""

from rl.core.console import warn
from rl.core.ranks import on_first_rank
from rl.core.store.layout import EvalFolder


@on_first_rank
def set_aside(folder: EvalFolder, why: str = "holds samples of an earlier model") -> None:
    """The samples are kept, where no report reads them."""
    if folder.root.exists():
        names = (folder.root.with_name(f"stale-{n}-{folder.root.name}") for n in range(1, 10**6))
        aside = folder.root.rename(next(name for name in names if not name.exists()))
        warn(f"{folder.root} {why}. They are moved to {aside}.")
