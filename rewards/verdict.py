"""What grading is asked, and what it answers."""

from dataclasses import dataclass, field
from typing import Literal

# Stored with samples. Raise it with any change that can give a response another grade.
VERSION = 3

Reason = Literal[
    "match",
    "mismatch",
    "no_answer",
    "unclosed_thinking",
    "unclear",
    "hedged",
    "negated",
    "unevaluated",
    "unit_conflict",
    "wrong_form",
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
    # The answer had no marker, and was picked out of other text.
    from_prose: bool = field(default=False, compare=False, kw_only=True)


def binary_verdict(answer: str | None, reason: Reason, from_prose: bool = False) -> Verdict:
    correct = reason == "match"
    return Verdict(correct, float(correct), answer, reason, from_prose=from_prose)


@dataclass(frozen=True)
class Rules:
    """How strictly an answer is compared with the gold."""

    tolerance: float = 0.0  # relative to the gold
    allow_expressions: bool = False
