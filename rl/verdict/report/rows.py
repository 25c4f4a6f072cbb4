"""The table behind a report: a row for each run, and the selections of rows that make a page."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Self

from rl.verdict.comparison import Comparison, OverSeeds, compare
from rl.verdict.pairing import refuse_mixed_rules
from rl.verdict.readers.types import Evaluation, RunResults, Side, singular
from rl.verdict.report.pair import Pair
from rl.verdict.statistics.band import Band
from rl.verdict.table import Key, runs_of


@dataclass(frozen=True, eq=False)
class Row:
    """One run. A study has a row too, for the base that its members share, if there is one."""

    key: Key
    run: RunResults
    comparisons: int  # how many verdicts share the chance of an error
    own: Pair | None  # under the recipe's prompt. None where nothing was evaluated
    shown: Pair | None  # behind the headline: at the search's choices, or else the same as `own`

    @property
    def comparison(self) -> Comparison | None:
        return self.shown.judged if self.shown else None

    @property
    def against(self) -> str | None:
        """The run or stage that stands in for the base."""
        against = self.run.run.get("recipe", {}).get("eval", {}).get("against")
        return Path(against).name if against else None


def rows_of(results: RunResults, margin: float, k: int | None) -> list[Row]:
    """The top's row comes first, and each study's before those of its members."""
    rows = []
    for key, run, comparisons in runs_of(results):
        own, shown = _pairs(run, run.base, margin, k, comparisons) if run.base else (None, None)
        rows.append(Row(key, run, comparisons, own, shown))
    return rows


def _pairs(
    run: RunResults, base: Evaluation, margin: float, k: int | None, comparisons: int
) -> tuple[Pair, Pair]:
    trained = run.trained or base
    paired = compare(base, trained, margin, k, comparisons)
    searched = (best for each in (base, trained) for best in (each.best, each.best_at_1) if best)
    refuse_mixed_rules(
        [base, trained, *searched, *run.controls, *run.checkpoints.values()], paired.ids
    )
    judged = paired if run.trained else None
    shown = Pair(run, paired, judged)
    if not paired.is_searched:
        return shown, shown
    own = compare(replace(base, best=None), replace(trained, best=None), margin, None, comparisons)
    return Pair(run, replace(own, k=min(own.k, k or own.k)), judged), shown


@dataclass(frozen=True, eq=False)
class Entry:
    """The rows that differ only in their seed, and so share one verdict."""

    name: str
    rows: Sequence[Row]  # each has a comparison
    style: int = 0  # its colour in every chart

    @property
    def pairs(self) -> list[Pair]:
        """Those behind the verdict."""
        return [row.shown for row in self.rows if row.shown]

    @property
    def own_pairs(self) -> list[Pair]:
        return [row.own for row in self.rows if row.own]

    @cached_property
    def pooled(self) -> OverSeeds:
        return OverSeeds([pair.paired for pair in self.pairs])

    @property
    def is_searched(self) -> bool:
        return all(pair.is_at_best for pair in self.pairs)

    @cached_property
    def own_pooled(self) -> OverSeeds:
        """For the figures under the recipe's prompt, and never for a verdict."""
        if self.pairs == self.own_pairs:
            return self.pooled
        return OverSeeds([pair.paired for pair in self.own_pairs])

    @property
    def headline(self) -> str:
        return self.pooled.verdict or "no verdict"

    @property
    def band_at_1(self) -> Band:
        """Its first k is the change in `pooled.pass_at_1`."""
        is_searched = any(pair.is_at_best for pair in self.pairs)
        return self.pooled.band_at_1 if is_searched else self.pooled.band


