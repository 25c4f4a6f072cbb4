"""What this folder adds to the core."""

from rl.methods.puzzles.blocks import BlocksWorld
from rl.methods.puzzles.checkers import CheckerJumping
from rl.methods.puzzles.hanoi import Hanoi
from rl.methods.puzzles.outcomes import OUTCOMES, outcomes_table, summarise_outcomes
from rl.methods.puzzles.river import RiverCrossing
from rl.tasks.base import NAMED
from rl.verdict.readers.hooks import SAMPLE_COUNTS
from rl.verdict.report.topics.levels import LEVEL_TABLES, LevelTable


def register() -> None:
    NAMED["hanoi"] = Hanoi
    NAMED["river-crossing"] = RiverCrossing
    NAMED["checker-jumping"] = CheckerJumping
    NAMED["blocks-world"] = BlocksWorld
    SAMPLE_COUNTS.append(OUTCOMES)
    LEVEL_TABLES.append(LevelTable(summarise_outcomes, outcomes_table))
