"""The Tower of Hanoi."""

import random
import re
from dataclasses import dataclass
from functools import lru_cache
from typing import ClassVar, Literal

from rl.methods.puzzles.base import Board, Move, Puzzle

RULES = (
    "Tower of Hanoi. Disk 1 is the smallest, and none may lie on a smaller one. "
    "Write each move on a line, as: disk from to."
)
_ASKED = re.compile(r"Move (\d+) disks? from (\w+) to (\w+), using (\w+)\.\Z")


def read_hanoi(text: str) -> tuple[int, str, str, str] | None:
    """The disks, and the pegs to start from, end on and spare."""
    found = _ASKED.search(text)
    return (int(found[1]), found[2], found[3], found[4]) if found else None


@lru_cache(maxsize=1024)
def _solution(disks: int, start: str, goal: str, spare: str) -> list[Move]:
    if not disks:
        return []
    before = _solution(disks - 1, start, spare, goal)
    after = _solution(disks - 1, spare, goal, start)
    return [*before, (str(disks), start, goal), *after]


@dataclass
class Pegs:
    pegs: dict[str, list[int]]
    goal: str

    def play(self, move: Move) -> bool:
        disk, source, target = move[0], self.pegs.get(move[1]), self.pegs.get(move[2])
        if not source or target is None or source is target or str(source[-1]) != disk:
            return False
        target.append(source.pop())
        return len(target) < 2 or target[-1] < target[-2]

    @property
    def is_solved(self) -> bool:
        return not any(disks for name, disks in self.pegs.items() if name != self.goal)


class Hanoi(Puzzle):
    name: Literal["hanoi"] = "hanoi"
    unit: ClassVar[str] = "disk"

    def generate(self, pieces: int, letters: str, rng: random.Random) -> tuple[str, list[Move]]:
        start, goal, spare = rng.sample(letters, 3)
        asked = f"Move {pieces} disk{'s' * (pieces > 1)} from {start} to {goal}, using {spare}."
        return f"{RULES}\n{asked}", _solution(pieces, start, goal, spare)

    def board(self, text: str) -> Board:
        found = read_hanoi(text)
        assert found
        disks, start, goal, spare = found
        return Pegs({start: list(range(disks, 0, -1)), goal: [], spare: []}, goal)
