"""What every topic is given: the evaluations, paired by problem, and the overall result."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from rl.analysis.passk import Counts, pass_at_k
from rl.analysis.verdict import compare
from rl.core import Problem
from rl.report.report import PassAtK
from rl.report.sections import Side
from rl.results.types import Evaluation, RunResults, Tally


@dataclass(frozen=True)
class PairedEvaluation:
    results: RunResults
    evaluations: Mapping[Side, Evaluation]  # "base" and, if there is one, "trained"
    problems: Sequence[Problem]
    counts: Mapping[Side, Counts]  # a row for each of `problems`
    overall: PassAtK
    margin: float

    @property
    def comparisons(self) -> int:
        return self.results.comparisons

    @property
    def k(self) -> int:
        return self.overall.k

    @property
    def ids(self) -> list[str]:
        return [problem.id for problem in self.problems]

    def tallies(self, role: Side) -> list[Tally]:
        return [self.evaluations[role].tallies[problem.id] for problem in self.problems]

    def name(self, role: Side) -> str:
        """An evaluation alone need not be of a base model."""
        is_known = self.overall.comparison or self.results.run or self.results.members
        return role if is_known else "model"

    def analyse(self, counts: Mapping[Side, Counts], k: int) -> PassAtK:
        """Other counts, with this pair's margin and level."""
        return analyse(counts, k, self.margin, self.comparisons)


def analyse(counts: Mapping[Side, Counts], k: int, margin: float, comparisons: int) -> PassAtK:
    curves = {role: pass_at_k(each, k).mean(axis=0) for role, each in counts.items()}
    found = None
    if "trained" in counts:
        found = compare(counts["base"], counts["trained"], k, margin, comparisons)
    return PassAtK(len(counts["base"]), k, curves, found)
