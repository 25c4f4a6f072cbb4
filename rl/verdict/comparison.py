"""Two evaluations on the problems that they share, with the band and the verdict. No prose."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from rl.core.store.records import verifiers
from rl.core.types import Problem
from rl.verdict.pairing import choose_k, refuse_mixed_rules, shared_problems, short_problems
from rl.verdict.readers.types import Evaluation, NoVerdict, Side
from rl.verdict.statistics.band import Band, summarise
from rl.verdict.statistics.novelty import FAILURES_AT_ONE_SETTING, Novelty
from rl.verdict.statistics.passk import Counts, Floats, pass_at_k
from rl.verdict.statistics.seeds import band_over_seeds
from rl.verdict.statistics.verdict import DEFAULT_MARGIN, Judgement, Outcome, Trend

SIDES: tuple[Side, Side] = ("base", "trained")


@dataclass(frozen=True, eq=False)
class Comparison:
    """A trained model against its base. All arrays have a row for each of `problems`."""

    own: dict[Side, Evaluation]  # under the recipe's prompt, or as they were imported
    at_best: dict[Side, Evaluation]  # at the search's choices, or else the same as `own`
    problems: Sequence[Problem]
    trained_on: Sequence[str]  # the ids of problems that are left out, as a model has seen them
    short: Sequence[str]  # and of those that are left out, as their few samples would have set K
    k: int
    margin: float
    comparisons: int  # how many verdicts share the chance of an error
    no_verdict: NoVerdict | None

    @property
    def ids(self) -> list[str]:
        return [problem.id for problem in self.problems]

    @property
    def is_searched(self) -> bool:
        return self.at_best is not self.own

    @cached_property
    def passes(self) -> dict[Side, Floats]:
        """Each model's pass@1..k at its best, with a column for each k."""
        return {
            side: pass_at_k(self.at_best[side].curve_counts(self.ids), self.k) for side in SIDES
        }

    @property
    def curves(self) -> dict[Side, Floats]:
        return {side: passes.mean(axis=0) for side, passes in self.passes.items()}

    @cached_property
    def band(self) -> Band:
        differences = self.passes["trained"] - self.passes["base"]
        return summarise(differences, self.comparisons).band(len(differences))

    @cached_property
    def best_at_1(self) -> dict[Side, Floats]:
        """Each model's rates of success, under whichever of its settings has the best pass@1."""
        rates = {}
        for side in SIDES:
            candidates = [self.passes[side][:, 0]]
            for other in self._other_settings(side) if self.is_searched else ():
                if not other.unfinished and all(id_ in other.tallies for id_ in self.ids):
                    counts = other.counts(self.ids)
                    candidates.append(counts.correct / counts.samples)
            rates[side] = max(candidates, key=np.mean)
        return rates

    @cached_property
    def band_at_1(self) -> Band:
        differences = (self.best_at_1["trained"] - self.best_at_1["base"])[:, None]
        return summarise(differences, self.comparisons).band(len(differences))

    def _other_settings(self, side: Side) -> list[Evaluation]:
        own, shown = self.own[side], self.at_best[side]
        others = (own, own.best, own.best_at_1)
        return [other for other in others if other and other.tallies is not shown.tallies]

    @cached_property
    def novelty(self) -> Novelty:
        ids, base, trained = self.ids, self.at_best["base"], self.at_best["trained"]
        others = [
            (each.counts(ids), each.guess_rates(ids)) for each in self._other_settings("base")
        ]
        counts = base.curve_counts(ids)
        if "format" in base.record:  # we sampled it, and so the rest can be further tries
            counted = np.minimum(counts.samples, FAILURES_AT_ONE_SETTING)
            counts = Counts(np.where(counts.correct, counts.samples, counted), counts.correct)
        novelty = Novelty.of(
            (counts, base.guess_rates(ids)),
            (trained.curve_counts(ids), trained.guess_rates(ids)),
            others,
        )
        further = self.own["base"].further_tries
        return novelty.after(further.counts(ids)) if further else novelty

    @property
    def judgement(self) -> Judgement:
        trend = Trend.of(self.band, self.band_at_1, self.margin)
        return Judgement([self.novelty], trend, self.comparisons)

    @property
    def verdict(self) -> Outcome | None:
        return None if self.no_verdict else self.judgement.verdict


