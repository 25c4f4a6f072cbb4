"""One run's models on the problems that they share, under one choice of settings."""

from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass
from functools import cached_property
from typing import Any, Literal, TypeVar

from rl.core.store.files import Json
from rl.core.types import Problem
from rl.verdict.comparison import SIDES, Comparison
from rl.verdict.readers.hooks import SampleCounts
from rl.verdict.readers.types import Evaluation, RunResults, Side, Tally
from rl.verdict.report import wording
from rl.verdict.report.section import Series, by_k, curves_json, intervals
from rl.verdict.statistics.band import Band
from rl.verdict.statistics.gap import ahead, coverage, noise_floor, paired_band
from rl.verdict.statistics.passk import Counts, Floats, pass_at_k

T = TypeVar("T")


@dataclass(frozen=True, eq=False)
class Curves:
    """The figures on one set of problems. They have a band, and never a verdict."""

    counts: Mapping[Side, Counts]  # of the samples that every problem got
    curves: Mapping[Side, Floats]  # pass@1..k of "base" and, if there is one, of "trained"
    band: Band | None  # None for one model alone
    margin: float

    @property
    def problems(self) -> int:
        return len(self.counts["base"])

    @property
    def k(self) -> int:
        return len(self.curves["base"])

    def series(self, label: str, side: Side, role: Side | Literal["other"] = "other") -> Series:
        return Series(label, range(1, self.k + 1), self.curves[side].tolist(), role)

    def to_json(self) -> Json:
        band = self.band
        floor = noise_floor(self.counts["base"]) if band else None
        return {
            **dict.fromkeys(("verdict", "headline", "problems_needed")),
            "sentence": band and f"{wording.capital(wording.leads(band))}.",
            "k": self.k,
            "problems": self.problems,
            "margin": band and self.margin,
            "coverage": band and asdict(coverage(self.counts["base"], self.counts["trained"])),
            "noise_floor": floor and asdict(floor),
            "pass_at_k": curves_json(self.curves),
            "band": band and by_k(intervals(band)),
            "ahead": band and ahead(band),
        }


@dataclass(frozen=True, eq=False)
class Pair:
    """What a topic of the evidence is given."""

    run: RunResults
    paired: Comparison  # under this pair's settings. One model alone is paired with itself
    judged: Comparison | None  # the run's comparison that has the verdict

    @property
    def evaluations(self) -> dict[Side, Evaluation]:
        """Those of "base" and, if there is one, of "trained"."""
        return {side: self.paired.at_best[side] for side in SIDES[: 2 if self.judged else 1]}

    @property
    def is_at_best(self) -> bool:
        """Whether its settings are a search's choices, and not the recipe's."""
        return self.paired.is_searched

    @property
    def problems(self) -> Sequence[Problem]:
        return self.paired.problems

    @cached_property
    def ids(self) -> list[str]:
        return self.paired.ids

    @property
    def comparisons(self) -> int:
        return self.paired.comparisons

    @property
    def margin(self) -> float:
        return self.paired.margin

    @cached_property
    def counts(self) -> dict[Side, Counts]:
        """Of the samples that every problem got, with a row for each of `problems`."""
        return {side: each.counts(self.ids) for side, each in self.evaluations.items()}

    @property
    def k(self) -> int:
        """The largest k that `counts` give. With `eval.max_k`, only `overall` goes further."""
        return min(self.paired.k, *(counts.max_k for counts in self.counts.values()))

    @cached_property
    def overall(self) -> Curves:
        curves = {side: self.paired.curves[side] for side in self.evaluations}
        return Curves(self.counts, curves, self.paired.band if self.judged else None, self.margin)

    def curves_of(self, models: Mapping[Side, Evaluation], ids: Sequence[str], k: int) -> Curves:
        """Measure other evaluations or fewer problems, with this pair's margin and level."""
        long = {side: each.curve_counts(ids) for side, each in models.items()}
        curves = {side: pass_at_k(counts, k).mean(axis=0) for side, counts in long.items()}
        band = None
        if "trained" in long:
            band = paired_band(long["base"], long["trained"], k, self.comparisons)
        counts = {side: each.counts(ids) for side, each in models.items()}
        return Curves(counts, curves, band, self.margin)

    def tallies(self, side: Side) -> list[Tally]:
        tallies = self.evaluations[side].tallies
        return [tallies[id_] for id_ in self.ids]

    def known(self, side: Side, field: str) -> list[Any]:
        """A field of each problem's tally. Empty if any lacks it, as a part would mislead."""
        values = [getattr(tally, field) for tally in self.tallies(side)]
        return [] if None in values else values

    def counted(self, side: Side, counts: SampleCounts[T]) -> list[T]:
        """Returns a method's counts for each problem, or nothing if any problem lacks them."""
        values = [counts.of(tally) for tally in self.tallies(side)]
        known = [value for value in values if value is not None]
        return known if len(known) == len(values) else []

    def name(self, side: Side) -> str:
        """For tables and legends. An evaluation alone need not be of a base model."""
        is_known = self.judged or self.run.run or self.run.members
        return self.run.labels.get(side) or (side if is_known else "model")

    def headings(self, k: int) -> list[str]:
        """Over each model's pass@k and the band on their difference."""
        if not self.judged:
            return [f"pass@{k}"]
        return [*(f"{self.name(side)} pass@{k}" for side in SIDES), f"change at {k}"]
