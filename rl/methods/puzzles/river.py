"""River crossing, with a boat that is always large enough."""

import random
import re
from collections import deque
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache
from itertools import combinations
from typing import ClassVar, Literal

from rl.methods.puzzles.base import Board, Move, Puzzle

People = frozenset[int]  # an agent is n, and their actor is -n
RULES = (
    "River crossing. Take everyone across, in a boat that cannot go empty. On either bank and in "
    "the boat, an actor may be with another agent only if their own, of the same number, is there. "
    "Write each crossing on a line, as the names of those in the boat."
)
_ASKED = re.compile(r"Actors: (.+)\. Agents: (.+)\. The boat holds")


def capacity(pairs: int) -> int:
    """The paper's boat of 3 has no solution for six pairs or more."""
    return 2 if pairs <= 3 else 3 if pairs <= 5 else 4


def _is_safe(group: People) -> bool:
    return all(-one in group for one in group if one < 0) or all(one < 0 for one in group)


def _crossed(here: People, there: People, boat: People) -> tuple[People, People] | None:
    """The boat's new bank and the other, if that is allowed."""
    banks = there | boat, here - boat
    fits = 0 < len(boat) <= capacity(len(here | there) // 2) and boat <= here
    return banks if fits and all(map(_is_safe, (boat, *banks))) else None


def _everyone(pairs: int) -> People:
    return frozenset(range(-pairs, pairs + 1)) - {0}


@cache
def _solution(pairs: int) -> Sequence[tuple[int, ...]]:
    if capacity(pairs) == 4:  # the first pair ferries each of the others
        return [boat for n in range(2, pairs + 1) for boat in ((-1, 1, -n, n), (-1, 1))][:-1]
    start = _everyone(pairs), People(), False
    paths: dict[tuple[People, People, bool], list[tuple[int, ...]]] = {start: []}
    queue = deque([start])
    while True:
        here, there, is_across = state = queue.popleft()
        if is_across and not there:
            return paths[state]
        for boat in (b for n in (1, 2, 3) for b in combinations(sorted(here), n)):
            banks = _crossed(here, there, People(boat))
            if banks and (after := (*banks, not is_across)) not in paths:
                paths[after] = [*paths[state], boat]
                queue.append(after)


@dataclass
class Banks:
    names: dict[str, int]
    here: People
    there: People = frozenset()
    is_across: bool = False

    def play(self, move: Move) -> bool:
        boat = People(self.names.get(name, 0) for name in move)
        if len(boat) < len(move) or not (banks := _crossed(self.here, self.there, boat)):
            return False
        (self.here, self.there), self.is_across = banks, not self.is_across
        return True

    @property
    def is_solved(self) -> bool:
        return self.is_across and not self.there


class RiverCrossing(Puzzle):
    name: Literal["river-crossing"] = "river-crossing"
    unit: ClassVar[str] = "pair"
    arity: ClassVar[int | None] = None

    def generate(self, pieces: int, letters: str, rng: random.Random) -> tuple[str, list[Move]]:
        actor, agent = rng.sample(letters, 2)

        def name(one: int) -> str:
            return f"{agent}{one}" if one > 0 else f"{actor.lower()}{-one}"

        actors, agents = (" ".join(name(s * (n + 1)) for n in range(pieces)) for s in (-1, 1))
        asked = f"Actors: {actors}. Agents: {agents}. The boat holds {capacity(pieces)}."
        return f"{RULES}\n{asked}", [tuple(map(name, boat)) for boat in _solution(pieces)]

    def board(self, text: str) -> Board:
        ((actors, agents),) = _ASKED.findall(text)
        names = {name: -n for n, name in enumerate(actors.split(), 1)}
        names |= {name: n for n, name in enumerate(agents.split(), 1)}
        return Banks(names, People(names.values()))
