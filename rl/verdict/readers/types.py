"""What every reader returns, whatever the file: evaluations, and the runs that they are in."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, Literal, NamedTuple

import numpy as np

from rl.core.store.files import Json
from rl.core.store.samples import SampleRow, unfinished_problems
from rl.core.types import Problem
from rl.verdict.statistics.passk import Counts, Floats

Side = Literal["base", "trained"]
MembersAre = Literal["seeds", "arms", "stages", "models"]  # models are unrelated evaluations
# Why two evaluations get curves and no verdict: they would say nothing about training.
NoVerdict = Literal["same weights", "random base", "different grading", "all trained on"]
TrainingMetrics = Mapping[
    str, Mapping[int, float]
]  # by the key in metrics.jsonl, then by training step


class Sample(NamedTuple):
    """One sample from any file. None stands for what the file does not say."""

    text: str | None
    correct: bool | None = None
    answer: str | None = None  # empty if the grader found none
    tokens: int | None = None
    hit_limit: bool | None = None
    timed_out: bool = False
    extra: Mapping[str, Any] | None = None  # if the row is one of ours, or we graded it

    @classmethod
    def of(cls, row: SampleRow) -> "Sample":
        hit_limit, timed_out = row.finish == "length", row.reason == "timeout"
        extra = {"prompt_tokens": row.prompt_tokens, **row.extra}
        return cls(row.text, row.correct, row.answer or "", row.tokens, hit_limit, timed_out, extra)


@dataclass(frozen=True, slots=True)
class Example:
    """One sample to show. A long text keeps its head and its tail."""

    text: str
    correct: bool
    answer: str | None = None


@dataclass(slots=True)
class Tally:
    """One problem's samples, added up. None stands for what the file does not say."""

    samples: int = 0
    correct: int = 0
    truncated: int = 0
    empty: int = 0  # wrong, with nothing but white space
    timeouts: int = 0  # the verifier gave up on these
    from_prose: int = 0  # right, by an answer that was read from unmarked prose
    tokens: int | None = None  # over all samples
    # Where answers are known, correct + sum(wrong_votes) + unparsed == samples.
    wrong_votes: tuple[int, ...] | None = None  # samples for each wrong answer, largest first
    unparsed: int = 0  # wrong, and with no answer to vote for
    guess_rate: float | None = None  # how often this problem's answer was given to others
    # With `eval.max_k`: the n and c for pass@k alone, after sampling on to the eighth success.
    stopped_count: tuple[int, int] | None = None
    distinct_texts: int | None = None
    examples: list[Example] = field(default_factory=list)  # at most two right and two wrong
    place: str = ""  # of its first row, such as "counts.csv, line 7"
    stopped: int | None = None  # ended before the token limit
    sums: Counter[str] = field(default_factory=Counter)  # of other metrics in the samples' rows
    added: dict[str, Any] = field(default_factory=dict)  # by the names in `hooks.SAMPLE_COUNTS`