def by_base(entries: Sequence[Entry]) -> list[list[Entry]]:
    """Group the entries whose bases have the same weights and settings, or are one evaluation."""

    def identity(base: Evaluation) -> object:
        record = base.record
        if not (model := record.get("weights") or record.get("model")):
            return id(base.tallies)
        return str([model, *map(record.get, ("prompt", "sampling", "task", "seed", "samples"))])

    groups: dict[frozenset[object], list[Entry]] = {}
    for entry in entries:
        bases = frozenset(identity(pair.evaluations["base"]) for pair in entry.pairs)
        groups.setdefault(bases, []).append(entry)
    return list(groups.values())


@dataclass(frozen=True, eq=False)
class Selection:
    """The rows of one page: those of a run or a study, and of all that lies below it."""

    rows: Sequence[Row]
    margin: float
    k: int | None  # as the user gave it

    @property
    def top(self) -> Row:
        return self.rows[0]

    @property
    def own_test(self) -> list[Row]:
        """Its rows, less those of its further benchmarks."""
        return [row for row in self.rows if row.key.benchmark == self.top.key.benchmark]

    def _where(self, rows: Sequence[Row], column: str, name: str) -> Self:
        selected = [row for row in rows if getattr(row.key, column) == name]
        return type(self)(selected, self.margin, self.k)

    @cached_property
    def members(self) -> dict[str, Self]:
        column = singular(self.top.run.members_are)
        return {name: self._where(self.own_test, column, name) for name in self.top.run.members}

    @cached_property
    def benchmarks(self) -> dict[str, Self]:
        return {name: self._where(self.rows, "benchmark", name) for name in self.top.run.benchmarks}

    @cached_property
    def entries(self) -> list[Entry]:
        groups: dict[Key, list[Row]] = {}
        for row in self.own_test:
            if row.comparison:
                groups.setdefault(replace(row.key, seed=""), []).append(row)
        entries: list[Entry] = []
        for key, rows in groups.items():
            name = "/".join(getattr(key, column) for column in self.columns if getattr(key, column))
            entries.append(Entry(name or self.labels.get("trained", "trained"), rows, len(entries)))
        return entries

    @cached_property
    def columns(self) -> list[str]:
        """Those that tell its entries apart."""
        return [
            column
            for column in ("arm", "stage", "model")
            if len({getattr(row.key, column) for row in self.own_test}) > 1
        ]

    @property
    def only_entry(self) -> Entry | None:
        """That of a run, or of a study of seeds alone. Arms, stages and models have one each."""
        return self.entries[0] if self.entries and not self.columns else None

    @cached_property
    def lines(self) -> list[Entry]:
        """What a study's tables and charts set side by side: its entries, or else its seeds."""
        if not (self.only_entry and self.members):
            return self.entries
        return [Entry(row.key.seed, [row], at) for at, row in enumerate(self.only_entry.rows)]

    @property
    def pairs(self) -> list[Pair]:
        """All that are behind its headline."""
        compared = [pair for entry in self.entries for pair in entry.pairs]
        return compared or ([self.top.shown] if self.top.shown else [])

    @property
    def prompts(self) -> int:
        """How many prompts every model was tried with. It is 0 unless all had the search."""
        if not all(pair.is_at_best for pair in self.pairs):
            return 0
        searched = (each for pair in self.pairs for each in pair.paired.own.values())
        return min((int(each.search["prompts"]) for each in searched), default=0)

    @property
    def is_suite(self) -> bool:
        """Whether it has benchmarks, and no test of its own."""
        return bool(self.benchmarks) and not self.pairs

    @property
    def comparisons(self) -> int:
        """How many verdicts share the chance of an error."""
        if self.is_suite:
            compared = (row.comparisons for row in self.rows if row.comparison)
            return next(compared, 1)
        return self.top.comparisons

    @property
    def labels(self) -> Mapping[Side, str]:
        return self.top.run.labels

    @property
    def evaluations(self) -> Mapping[Side, Evaluation]:
        """The top's, under the recipe's prompt."""
        return self.top.own.evaluations if self.top.own else {}

    def model(self, side: Side) -> str:
        return self.labels.get(side) or self.evaluations[side].model
