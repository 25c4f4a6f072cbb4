"""Pairs two evaluations by problem id. Every topic of the evidence is given the pair."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

from rl.analysis.passk import Counts, pass_at_k
from rl.analysis.verdict import compare
from rl.core import Problem
from rl.report.report import PassAtK
from rl.results.types import Evaluation, RunResults, Side, Tally, had_no_gradient

MOST_LEFT_OUT = 0.2  # the share of the problems that may be left out for having few samples


@dataclass(frozen=True)
class PairedEvaluation:
    results: RunResults
    evaluations: Mapping[Side, Evaluation]  # "base" and, if there is one, "trained"
    problems: Sequence[Problem]
    counts: Mapping[Side, Counts]  # a row for each of `problems`
    overall: PassAtK
    margin: float
    short: Sequence[str] = ()  # problems left out, as their few samples would have set K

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

    def known(self, role: Side, field: str) -> list[Any]:
        """A field of each problem's tally. Empty if any lacks it, as a part would mislead."""
        values = [getattr(tally, field) for tally in self.tallies(role)]
        return [] if None in values else values

    def name(self, role: Side) -> str:
        """An evaluation alone need not be of a base model."""
        is_known = self.overall.comparison or self.results.run or self.results.members
        return role if is_known else "model"

    def analyse(self, counts: Mapping[Side, Counts], k: int) -> PassAtK:
        """Other counts, with this pair's margin and level."""
        return analyse(counts, k, self.margin, self.results)


def analyse(counts: Mapping[Side, Counts], k: int, margin: float, results: RunResults) -> PassAtK:
    curves = {role: pass_at_k(each, k).mean(axis=0) for role, each in counts.items()}
    found = None
    if "trained" in counts:
        found = compare(counts["base"], counts["trained"], k, margin, results.comparisons)
    is_untrained = had_no_gradient(results.metrics)
    if found and is_untrained:  # there is no change for more problems to find
        found = replace(found, problems_needed=None)
    return PassAtK(len(counts["base"]), k, curves, found, is_untrained)


def pair_up(
    results: RunResults, base: Evaluation, margin: float, k: int | None
) -> PairedEvaluation:
    evaluations: dict[Side, Evaluation] = {"base": base}
    if results.trained:
        evaluations["trained"] = results.trained
    problems = shared_problems(base, results.trained or base)
    # A k that the user chose is for every problem, and is refused if one falls short of it.
    shared = [problem.id for problem in problems]
    short = short_problems([*evaluations.values()], shared) if k is None else set()
    problems = [problem for problem in problems if problem.id not in short]
    ids = [problem.id for problem in problems]
    searched = (best for each in evaluations.values() for best in (each.best, each.best_at_1))
    others = (*results.controls, *results.checkpoints.values(), *filter(None, searched))
    refuse_mixed_rules([*evaluations.values(), *others], ids)
    counts = {role: evaluation.counts(ids) for role, evaluation in evaluations.items()}
    overall = analyse(counts, choose_k(k, evaluations.values(), ids), margin, results)
    return PairedEvaluation(results, evaluations, problems, counts, overall, margin, sorted(short))
