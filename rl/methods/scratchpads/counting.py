"""Counts reasoning behaviours, such as checks and backtracks, in one problem's samples."""

from collections import Counter
from dataclasses import dataclass, field, fields
from functools import lru_cache
from typing import Self

from rl.core.loops import has_loop
from rl.core.types import Problem
from rl.methods.scratchpads import (
    Examined,
    Moves,
    can_examine,
    count_phrases,
    count_tries,
    doubted_answer,
    examine,
    reasoning_of,
)
from rl.rewards.quantity import parse_quantity
from rl.verdict.readers.hooks import SampleCounts
from rl.verdict.readers.types import Sample

SAMPLES_READ = 32  # of a problem: rates vary far more between problems than more samples would fix
SHORTEST_REASONING = 10  # characters
TEXTS_REMEMBERED = 512  # a problem's samples mostly come together


@dataclass(slots=True)
class Behaviours:
    """Counts of samples among those `read`, unless a comment says otherwise."""

    read: int = 0
    worked: int = 0  # that have a chain of thought
    exact: int = 0  # in one of our formats, and so checked step by step
    checks: int = 0
    backtracks: int = 0
    switches: int = 0
    loops: int = 0
    characters: int = 0  # of reasoning
    corrections: int = 0  # whose outcome is known; a sample may have several
    wrong_to_right: int = 0  # of those
    right_to_wrong: int = 0
    sound: int = 0  # right and sound, among all the samples
    tries: Counter[str] = field(default_factory=Counter)  # on Countdown: see `count_tries`


@dataclass(frozen=True)
class TraceFeatures:
    characters: int
    loops: bool
    behaviours: Examined | Moves
    doubted: str | None  # in free text, an answer that was stated and then gone back on


@lru_cache(maxsize=TEXTS_REMEMBERED)
def _examined(problem_text: str, text: str) -> Examined | None:
    return examine(problem_text, text)


@lru_cache(maxsize=TEXTS_REMEMBERED)
def _features(problem_text: str, text: str) -> TraceFeatures | None:
    if not (reasoning := reasoning_of(text)):
        return None
    if exact := _examined(problem_text, text):
        return TraceFeatures(len(reasoning), has_loop(text), exact, None)
    found = count_phrases(reasoning)
    doubted = doubted_answer(reasoning) if found.backtracks else None
    return TraceFeatures(len(reasoning), has_loop(text), found, doubted)


class BehaviourCounter:
    def __init__(self, problem: Problem, opened_tag: str) -> None:
        self.counts = Behaviours()
        self._problem, self._opened_tag = problem, opened_tag
        self._is_ours = can_examine(problem.text)
        self._lacks_texts = False

    def add(self, sample: Sample) -> None:
        text, correct = sample.text, bool(sample.correct)
        if text is None:
            self._lacks_texts = True
            return
        counts, problem = self.counts, self._problem
        is_read = counts.read < SAMPLES_READ
        counts.read += is_read
        if len(text) < SHORTEST_REASONING:
            return
        if correct and self._is_ours:
            exact = _examined(problem.text, self._opened_tag + text)
            counts.sound += bool(exact and exact.sound)
        if is_read and (features := _features(problem.text, self._opened_tag + text)):
            self._count(features, correct)
            counts.tries.update(count_tries(problem.text, self._opened_tag + text))

    def absorb(self, other: Self) -> None:
        self._lacks_texts |= other._lacks_texts
        for each in fields(Behaviours):
            total = getattr(self.counts, each.name) + getattr(other.counts, each.name)
            setattr(self.counts, each.name, total)

    def finish(self) -> Behaviours | None:
        """Returns None if some samples have no text, as counts of the rest would mislead."""
        return None if self._lacks_texts else self.counts

    def _count(self, features: TraceFeatures, correct: bool) -> None:
        counts, found = self.counts, features.behaviours
        counts.worked += 1
        counts.characters += features.characters
        counts.loops += features.loops
        counts.checks += found.checks > 0
        counts.backtracks += found.backtracks > 0
        counts.switches += found.switches > 0
        if isinstance(found, Examined):
            counts.exact += 1
            counts.corrections += found.backtracks
            counts.wrong_to_right += found.wrong_to_right
            counts.right_to_wrong += found.right_to_wrong
        elif features.doubted and (was_right := self._is_gold(features.doubted)) is not None:
            counts.corrections += 1
            counts.wrong_to_right += correct and not was_right
            counts.right_to_wrong += was_right and not correct

    def _is_gold(self, answer: str) -> bool | None:
        """Known only for numbers: anything more would take the task's own grader."""
        given, gold = parse_quantity(answer), parse_quantity(self._problem.gold)
        return given.value == gold.value if given and gold else None


BEHAVIOURS = SampleCounts[Behaviours]("behaviours", BehaviourCounter)
