"""What this folder adds to the core."""

from rl.methods.interpolation.stage import INTERPOLATE
from rl.training.kinds import KINDS


def register() -> None:
    KINDS["interpolate"] = INTERPOLATE