def compare(
    base: Evaluation,
    trained: Evaluation,
    margin: float = DEFAULT_MARGIN,
    k: int | None = None,
    comparisons: int = 1,
) -> Comparison:
    """Each model is taken at its best only if both have had the search."""
    own: dict[Side, Evaluation] = {"base": base, "trained": trained}
    at_best = own
    if base.finished_best and trained.finished_best:
        at_best = {"base": base.finished_best, "trained": trained.finished_best}
    evaluations = list(at_best.values())
    problems = shared_problems(*evaluations)
    no_verdict = why_no_verdict(base, trained)

    left_out = {problem.id for problem in problems} & (base.trained_on | trained.trained_on)
    trained_on = sorted(left_out)
    if len(left_out) == len(problems):  # the curves are still worth showing
        left_out, no_verdict = set(), "all trained on"
    ids = [problem.id for problem in problems if problem.id not in left_out]
    # A k that the user chose is for every problem, and is refused if one falls short of it.
    short = short_problems(evaluations, ids) if k is None else set()
    left_out |= short
    problems = [problem for problem in problems if problem.id not in left_out]
    ids = [problem.id for problem in problems]
    refuse_mixed_rules([base, trained, *evaluations], ids)
    k = choose_k(k, evaluations, ids)
    return Comparison(
        own, at_best, problems, trained_on, sorted(short), k, margin, comparisons, no_verdict
    )


def why_no_verdict(base: Evaluation, trained: Evaluation) -> NoVerdict | None:
    if trained.no_verdict:
        return trained.no_verdict
    before, after = (each.settings("weights").get("model") for each in (base, trained))
    if before and before == after:
        return "same weights"
    if not (before and after) and _is_one_model_in_two_settings(base, trained):
        return "same weights"
    if str(before).startswith("random-"):
        return "random base"
    if len({*verifiers(base.record), *verifiers(trained.record)}) > 1:
        return "different grading"
    rules = [_grading_of(each) for each in (base, trained)]
    return "different grading" if None not in rules and rules[0] != rules[1] else None


def _is_one_model_in_two_settings(base: Evaluation, trained: Evaluation) -> bool:
    """Where the weights are not known, as on a server, a name has to stand for them."""
    name = base.record.get("model")
    if not name or name != trained.record.get("model"):
        return False
    return any(base.settings(key) != trained.settings(key) for key in ("sampling", "prompt"))


def _grading_of(evaluation: Evaluation) -> dict[str, object] | None:
    """None where unknown. Pairing refuses two rules for cut-off samples where they matter."""
    rules = evaluation.settings("grading")
    if not rules:
        return None
    own = {key: value for key, value in rules.items() if key not in ("truncated", "thinking")}
    own["grader"] = evaluation.settings("task").get("grader")
    return {key: value for key, value in own.items() if value}  # a rule that is off may be absent


@dataclass(frozen=True, eq=False)
class OverSeeds:
    """The comparisons of one recipe's seeds, taken together. With one seed, it is that seed's."""

    seeds: Sequence[Comparison]

    @property
    def k(self) -> int:
        return min(seed.k for seed in self.seeds)

    @cached_property
    def ids(self) -> list[str]:
        """The problems that all seeds have."""
        return sorted(set.intersection(*(set(seed.ids) for seed in self.seeds)))

    def _stacked(self, by_seed: Sequence[Floats]) -> Floats:
        """By seed, shared problem and k."""
        stacked = []
        for seed, values in zip(self.seeds, by_seed, strict=True):
            if self.ids:
                stacked.append(values[np.isin(seed.ids, self.ids), : self.k])
            else:  # each seed's mean stands as one problem, and so the band is [-1, 1]
                stacked.append(values.mean(axis=0, keepdims=True)[:, : self.k])
        return np.array(stacked)

    def _passes(self, side: Side) -> Floats:
        return self._stacked([seed.passes[side] for seed in self.seeds])

    def _best_at_1(self, side: Side) -> Floats:
        return self._stacked([seed.best_at_1[side][:, None] for seed in self.seeds])

    @property
    def curves(self) -> dict[Side, Floats]:
        return {side: self._passes(side).mean(axis=(0, 1)) for side in SIDES}

    @property
    def pass_at_1(self) -> dict[Side, float]:
        """Each model's best."""
        return {side: float(self._best_at_1(side).mean()) for side in SIDES}

    @cached_property
    def band(self) -> Band:
        first, *others = self.seeds
        if not others:
            return first.band
        return band_over_seeds(self._passes("trained") - self._passes("base"), first.comparisons)

    @cached_property
    def band_at_1(self) -> Band:
        differences = self._best_at_1("trained") - self._best_at_1("base")
        return band_over_seeds(differences, self.seeds[0].comparisons)

    @property
    def no_verdict(self) -> NoVerdict | None:
        return next((seed.no_verdict for seed in self.seeds if seed.no_verdict), None)

    @cached_property
    def judgement(self) -> Judgement:
        first = self.seeds[0]
        trend = Trend.of(self.band, self.band_at_1, first.margin)
        trend = trend.or_all_of([seed.judgement.trend for seed in self.seeds])
        return Judgement([seed.novelty for seed in self.seeds], trend, first.comparisons)

    @property
    def verdict(self) -> Outcome | None:
        return None if self.no_verdict else self.judgement.verdict
