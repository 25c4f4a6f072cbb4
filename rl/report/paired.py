"""Pairs two evaluations by problem id. Every topic of the evidence is given the pair."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

from rl.analysis.passk import Counts, pass_at_k
from rl.analysis.verdict import compare
from rl.console import plural
from rl.core import Problem, UserError
from rl.report.report import PassAtK
from rl.report.wording import quoted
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


def short_problems(evaluations: Sequence[Evaluation], ids: Sequence[str]) -> set[str]:
    """Those with under half of the samples that most have."""
    drawn = {id_: min(each.tallies[id_].samples for each in evaluations) for id_ in ids}
    usual = sorted(drawn.values())[int(MOST_LEFT_OUT * len(ids))]
    return {id_ for id_, n in drawn.items() if 2 * n < usual}


def truncation_rule(evaluation: Evaluation) -> str | None:
    """How a sample that was cut off before it marked an answer was graded. None if not by us."""
    if "format" not in evaluation.record:
        return None
    return str(evaluation.settings("grading").get("truncated", "graded"))


def cut_off_and_right(evaluation: Evaluation, ids: Iterable[str]) -> int:
    tallies = (evaluation.tallies[id_] for id_ in ids if id_ in evaluation.tallies)
    return sum(t.samples - t.stopped - t.truncated for t in tallies if t.stopped is not None)


def refuse_mixed_rules(evaluations: Sequence[Evaluation], ids: Sequence[str]) -> None:
    strict = next((each for each in evaluations if truncation_rule(each) == "wrong"), None)
    if not strict:
        return
    for each in evaluations:
        if truncation_rule(each) == "graded" and (right := cut_off_and_right(each, ids)):
            raise UserError(
                f"{each.path} and {strict.path} were graded under different rules. A response "
                "that was cut off before it marked an answer is graded by its last number in the "
                f"first, which has {plural(right, 'sample')} cut off and right, and is wrong in "
                "the second. Run `rlvr report` with --regrade, which counts it as wrong in both."
            )


def choose_k(k: int | None, evaluations: Iterable[Evaluation], ids: Sequence[str]) -> int:
    fewest, id_, place = min(
        (each.tallies[id_].samples, id_, each.tallies[id_].place or str(each.path))
        for each in evaluations
        for id_ in ids
    )
    if k is not None and not 1 <= k <= fewest:
        raise UserError(
            f"k is {k}, and must be from 1 to {fewest}: problem {quoted(id_)} has "
            f"{plural(fewest, 'sample')} ({place}). Choose a k in that range, or draw more."
        )
    return k or fewest


def shared_problems(base: Evaluation, trained: Evaluation) -> list[Problem]:
    ids = sorted(base.tallies.keys() & trained.tallies.keys())
    if not ids:
        raise UserError(
            f"{base.path} and {trained.path} share no problem id: theirs look like "
            f"{quoted(min(base.tallies))} and {quoted(min(trained.tallies))}. "
            "Evaluate both models on the same problems."
        )
    problems = []
    for id_ in ids:
        # A table of counts knows neither text nor gold, which is no disagreement.
        blank = Problem(id_, "", "")
        before, after = base.problems.get(id_, blank), trained.problems.get(id_, blank)
        pairs = ((before.text, after.text), (before.gold, after.gold))
        if any(one and other and one != other for one, other in pairs):
            raise UserError(
                f"Problem {quoted(id_)} has one text or gold answer for {base.path} and another "
                f"for {trained.path}. Evaluate both models on the same problems."
            )
        tags = {**after.tags, **before.tags}
        problems.append(Problem(id_, before.text or after.text, before.gold or after.gold, tags))
    return problems
