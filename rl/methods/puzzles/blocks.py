"""Blocks world, on three stacks."""

import random
import re
from collections.abc import Iterator
from dataclasses import dataclass
from typing import ClassVar, Literal

from rl.methods.puzzles.base import Board, Move, Puzzle

Stacks = list[list[str]]
RULES = (
    "Blocks world. Stacks 0, 1 and 2 are listed from the bottom up, and only a top block moves. "
    "Write each move on a line, as: block from to."
)


def _solution(stacks: Stacks, goal: Stacks) -> Iterator[Move]:
    """Each stack in turn, from the bottom up. It is not the shortest."""

    def shift(source: int, target: int) -> Move:
        stacks[target].append(stacks[source].pop())
        return stacks[target][-1], str(source), str(target)

    for target, wanted in enumerate(goal):
        for height, block in enumerate(wanted):
            if stacks[target][height : height + 1] == [block]:
                continue
            while len(stacks[target]) > height:
                yield shift(target, (target + 1) % 3)
            source = next(at for at in range(3) if block in stacks[at])
            while stacks[source][-1] != block:
                yield shift(source, 3 - source - target)
            yield shift(source, target)


@dataclass
class BlockStacks:
    stacks: Stacks
    goal: Stacks

    def play(self, move: Move) -> bool:
        named = dict(zip("012", self.stacks, strict=True))
        source, target = named.get(move[1]), named.get(move[2])
        if not source or target is None or source is target or source[-1] != move[0]:
            return False
        target.append(source.pop())
        return True

    @property
    def is_solved(self) -> bool:
        return self.stacks == self.goal


class BlocksWorld(Puzzle):
    name: Literal["blocks-world"] = "blocks-world"
    unit: ClassVar[str] = "block"

    def generate(self, pieces: int, letters: str, rng: random.Random) -> tuple[str, list[Move]]:
        letter = rng.choice(letters)

        def scattered() -> Stacks:
            stacks: Stacks = [[], [], []]
            for number in rng.sample(range(1, pieces + 1), pieces):
                rng.choice(stacks).append(f"{letter}{number}")
            return stacks

        start = goal = scattered()
        while goal == start:
            goal = scattered()
        before, after = (" ".join(f"[{' '.join(s)}]" for s in each) for each in (start, goal))
        return f"{RULES}\nStart: {before}\nGoal: {after}", list(_solution(start, goal))

    def board(self, text: str) -> Board:
        stacks = [stack.split() for stack in re.findall(r"\[(.*?)\]", text)]
        return BlockStacks(stacks[:3], stacks[3:])
