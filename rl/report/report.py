"""What a report holds, and its form as report.json. Renderers know nothing else of it."""

from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass, field, replace
from typing import Any, Literal

from rl.analysis.band import Band, level
from rl.analysis.passk import Floats
from rl.analysis.verdict import Comparison, decide
from rl.console import plural
from rl.core import Problem
from rl.report import wording
from rl.results.types import Evaluation, MembersAre, Side, TrainingMetrics
from rl.runs.files import Json
from rl.runs.layout import FORMAT

AT_BEST, OWN_PROMPT = "at the settings chosen", "under the recipe's prompt"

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

        def is_numeric(cells: Sequence[str]) -> bool:
            are_names = any(cells) and all(cell[0].isalpha() for cell in cells if cell)
            return not are_names and all(sum(map(str.isalpha, cell)) <= 5 for cell in cells)

        columns = ([row[at] for row in self.rows] for at in range(len(self.header)))
        return [at > 0 and is_numeric(cells) for at, cells in enumerate(columns)]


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
    under: str = OWN_PROMPT  # said beside its title where a search gave other settings too


@dataclass(frozen=True)
class PassAtK:
    """The findings on one set of problems: all of them, or those with one tag."""

    problems: int
    k: int
    curves: Mapping[Side, Floats]  # pass@1..k of "base" and, if there is one, of "trained"
    comparison: Comparison | None
    is_untrained: bool = False  # the run never had a gradient

    @property
    def headline(self) -> str:
        found = self.comparison
        return wording.headline(found.verdict, found.band) if found else "nothing to compare"

    @property
    def sentence(self) -> str:
        if self.comparison:
            return wording.sentence(self.comparison, self.curves, advise=not self.is_untrained)
        return wording.lone_sentence(self.curves["base"])

    def series(self, label: str, side: Side, role: Side | Literal["other"] = "other") -> Series:
        return Series(label, range(1, self.k + 1), self.curves[side].tolist(), role)

    def cells(self, k: int) -> list[str]:
        """Each model's pass@k and any band, under `headings`."""
        values = [f"{curve[k - 1]:.3f}" for curve in self.curves.values()]
        return [*values, wording.interval(self.comparison, k)] if self.comparison else values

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
            "band": found and by_k(intervals(found.band)),
            "ahead": found and found.ahead,
        }


def headings(k: int | str) -> list[str]:
    return [f"base pass@{k}", f"trained pass@{k}", f"change at {k}"]


@dataclass(frozen=True)
class Pooled:
    """The findings over seeds and problems together."""

    seeds: int
    problems: int
    curves: Mapping[Side, Floats]  # means over the seeds
    band: Band
    envelope: Band  # from the lowest low of the seeds' own bands to their highest high
    margin: float
    agreed: str | None  # the verdict of every seed, unless that is inconclusive

    @property
    def k(self) -> int:
        return len(self.band.mean)

    @property
    def verdict(self) -> str:
        """Seeds that agree keep their verdict, or two would say less than one."""
        return self.agreed or decide(self.band, self.margin)

    @property
    def is_by_agreement(self) -> bool:
        """Whether the verdict holds for these seeds, but is not settled for another."""
        return self.verdict != decide(self.band, self.margin)

    @property
    def basis(self) -> Band:
        return self.envelope if self.agreed else self.band

    @property
    def headline(self) -> str:
        return wording.headline(self.verdict, self.basis)

    @property
    def cell(self) -> str:
        return f"{self.headline} in each seed" if self.is_by_agreement else self.headline

    def to_json(self) -> Json:
        return {
            "verdict": decide(self.band, self.margin),
            "seeds": self.seeds,
            "problems": self.problems,
            "k": self.k,
            "pass_at_k": {role: by_k(curve.tolist()) for role, curve in self.curves.items()},
            "band": by_k(intervals(self.band)),
        }


