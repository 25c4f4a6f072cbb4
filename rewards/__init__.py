"""Rule-based grading: text in, `Verdict` out. All that `__all__` does not name is internal."""

from rl.rewards.for_trl import accuracy_reward, format_reward, language_reward, repetition_reward
from rl.rewards.grading import grade
from rl.rewards.verdict import Verdict

__all__ = [
    "Verdict",
    "accuracy_reward",
    "format_reward",
    "grade",
    "language_reward",
    "repetition_reward",
]
