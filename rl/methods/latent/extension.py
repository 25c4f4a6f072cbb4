"""What this folder adds to the core."""

from rl.methods.latent.stage import LATENT
from rl.methods.latent.sudoku import Sudoku
from rl.tasks.base import NAMED
from rl.training.kinds import KINDS


def register() -> None:
    KINDS["latent"] = LATENT
    NAMED["sudoku"] = Sudoku
