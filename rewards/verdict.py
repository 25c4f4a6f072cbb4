"""What grading is asked, and what it answers."""

from dataclasses import dataclass
from typing import Literal

Reason = Literal[
    "match",
    "mismatch",
    "no_answer",
    "unclosed_thinking",
    "hedged",
    "negated",
    "unevaluated",
    "unit_conflict",
    "timeout",
    "truncated",
]


@dataclass(frozen=True)
class Verdict:
    """The grade of one response."""

    correct: bool
    score: float
    answer: str | None  # the text that was read
    reason: Reason


def binary_verdict(answer: str | None, reason: Reason) -> Verdict:
    correct = reason == "match"
    return Verdict(correct, float(correct), answer, reason)


@dataclass(frozen=True)
class Rules:
    """How strictly an answer is compared with the gold."""

    tolerance: float = 0.0  # relative to the gold
    allow_expressions: bool = False
