"""What every reader returns, whatever the file: evaluations, and the runs that they are in."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, Literal

import numpy as np

from rl.analysis.passk import Counts
from rl.core import Problem
from rl.results.behaviours import Behaviours
from rl.results.budgets import BudgetPoint
from rl.runs.files import Json
from rl.runs.samples import unfinished_problems

# By edit and outcome, each problem's share. Rows where the outcome is unknown are left out.
ProbeRates = Mapping[tuple[str, str], Mapping[str, float]]
Side = Literal["base", "trained"]
MembersAre = Literal["seeds", "arms", "stages", "models"]  # models are unrelated evaluations
TrainingMetrics = Mapping[
    str, Mapping[int, float]
]  # by the key in metrics.jsonl, then by training step
Tree = list[Any]  # tokens read, tokens written, and the trees below


def is_tree(tree: object) -> bool:
    match tree:
        case [int(), int(), list(below)]:
            return all(map(is_tree, below))
    return False


def size_of(tree: Tree) -> int:
    """The calls below its root."""
    return sum(1 + size_of(each) for each in tree[2])


@dataclass
class Calls:
    """One problem's trees of recursive calls, added up. Only the largest is kept whole."""

    largest: Tree
    samples: int = 0
    by_depth: list[list[int]] = field(default_factory=list)  # calls, tokens read, tokens written

    def add(self, tree: Tree) -> None:
        self.samples += 1
        self.largest = max(self.largest, tree, key=size_of)
        level, depth = [tree], 0
        while level:
            if depth == len(self.by_depth):
                self.by_depth.append([0, 0, 0])
            more = len(level), sum(each[0] for each in level), sum(each[1] for each in level)
            self.by_depth[depth] = [a + b for a, b in zip(self.by_depth[depth], more, strict=True)]
            level, depth = [below for each in level for below in each[2]], depth + 1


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
    distinct_texts: int | None = None
    examples: list[Example] = field(default_factory=list)  # at most two right and two wrong
    place: str = ""  # of its first row, such as "counts.csv, line 7"
    stopped: int | None = None  # ended before the token limit
    behaviours: Behaviours | None = None
    sums: Counter[str] = field(default_factory=Counter)  # of other metrics in the samples' rows
    outcomes: Counter[str] = field(default_factory=Counter)  # of a puzzle
    first_illegal: list[int] = field(default_factory=list)
    calls: Calls | None = None


@dataclass(frozen=True)
class Evaluation:
    path: Path
    tallies: Mapping[str, Tally]  # by problem id
    problems: dict[str, Problem] = field(default_factory=dict)  # empty where unknown
    record: Json = field(default_factory=dict)  # as in eval.json; empty where unknown
    label: str = ""  # a control's label, a table's column prefix, or else the path as given
    warnings: tuple[str, ...] = ()  # from reading; `RunResults.warnings` holds them all
    probe: ProbeRates = field(default_factory=dict)
    evidence: Mapping[str, list[Json]] = field(default_factory=dict)  # by `PAIR_EVIDENCE`
    search: Json = field(default_factory=dict)  # as in fair.json; empty if there was none
    best: "Evaluation | None" = None  # at the settings that the search chose for pass@K
    best_at_1: "Evaluation | None" = None  # and at those for pass@1, maybe with fewer samples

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
        tallies = [self.tallies[id_] for id_ in ids]
        return Counts(
            np.array([tally.samples for tally in tallies]),
            np.array([tally.correct for tally in tallies]),
        )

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
    controls: Sequence[Evaluation] = ()
    checkpoints: Mapping[int, Evaluation] = field(default_factory=dict)  # by training step
    members: Mapping[str, "RunResults"] = field(default_factory=dict)  # then `trained` is None
    members_are: MembersAre = "seeds"
    unfinished: tuple[str, ...] = ()  # members that were planned, and are left out
    owns_base: bool = False  # the base was read from this run's folder, so counts.csv goes there
    budgets: Sequence[BudgetPoint] = ()
    ratings: Mapping[str, Sequence[Json]] = field(default_factory=dict)  # by reward model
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
