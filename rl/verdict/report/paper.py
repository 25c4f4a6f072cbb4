"""The findings across benchmarks: a row for each benchmark and model, and a panel for each."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass

from rl.core.console import plural
from rl.core.store.files import Json
from rl.verdict.report import verdict, wording
from rl.verdict.report.methods import methods
from rl.verdict.report.rows import Entry, Selection, by_base
from rl.verdict.report.section import Chart, Series, Table, chart_by_k

HEADER = ["benchmark", "problems", "K", "model", "pass@1", "pass@K"]
COMPARED = ["change at 1", "change at K", "new", "verdict"]


@dataclass(frozen=True)
class Paper:
    """What goes into a paper: one table and one figure across benchmarks, and the methods."""

    rows: Sequence[Json]  # a benchmark and a model in each
    table: Table
    panels: Sequence[Chart]
    headline: str
    basis: str
    sentence: str
    methods: str


@dataclass(frozen=True)
class Curve:
    """One model on one benchmark."""

    series: Series
    problems: int
    pass_at_1: float  # its best
    entry: Entry | None = None  # None for a base


def _curves(test: Selection) -> Iterator[Curve]:
    if not test.entries:
        pair = test.pairs[0]
        series = pair.overall.series(test.model("base"), "base", "base")
        yield Curve(series, len(pair.problems), float(pair.paired.best_at_1["base"].mean()))
    groups = by_base(test.entries)
    for group in groups:
        first = group[0].pooled
        ks, values = range(1, first.k + 1), first.curves["base"].tolist()
        base = Series(test.labels.get("base", "base"), ks, values, "base")
        if len(groups) > 1:
            base = Series(f"before {group[0].name}", ks, values, style=group[0].style, dashed=True)
        yield Curve(base, len(first.ids), first.pass_at_1["base"])
        for entry in group:
            pooled = entry.pooled
            ks, values = range(1, pooled.k + 1), pooled.curves["trained"].tolist()
            series = Series(entry.name, ks, values, "trained")
            if len(test.entries) > 1:
                series = Series(entry.name, ks, values, style=entry.style)
            yield Curve(series, len(pooled.ids), pooled.pass_at_1["trained"], entry)


def _row(benchmark: str, curve: Curve) -> Json:
    entry, values = curve.entry, curve.series.y
    word = entry and entry.pooled.verdict
    new = entry.pooled.judgement.new if entry and word else None
    return {
        "benchmark": benchmark,
        "problems": curve.problems,
        "k": len(values),
        "model": curve.series.label,
        "pass_at_1": curve.pass_at_1,
        "pass_at_k": values[-1],
        "change_at_1_low": entry and float(entry.band_at_1.low[0]),
        "change_at_1_high": entry and float(entry.band_at_1.high[0]),
        "change_at_k_low": entry and float(entry.pooled.band.low[-1]),
        "change_at_k_high": entry and float(entry.pooled.band.high[-1]),
        "verdict": word,
        "new_low": new and new.low,
        "new_high": new and new.high,
    }


def _cells(benchmark: str, curves: list[Curve]) -> Iterator[list[str]]:
    said = None
    for curve in curves:
        values, compared = curve.series.y, [""] * len(COMPARED)
        if entry := curve.entry:
            changes = wording.span(entry.band_at_1, 1), wording.span(entry.pooled.band, len(values))
            compared = [*changes, verdict.interval(entry.pooled), entry.headline]
        about = [benchmark, f"{curve.problems:,}", f"{len(values):,}"]
        first = [""] * len(about) if about == said else about
        yield [*first, curve.series.label, f"{curve.pass_at_1:.3f}", f"{values[-1]:.3f}", *compared]
        said = about


def _basis(tests: Mapping[str, Selection]) -> str:
    prompts = sorted({test.prompts for test in tests.values()})
    if not prompts[0]:
        return "under one prompt" if len(prompts) == 1 else "some under one prompt"
    most = f" to {prompts[-1]}" if len(prompts) > 1 else ""
    return f"with each model at its best of {prompts[0]}{most} prompts"


def _sentence(tests: Mapping[str, Selection]) -> str:
    where: dict[str, dict[str, list[str]]] = {}
    for benchmark, test in tests.items():
        for entry in test.entries:
            word = f'"{entry.pooled.verdict}"' if entry.pooled.verdict else "withheld"
            where.setdefault(entry.name, {}).setdefault(word, []).append(benchmark)
    sentences = [
        f"For {'the trained model' if model == 'trained' else model}, the verdict is "
        + "; ".join(f"{word} on {', '.join(names)}" for word, names in verdicts.items())
        + "."
        for model, verdicts in where.items()
    ]
    if not sentences:
        return verdict.NEEDS_BOTH
    return " ".join([*sentences, f"Problems are new if {verdict.NEW_MEANS}."])


def paper_on(tests: Mapping[str, Selection]) -> Paper:
    """`tests` are by benchmark."""
    curves = {label: list(_curves(test)) for label, test in tests.items()}
    cells = [row for label, own in curves.items() for row in _cells(label, own)]
    first, basis = next(iter(tests.values())), ""
    table = Table("", HEADER, [row[: len(HEADER)] for row in cells])
    if first.entries:
        basis = _basis(tests)
        note = (
            f"pass@k {basis}. K is the largest k. A change is a {wording.level(first.comparisons)} "
            "band on the difference from the base. New is the share of problems that are new: "
            f"{verdict.NEW_MEANS}."
        )
        table = Table("", HEADER + COMPARED, cells, note)
    return Paper(
        rows=[_row(label, curve) for label, own in curves.items() for curve in own],
        table=table,
        panels=[
            chart_by_k("", label, [each.series for each in own]) for label, own in curves.items()
        ],
        headline=plural(len(tests), "benchmark"),
        basis=basis,
        sentence=_sentence(tests),
        methods=methods(tests),
    )
