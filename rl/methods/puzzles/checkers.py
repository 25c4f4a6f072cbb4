"""Checker jumping: two colours swap ends, past one gap."""

import random
from dataclasses import dataclass
from typing import ClassVar, Literal

from rl.methods.puzzles.base import Board, Move, Puzzle

GAP = "_"
RULES = (
    "Checker jumping. Swap the two colours. A checker moves only away from the end where it "
    "began: it slides into the gap beside it, or jumps one of the other colour into the gap. "
    "Positions count from 0. Write each move on a line, as: colour from to."
)


@dataclass
class CheckerRow:
    cells: list[str]

    def __post_init__(self) -> None:
        self.goal, self.forward = self.cells[::-1], {self.cells[0]: 1, self.cells[-1]: -1}

    def options(self, colour: str) -> list[Move]:
        gap, step, cells = self.cells.index(GAP), self.forward.get(colour, 0), self.cells
        sources = [gap - step, *[gap - 2 * step] * (cells[(gap - step) % len(cells)] != colour)]
        fitting = (at for at in sources if step and 0 <= at < len(cells) and cells[at] == colour)
        return [(colour, str(at), str(gap)) for at in fitting]

    def play(self, move: Move) -> bool:
        if is_legal := move in self.options(move[0]):
            self.cells[int(move[1])], self.cells[int(move[2])] = GAP, move[0]
        return is_legal

    @property
    def is_solved(self) -> bool:
        return self.cells == self.goal


class CheckerJumping(Puzzle):
    name: Literal["checker-jumping"] = "checker-jumping"
    unit: ClassVar[str] = "checker"

    def generate(self, pieces: int, letters: str, rng: random.Random) -> tuple[str, list[Move]]:
        colours = rng.sample(letters, 2)
        row = CheckerRow([*colours[0] * pieces, GAP, *colours[1] * pieces])
        text, moves = f"{RULES}\n{' '.join(row.cells)}", []
        # The colours take turns, with runs of moves that grow to `pieces` and shrink again.
        runs = [*range(1, pieces + 1), pieces, *range(pieces, 0, -1)]
        for turn, run in enumerate(runs):
            for _ in range(run):
                moves.append(row.options(colours[turn % 2])[0])
                row.play(moves[-1])
        return text, moves

    def board(self, text: str) -> Board:
        return CheckerRow(text.splitlines()[-1].split())