@dataclass(frozen=True)
class Paper:
    """What goes into a paper: one table and one figure across benchmarks, and the methods."""

    rows: Sequence[Json]  # a benchmark and a model in each
    table: Table
    panels: Sequence[Chart]
    headline: str
    sentence: str
    methods: str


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
    about: tuple[str, ...] = ()  # how the model was trained
    pooled: Pooled | None = None  # where the members are seeds
    fair: "Report | None" = None  # the same findings, with each model at its best
    prompts: int = 0  # how many the search tried. Only a report that is another's `fair` has any
    benchmarks: Mapping[str, "Report"] = field(default_factory=dict)  # by label
    paper: Paper | None = None
    labels: Mapping[Side, str] = field(default_factory=dict)  # the user's names for the models
    folder: str = ""  # a member's or a benchmark's, where its name is a label

    @property
    def has_own_test(self) -> bool:
        return bool(self.overall or self.members)

    @property
    def is_suite(self) -> bool:
        return bool(self.benchmarks) and not self.has_own_test

    def model(self, role: Side) -> str:
        return self.labels.get(role) or self.evaluations[role].model

    @property
    def compares(self) -> bool:
        return bool(self.members or (self.overall and self.overall.comparison))

    @property
    def seeds(self) -> int:
        """The fewest that any of its verdicts rests on."""
        each = [member.seeds for member in self.members.values()] or [1]
        return sum(each) if self.members_are == "seeds" else min(each)

    @property
    def is_partly_fair(self) -> bool:
        return bool(self.fair) or any(each.is_partly_fair for each in self.members.values())

    @property
    def shown(self) -> "Report":
        """What a reader is told first: the fair findings, if any, and what they rest on."""
        lead = self.fair or self
        if not self.compares:
            return lead
        basis = "under one prompt"
        if lead.prompts:
            basis = f"with each model at its best of {plural(lead.prompts, 'prompt')}"
        if lead.pooled and lead.pooled.is_by_agreement:
            seeds = f", in each of {self.seeds} seeds"
        elif self.seeds > 1:
            seeds = f", over {self.seeds} seeds" if self.verdict else ""
        elif all(member.seeds == 1 for member in self.members.values()):
            seeds = ", on one seed" if self.verdict else ", on one seed each"
        else:
            seeds = ", some on one seed"
        if lead.verdict == "expanded" and not self.is_partly_fair:
            lead = replace(lead, sentence=f"{lead.sentence} {wording.NO_SEARCH}")
        return replace(lead, headline=f"{lead.headline} {basis}{seeds}")

    def headline_of(self, name: str) -> str:
        """A member's, with what it rests on only where the study's own headline does not say."""
        member = self.members[name]
        if self.is_partly_fair and not self.fair:
            return member.shown.headline
        return (member.fair or member).headline

    def title_of(self, section: Section) -> str:
        """With the settings that it is under, where a search gave a choice of them."""
        is_marked = section.under and self.is_partly_fair
        return f"{section.title}, {section.under}" if is_marked else section.title

    @property
    def scope(self) -> str:
        holds = "Each has a base of its own. Its page names the settings that it holds for."
        if self.is_suite:
            holds = "Each benchmark's own page has its evidence, and names its settings."
        elif not self.has_own_test:
            holds = ""
        elif self.overall and self.prompts:
            chosen, split = self.data["chosen"], self.data["search"]["base"]["split"]
            holds = wording.fair_scope(self.overall.problems, self.overall.k, chosen, split)
            holds += " Each trained model's page names its own." * bool(self.members)
        elif self.overall:
            holds = wording.scope(self.overall.problems, self.overall.k, self.evaluations)
        return f"{holds} {wording.allowance(self.comparisons)}".strip()

    def findings(self) -> Json:
        return {
            **(self.overall.to_json() if self.overall else NO_RESULT),
            "verdict": self.verdict,
            "headline": self.headline,
            "sentence": self.sentence,
            "scope": self.scope,
            "over_seeds": self.pooled and self.pooled.to_json(),
        }

    def to_json(self) -> Json:
        fair = self.fair
        return {
            "format": FORMAT,
            **self.findings(),
            "fair": fair
            and {**fair.findings(), "prompts": fair.prompts, "exact": None, **fair.data},
            "exact": None,
            "benchmarks": {label: each.to_json() for label, each in self.benchmarks.items()}
            or None,
            "table": self.paper and list(self.paper.rows),
            "methods": self.paper and self.paper.methods,
            "labels": dict(self.labels),
            "folder": self.folder or None,
            "missing": {},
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


def intervals(band: Band) -> list[list[float]]:
    return [[float(low), float(high)] for low, high in zip(band.low, band.high, strict=True)]


def by_k(values: Sequence[Any]) -> Json:
    return {str(k): value for k, value in enumerate(values, 1)}
