"""What a report holds, and its form as report.json. Renderers know nothing else of it."""

from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass, field
from typing import Any, Literal

from rl.analysis.band import level
from rl.analysis.passk import Floats
from rl.analysis.verdict import Comparison
from rl.core import Problem
from rl.report import wording
from rl.results.types import Evaluation, MembersAre, Side, TrainingMetrics
from rl.runs.files import Json
from rl.runs.layout import FORMAT

# The keys that every report has, for a study with no base of its own.
NO_RESULT: Json = {
    **dict.fromkeys(("verdict", "headline", "sentence", "k", "problems", "problems_needed")),
    **dict.fromkeys(("margin", "coverage", "noise_floor", "band", "ahead")),
    **{key: {} for key in ("pass_at_k", "by_difficulty", "by_source", "accuracy_histogram")},
    **{key: {} for key in ("cover_at_tau", "maj_at_k", "pass_hat_k")},
}


@dataclass(frozen=True)
class Table:
    title: str  # empty where the title of its section says it all
    header: list[str]
    rows: list[list[str]]
    note: str = ""

    def numeric_columns(self) -> list[bool]:
        """Which columns are set flush right."""
        return [
            index > 0 and all(sum(map(str.isalpha, row[index])) <= 5 for row in self.rows)
            for index in range(len(self.header))
        ]


@dataclass(frozen=True)
class Series:
    label: str  # may be the user's text
    x: Sequence[float]
    y: Sequence[float]
    role: Side | Literal["other"] = "other"  # a role keeps its colour in every chart
    low: Sequence[float] | None = None
    high: Sequence[float] | None = None
    style: int | None = None  # with the role "other": the same number, the same colour and marker
    dashed: bool = False


@dataclass(frozen=True)
class Chart:
    name: str  # the stem of its files, unique in a report
    title: str
    x_label: str
    y_label: str
    series: Sequence[Series]
    kind: Literal["line", "bar"] = "line"
    log_x: bool = False
    x_ticks: Sequence[str] = ()  # labels for x = 0, 1, 2, ...
    x_marks: Sequence[float] = ()  # each gets a dotted vertical line
    margin: float | None = None  # shaded around zero


def chart_by_k(name: str, title: str, series: Sequence[Series], metric: str = "pass@k") -> Chart:
    return Chart(name, title, "k (tries)", metric, series, log_x=True)


@dataclass(frozen=True)
class Section:
    title: str
    paragraphs: Sequence[str] = ()
    tables: Sequence[Table] = ()
    charts: Sequence[Chart] = ()
    data: dict[str, Any] = field(default_factory=dict)  # merged into report.json
    headline: bool = False  # shown beside the verdict, and in the terminal
    clause: str = ""  # what it adds to the verdict's sentence


@dataclass(frozen=True)
class PassAtK:
    """The findings on one set of problems: all of them, or those with one tag."""

    problems: int
    k: int
    curves: Mapping[Side, Floats]  # pass@1..k of "base" and, if there is one, of "trained"
    comparison: Comparison | None

    @property
    def headline(self) -> str:
        return wording.headline(self.comparison) if self.comparison else "nothing to compare"

    @property
    def sentence(self) -> str:
        if self.comparison:
            return wording.sentence(self.comparison, self.curves["base"], self.curves["trained"])
        return wording.lone_sentence(self.curves["base"])

    def series(self, label: str, side: Side, role: Side | Literal["other"] = "other") -> Series:
        return Series(label, range(1, self.k + 1), self.curves[side].tolist(), role)

    def before_and_after(self, k: int) -> str:
        return " to ".join(f"{curve[k - 1]:.3f}" for curve in self.curves.values())

    def to_json(self) -> Json:
        found = self.comparison
        return {
            "verdict": found and found.verdict,
            "headline": self.headline,
            "sentence": self.sentence,
            "k": self.k,
            "problems": self.problems,
            "problems_needed": found and found.problems_needed,
            "margin": found and found.margin,
            "coverage": found and asdict(found.coverage),
            "noise_floor": found and found.noise_floor and asdict(found.noise_floor),
            "pass_at_k": {role: by_k(curve.tolist()) for role, curve in self.curves.items()},
            "band": found and by_k(intervals(found)),
            "ahead": found and found.ahead,
        }


@dataclass(frozen=True)
class Report:
    overall: PassAtK | None  # None for a study whose members have their own bases
    evaluations: Mapping[Side, Evaluation]  # keyed like `PassAtK.curves`
    problems: Sequence[Problem]  # those that all of `evaluations` have
    verdict: str | None  # None with nothing to compare
    headline: str
    sentence: str
    warnings: tuple[str, ...]
    sections: Sequence[Section]
    data: Json  # what the topics add to report.json
    members: Mapping[str, "Report"] = field(default_factory=dict)  # then `overall` is the base's
    members_are: MembersAre = "seeds"
    comparisons: int = 1  # the number of comparisons that the bands' level allows for
    metrics: TrainingMetrics = field(default_factory=dict)
    against: str | None = None  # the run or stage that stands in for the base
    counts_csv: str = ""  # only where a run's folder owns the base

    @property
    def compares(self) -> bool:
        return bool(self.members or (self.overall and self.overall.comparison))

    @property
    def scope(self) -> str:
        holds = "Each has a base of its own. Its page names the settings that it holds for."
        if self.overall:
            holds = wording.scope(self.overall.problems, self.overall.k, self.evaluations)
        return f"{holds} {wording.allowance(self.comparisons)}".strip()

    def to_json(self) -> Json:
        return {
            "format": FORMAT,
            **(self.overall.to_json() if self.overall else NO_RESULT),
            "verdict": self.verdict,
            "headline": self.headline,
            "sentence": self.sentence,
            "scope": self.scope,
            "allowed_for": self.comparisons,
            "level": level(self.comparisons),
            "warnings": list(self.warnings),
            "evaluations": {
                role: {
                    "model": evaluation.model,
                    "prompt": evaluation.settings("prompt"),
                    "sampling": evaluation.settings("sampling"),
                }
                for role, evaluation in self.evaluations.items()
            },
            **self.data,
            "members_are": self.members_are if self.members else None,
            "comparisons": [
                {"name": name, **member.to_json()} for name, member in self.members.items()
            ],
        }


def intervals(comparison: Comparison) -> list[list[float]]:
    band = comparison.band
    return [[float(low), float(high)] for low, high in zip(band.low, band.high, strict=True)]


def by_k(values: Sequence[Any]) -> Json:
    return {str(k): value for k, value in enumerate(values, 1)}
