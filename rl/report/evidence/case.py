"""What every topic is given: the evaluations, paired by problem, and the overall result."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from rl.analysis.compare import compare
from rl.analysis.passk import Counts, pass_at_k
from rl.core import Problem
from rl.report.evaluation import Evaluation, Tally
from rl.report.results import Result
from rl.report.sections import Role
from rl.report.study import Inputs


@dataclass(frozen=True)
class Case:
    inputs: Inputs
    evaluations: Mapping[Role, Evaluation]  # "base" and, if there is one, "trained"
    problems: Sequence[Problem]
    counts: Mapping[Role, Counts]  # a row for each of `problems`
    overall: Result
    margin: float

    @property
    def comparisons(self) -> int:
        return self.inputs.comparisons

    @property
    def k(self) -> int:
        return self.overall.k

    @property
    def ids(self) -> list[str]:
        return [problem.id for problem in self.problems]

    def tallies(self, role: Role) -> list[Tally]:
        return [self.evaluations[role].tallies[problem.id] for problem in self.problems]

    def name(self, role: Role) -> str:
        """An evaluation alone need not be of a base model."""
        is_known = self.overall.comparison or self.inputs.run or self.inputs.members
        return role if is_known else "model"

    def analyse(self, counts: Mapping[Role, Counts], k: int) -> Result:
        """Other counts, with this case's margin and level."""
        return analyse(counts, k, self.margin, self.comparisons)


def analyse(counts: Mapping[Role, Counts], k: int, margin: float, comparisons: int) -> Result:
    curves = {role: pass_at_k(each, k).mean(axis=0) for role, each in counts.items()}
    found = None
    if "trained" in counts:
        found = compare(counts["base"], counts["trained"], k, margin, comparisons)
    return Result(len(counts["base"]), k, curves, found)
