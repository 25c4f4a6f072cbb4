"""What a report is made from: evaluations in their roles, as one run or a tree of runs."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Literal

from rl.report.evaluation import Evaluation
from rl.report.spent import Spent
from rl.runs.files import Json

MembersAre = Literal["seeds", "arms", "stages", "models"]  # models are unrelated evaluations
Metrics = Mapping[str, Mapping[int, float]]  # by the key in metrics.jsonl, then by training step


@dataclass(frozen=True)
class Inputs:
    base: Evaluation | None  # or the only one. None for a study whose members have their own
    trained: Evaluation | None = None
    run: Json = field(default_factory=dict)  # as in run.json
    metrics: Metrics = field(default_factory=dict)
    last_step: int | None = None  # the trained model's
    warnings: tuple[str, ...] = ()
    controls: Sequence[Evaluation] = ()
    checkpoints: Mapping[int, Evaluation] = field(default_factory=dict)  # by training step
    members: Mapping[str, "Inputs"] = field(default_factory=dict)  # then `trained` is None
    members_are: MembersAre = "seeds"
    unfinished: tuple[str, ...] = ()  # members that were planned, and are left out
    owns_base: bool = False  # the base was read from this run's folder, so counts.csv goes there
    budgets: Sequence[Spent] = ()
    ratings: Mapping[str, Sequence[Json]] = field(default_factory=dict)  # by reward model
    # The top's values hold for every member.
    comparisons: int = 1  # the number of comparisons that share the chance of a false verdict
    margin: float | None = None
    k: int | None = None


def singular(members_are: MembersAre) -> str:
    return members_are.removesuffix("s")