@dataclass(frozen=True)
class Evaluation:
    path: Path
    tallies: Mapping[str, Tally]  # by problem id
    problems: dict[str, Problem] = field(default_factory=dict)  # empty where unknown
    record: Json = field(default_factory=dict)  # as in eval.json; empty where unknown
    label: str = ""  # a control's label, a table's column prefix, or else the path as given
    warnings: tuple[str, ...] = ()  # from reading; `RunResults.warnings` holds them all
    evidence: Mapping[str, Any] = field(default_factory=dict)  # see `hooks.EVIDENCE_FILES`
    search: Json = field(default_factory=dict)  # as in fair.json; empty if there was none
    best: "Evaluation | None" = None  # at the settings that the search chose for pass@K
    best_at_1: "Evaluation | None" = None  # and at those for pass@1, maybe with fewer samples
    max_k: int | None = None  # set where every tally has a `stopped_count`
    further_tries: "Evaluation | None" = None  # of a base, on the problems that were open
    trained_on: frozenset[str] = frozenset()  # problems that its model has seen, or near copies
    no_verdict: NoVerdict | None = None  # as counts.csv has it, in place of the two records
    step: int | None = None  # of training, if a table of counts gives several

    @property
    def model(self) -> str:
        return str(self.record.get("model") or self.label or self.path)

    def with_search(
        self, search: Json, best: "Evaluation | None", best_at_1: "Evaluation | None"
    ) -> "Evaluation":
        """The problems that were lent to the search have no part in what it chose."""
        lent = set(search.get("lent", ()))

        def without_lent(each: "Evaluation | None") -> "Evaluation | None":
            if not (each and lent):
                return each
            tallies = {id_: tally for id_, tally in each.tallies.items() if id_ not in lent}
            problems = {id_: known for id_, known in each.problems.items() if id_ not in lent}
            return replace(each, tallies=tallies, problems=problems)

        return replace(
            self, search=search, best=without_lent(best), best_at_1=without_lent(best_at_1)
        )

    @property
    def finished_best(self) -> "Evaluation | None":
        return self.best if self.best and not self.best.unfinished else None

    @property
    def unfinished(self) -> int:
        """How many problems still lack samples."""
        drawn = {id_: tally.samples for id_, tally in self.tallies.items()}
        return unfinished_problems(drawn, self.problems, self.record.get("samples") or 0)

    def counts(self, ids: Sequence[str]) -> Counts:
        """Of the samples that every problem got, whatever came of them. It may have had none."""
        tallies = [self.tallies.get(id_) or Tally() for id_ in ids]
        return Counts(
            np.array([tally.samples for tally in tallies]),
            np.array([tally.correct for tally in tallies]),
        )

    def curve_counts(self, ids: Sequence[str]) -> Counts:
        """For pass@k alone, up to the largest k that was sampled for."""
        if not self.max_k:
            return self.counts(ids)
        samples, correct = np.array([self.tallies[id_].stopped_count for id_ in ids]).T
        return Counts(samples, correct, stopped_at=self.max_k)

    def guess_rates(self, ids: Sequence[str]) -> Floats:
        """Where its answers are not known, a model is taken to guess the other problems' golds."""
        golds = Counter(problem.gold for problem in self.problems.values() if problem.gold)
        others = max(golds.total() - 1, 1)
        rates = []
        for id_ in ids:
            tally, problem = self.tallies.get(id_), self.problems.get(id_)
            if tally and tally.guess_rate is not None:
                rates.append(tally.guess_rate)
            else:
                rates.append((golds[problem.gold] - 1) / others if problem and problem.gold else 0)
        return np.array(rates, dtype=np.float64)

    def settings(self, section: str) -> Json:
        """The record's `prompt` or `sampling`."""
        settings = self.record.get(section)
        return settings if isinstance(settings, dict) else {}


@dataclass(frozen=True)
class RunResults:
    base: Evaluation | None  # or the only one. None for a study whose members have their own
    trained: Evaluation | None = None
    run: Json = field(default_factory=dict)  # as in run.json
    metrics: TrainingMetrics = field(default_factory=dict)
    rollouts: Sequence[Json] = ()  # a few from the first step of training, and from the latest
    last_step: int | None = None  # the trained model's
    warnings: tuple[str, ...] = ()
    controls: Sequence[Evaluation] = ()  # further evaluations of the base, outside the verdict
    checkpoints: Mapping[int, Evaluation] = field(default_factory=dict)  # by training step
    # Where the trained model is one of several checkpoints: its `step`, and any scores behind that.
    choice: Json = field(default_factory=dict)
    members: Mapping[str, "RunResults"] = field(default_factory=dict)  # then `trained` is None
    members_are: MembersAre = "seeds"
    unfinished: tuple[str, ...] = ()  # members that were planned, and are left out
    is_imported: bool = False  # it is no run of ours, so no command can be repeated
    owns_base: bool = False  # the base was read from this run's folder, so counts.csv goes there
    added: Mapping[str, Any] = field(default_factory=dict)  # by the names in `hooks.RUN_DATA`
    benchmarks: Mapping[str, "RunResults"] = field(default_factory=dict)  # by label
    labels: Mapping[Side, str] = field(default_factory=dict)  # the user's names for the models
    folder: str = ""  # a member's or a benchmark's, where its name is a label
    # The top's values hold for every member.
    comparisons: int = 1  # the number of comparisons that share the chance of a false verdict
    margin: float | None = None
    k: int | None = None


def had_no_gradient(metrics: TrainingMetrics) -> bool:
    norms = metrics.get("grad_norm")
    return bool(norms and not any(norms.values()))


def singular(members_are: MembersAre) -> str:
    return members_are.removesuffix("s")
