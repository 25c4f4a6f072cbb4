"""What the puzzles share: instances with names that no other split has, and replaying moves."""

import random
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Annotated, ClassVar, Protocol

from pydantic import Field, PositiveInt

from rl.core.schema import NonEmpty
from rl.core.types import Problem, Split, stable_hash
from rl.rewards import Verdict
from rl.rewards.thinking import after_thinking
from rl.rewards.verdict import Reason
from rl.tasks.base import Generated, VerdictWithNotes, round_robin
from rl.tasks.marks import stated

Move = tuple[str, ...]
PieceCounts = NonEmpty[Annotated[int, Field(ge=1, le=14)]]
LETTERS: dict[Split, str] = {"train": "ABCDEFGHJKLMNP", "validation": "QRSTU", "test": "VWXYZ"}
FILLERS = {"move", "moves", "from", "to", "and", "disk", "peg", "block", "stack", "position"}
_NAME = re.compile(r"[A-Za-z]?\d*")
_NOT_MOVES = re.compile(r"#.*|```\w*|^\s*\d+[.):] ", re.MULTILINE)


class Board(Protocol):
    def play(self, move: Move) -> bool:
        """Whether it is legal. If not, the board is not used again."""

    @property
    def is_solved(self) -> bool: ...


@dataclass(frozen=True)
class Replayed(VerdictWithNotes):
    outcome: str  # solved, illegal, unfinished or unparsed
    first_illegal: int | None = None  # counted from 1
    moves: int = 0

    def notes(self, is_truncated: bool) -> dict[str, object]:
        """A wrong move stays one, however the response ended, unless the limit cut it short."""
        if self.first_illegal and not (is_truncated and self.first_illegal == self.moves):
            return {"outcome": self.outcome, "first_illegal": self.first_illegal}
        return {"outcome": "truncated" if is_truncated and not self.correct else self.outcome}


def read_moves(answer: str) -> list[Move]:
    """One on each line, or in the paper's form: `moves = [[1, 0, 2], [2, 0, 1]]`."""
    parts = re.split(r"[\n;\])]", _NOT_MOVES.sub("", answer))
    words = (re.findall(r"\w+", part) for part in parts)
    moves = (tuple(word for word in each if word.lower() not in FILLERS) for each in words)
    # A name is a letter, a number or both. A line with any other word is prose.
    return [move for move in moves if move and all(_NAME.fullmatch(word) for word in move)]


def replay(board: Board, moves: Sequence[Move], arity: int | None) -> tuple[str, int | None]:
    for number, move in enumerate(moves, 1):
        if arity and len(move) != arity:
            return "unparsed", None
        if not board.play(move):
            return "illegal", number
    return "solved" if board.is_solved else "unfinished" if moves else "unparsed", None


class Puzzle(Generated):
    """A subclass generates an instance with its solution, and sets up the board from that text."""

    pieces: PieceCounts = (1, 2, 3, 4)
    """Disks, pairs, checkers of each colour or blocks: one level for each."""
    test_pieces: PieceCounts | None = None
    """Levels for validation and test, if they differ from training's."""
    size: PositiveInt = 1000
    """Problems in each split. Small levels run out sooner."""

    unit: ClassVar[str]
    arity: ClassVar[int | None] = 3  # the words in a move
    max_misses: ClassVar[int] = 250
    votes_by_text: ClassVar[bool] = True
    few_shot: ClassVar[str] = "{problem}\nMoves, with ; between them:"

    def generate(self, pieces: int, letters: str, rng: random.Random) -> tuple[str, list[Move]]:
        raise NotImplementedError

    def board(self, text: str) -> Board:
        raise NotImplementedError

    def make_split(self, split: Split) -> Sequence[Problem]:
        sizes = self.pieces if split == "train" else self.test_pieces or self.pieces
        # Each split has its own letters, so no draw belongs to another.
        levels = [self.distinct(self._draws(split, pieces), None) for pieces in sorted(set(sizes))]
        return round_robin(levels, self.size)

    def _draws(self, split: Split, pieces: int) -> Iterator[Problem]:
        rng = random.Random(stable_hash(self.unit, split, pieces))
        tags = {"difficulty": f"{pieces} {self.unit}{'s' * (pieces > 1)}"}
        while True:
            text, moves = self.generate(pieces, LETTERS[split], rng)
            id_ = f"{self.unit}-{pieces}-{stable_hash(text) % 16**10:010x}"
            yield Problem(id_, text, "\n".join(map(" ".join, moves)), tags)

    def grade(self, response: str, problem: Problem) -> Verdict:
        if (text := after_thinking(response)) is None:
            return Replayed(False, 0.0, None, "unclosed_thinking", "unparsed")
        answer = stated(text, self.answer == "first", one_line=False)
        listed = re.findall(r"moves\s*=\s*\[(?:[^\[\]]|\[[^\[\]]*\])*", answer)
        moves = read_moves(answer := listed[-1] if listed else answer)
        outcome, illegal = replay(self.board(problem.text), moves, self.arity)
        if outcome == "unparsed":
            return Replayed(False, 0.0, None, "no_answer", outcome)
        solved = outcome == "solved"
        reason: Reason = "match" if solved else "mismatch"
        return Replayed(solved, float(solved), answer, reason, outcome, illegal, len(moves))
