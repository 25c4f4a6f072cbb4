"""What this folder adds to the core."""

from rl.methods.puzzles.blocks import BlocksWorld
from rl.methods.puzzles.checkers import CheckerJumping
from rl.methods.puzzles.hanoi import Hanoi
from rl.methods.puzzles.river import RiverCrossing
from rl.tasks.base import NAMED


def register() -> None:
    NAMED["hanoi"] = Hanoi
    NAMED["river-crossing"] = RiverCrossing
    NAMED["checker-jumping"] = CheckerJumping
    NAMED["blocks-world"] = BlocksWorld
