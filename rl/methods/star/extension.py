"""What this folder adds to the core."""

from rl.core.store.layout import PREPARED
from rl.methods.star.rejection_sampling import COLLECT
from rl.training.kinds import KINDS


def register() -> None:
    KINDS["collect"] = COLLECT
    PREPARED.extend(["eval/collect", "eval/hinted"])
