"""How the attempts at puzzles end: counted from samples' rows, and shown against difficulty."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field
from statistics import median
from typing import Self

from rl.core.store.files import Json
from rl.verdict.readers.hooks import SampleCounts
from rl.verdict.readers.types import Sample, Tally
from rl.verdict.report.section import Table
from rl.verdict.report.topics.levels import Summary

NAMES = ("solved", "illegal", "unfinished", "truncated", "unparsed")


@dataclass(slots=True)
class Outcomes:
    endings: Counter[str] = field(default_factory=Counter)
    first_illegal: list[int] = field(default_factory=list)  # of each attempt that has such a move

    def add(self, sample: Sample) -> None:
        row = sample.extra
        if not row:
            return
        if isinstance(row.get("outcome"), str):
            self.endings[row["outcome"]] += 1
        if isinstance(row.get("first_illegal"), int):
            self.first_illegal.append(row["first_illegal"])

    def absorb(self, other: Self) -> None:
        self.endings.update(other.endings)
        self.first_illegal += other.first_illegal

    def finish(self) -> Self | None:
        return self if self.endings else None


OUTCOMES = SampleCounts[Outcomes]("outcomes", lambda problem, opened_tag: Outcomes())


def summarise_outcomes(tallies: Sequence[Tally]) -> Json:
    total = Outcomes()
    for tally in tallies:
        if outcomes := OUTCOMES.of(tally):
            total.absorb(outcomes)
    if not total.endings:
        return {}
    return {
        "outcomes": {name: total.endings[name] / total.endings.total() for name in NAMES},
        "first_illegal": median(total.first_illegal) if total.first_illegal else None,
    }


def outcomes_table(summary: Summary) -> Table:
    rows = []
    for name, levels in summary.items():
        for level, row in levels.items():
            if "outcomes" in row:
                shares = [f"{share:.2f}" for share in row["outcomes"].values()]
                first_illegal = f"{row['first_illegal']:g}" if row["first_illegal"] else ""
                rows.append([name, level, *shares, first_illegal])
    note = (
        "Unfinished moves are legal, and stop short of the goal. A truncated response ran out of "
        "tokens before any illegal move. The first illegal move is a median."
    )
    header = ["model", "difficulty", *NAMES, "first illegal move"]
    return Table("How the attempts end", header, rows, note)
