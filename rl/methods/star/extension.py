"""What this folder adds to the core."""

from rl.methods.star.rejection_sampling import COLLECT
from rl.training.kinds import KINDS


def register() -> None:
    KINDS["collect"] = COLLECT
