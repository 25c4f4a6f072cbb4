"""What this folder adds to the core."""

from rl.methods.latent.stage import LATENT
from rl.training.kinds import KINDS


def register() -> None:
    KINDS["latent"] = LATENT
