"""What a model's controller did in one problem's samples, added up as they stream past."""

from dataclasses import dataclass
from functools import lru_cache

from rewards.quantity import parse_quantity
from rl.core import Problem
from rl.traces import (
    Examined,
    Moves,
    can_examine,
    count_phrases,
    doubted_answer,
    examine,
    has_loop,
    reasoning_of,
)

SAMPLES_READ = 32  # of a problem: rates vary far more between problems than more samples would fix
SHORTEST_WITH_WORKING = 10  # characters
TEXTS_REMEMBERED = 512  # a problem's samples mostly come together


@dataclass(slots=True)
class Conduct:
    """Counts of samples among those `read`, unless a comment says otherwise."""

    read: int = 0
    worked: int = 0
    exact: int = 0  # in one of our formats, and so checked step by step
    checks: int = 0
    backtracks: int = 0
    switches: int = 0
    loops: int = 0
    characters: int = 0  # of working
    corrections: int = 0  # whose outcome is known; a sample may have several
    wrong_to_right: int = 0  # of those
    right_to_wrong: int = 0
    sound: int = 0  # right and sound, among all the samples


@dataclass(frozen=True)
class Reading:
    characters: int
    loops: bool
    moves: Examined | Moves
    doubted: str | None  # in free text, an answer that was stated and then gone back on


@lru_cache(maxsize=TEXTS_REMEMBERED)
def _examined(problem_text: str, text: str) -> Examined | None:
    return examine(problem_text, text)


@lru_cache(maxsize=TEXTS_REMEMBERED)
def _reading(problem_text: str, text: str) -> Reading | None:
    if not (working := reasoning_of(text)):
        return None
    if exact := _examined(problem_text, text):
        return Reading(len(working), has_loop(text), exact, None)
    moves = count_phrases(working)
    doubted = doubted_answer(working) if moves.backtracks else None
    return Reading(len(working), has_loop(text), moves, doubted)


class RunningConduct:
    def __init__(self, problem: Problem, opened_tag: str) -> None:
        self.conduct = Conduct()
        self._problem, self._opened_tag = problem, opened_tag
        self._is_ours = can_examine(problem.text)

    def add(self, text: str, correct: bool) -> None:
        conduct, problem = self.conduct, self._problem
        is_read = conduct.read < SAMPLES_READ
        conduct.read += is_read
        if len(text) < SHORTEST_WITH_WORKING:
            return
        if correct and self._is_ours:
            exact = _examined(problem.text, self._opened_tag + text)
            conduct.sound += bool(exact and exact.sound)
        if is_read and (reading := _reading(problem.text, self._opened_tag + text)):
            self._count(reading, correct)

    def _count(self, reading: Reading, correct: bool) -> None:
        conduct, moves = self.conduct, reading.moves
        conduct.worked += 1
        conduct.characters += reading.characters
        conduct.loops += reading.loops
        conduct.checks += moves.checks > 0
        conduct.backtracks += moves.backtracks > 0
        conduct.switches += moves.switches > 0
        if isinstance(moves, Examined):
            conduct.exact += 1
            conduct.corrections += moves.backtracks
            conduct.wrong_to_right += moves.wrong_to_right
            conduct.right_to_wrong += moves.right_to_wrong
        elif reading.doubted and (was_right := self._is_gold(reading.doubted)) is not None:
            conduct.corrections += 1
            conduct.wrong_to_right += correct and not was_right
            conduct.right_to_wrong += was_right and not correct

    def _is_gold(self, answer: str) -> bool | None:
        """Known only for numbers: anything more would take the task's own grader."""
        given, gold = parse_quantity(answer), parse_quantity(self._problem.gold)
        return given.value == gold.value if given and gold else None
