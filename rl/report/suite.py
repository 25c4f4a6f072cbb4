"""The findings across benchmarks: a row for each benchmark and model, and a panel for each."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace

from rl.analysis.band import Band
from rl.console import plural
from rl.report import wording
from rl.report.evidence.study import Entry, by_base, entries, has_only_seeds
from rl.report.methods import methods
from rl.report.report import Paper, Report, Series, Table, chart_by_k
from rl.runs.files import Json

HEADER = ["benchmark", "problems", "K", "model", "pass@1", "pass@K"]
COMPARED = ["change at 1", "change at K", "verdict"]


@dataclass(frozen=True)
class Curve:
    """One model on one benchmark."""

    series: Series
    problems: int
    band: Band | None = None  # of its difference from the base
    verdict: str | None = None


def _compared(report: Report) -> list[Entry]:
    found = entries(report)
    if not has_only_seeds(report):
        return found
    runs = [run for entry in found for run in entry.runs]
    return [Entry(report.labels.get("trained", "trained"), runs, 0)]


def _curves(report: Report) -> Iterator[Curve]:
    if (alone := report.overall) and not report.compares:
        yield Curve(alone.series(report.model("base"), "base", "base"), alone.problems)
        return
    compared = _compared(report)
    groups = by_base(compared) if len(compared) > 1 else [compared]
    for group in groups:
        first = group[0].pooled
        name = report.labels.get("base", "base") if len(groups) == 1 else f"before {group[0].name}"
        base = Series(name, range(1, first.k + 1), first.curves["base"].tolist(), "base")
        if len(groups) > 1:
            base = replace(base, role="other", style=group[0].style, dashed=True)
        yield Curve(base, first.problems)
        for entry in group:
            pooled = entry.pooled
            ks, values = range(1, pooled.k + 1), pooled.curves["trained"].tolist()
            series = Series(entry.name, ks, values, style=entry.style)
            series = series if len(compared) > 1 else replace(series, role="trained")
            yield Curve(series, pooled.problems, pooled.band, pooled.cell)


def _row(benchmark: str, curve: Curve) -> Json:
    values, band = curve.series.y, curve.band
    ends = {
        f"change_at_{name}_{side}": band and float(getattr(band, side)[at])
        for name, at in (("1", 0), ("k", -1))
        for side in ("low", "high")
    }
    about = {"benchmark": benchmark, "problems": curve.problems, "k": len(values)}
    found = {"model": curve.series.label, "pass_at_1": values[0], "pass_at_k": values[-1]}
    return about | found | ends | {"verdict": curve.verdict}


def _cells(benchmark: str, curves: list[Curve]) -> Iterator[list[str]]:
    said = None
    for curve in curves:
        values, band = curve.series.y, curve.band
        about = [benchmark, f"{curve.problems:,}", f"{len(values):,}"]
        changes = [wording.span(band, k) if band else "" for k in (1, len(values))]
        rates = [f"{values[0]:.3f}", f"{values[-1]:.3f}"]
        first = [""] * len(about) if about == said else about
        yield [*first, curve.series.label, *rates, *changes, curve.verdict or ""]
        said = about


def _basis(reports: list[Report]) -> str:
    prompts = sorted({report.prompts for report in reports})
    if not prompts[0]:
        return "under one prompt" if len(prompts) == 1 else "some under one prompt"
    most = f" to {prompts[-1]}" if len(prompts) > 1 else ""
    return f"with each model at its best of {prompts[0]}{most} prompts"


def _sentence(curves: Mapping[str, list[Curve]]) -> str:
    where: dict[str, dict[str, list[str]]] = {}
    for benchmark, own in curves.items():
        for curve in filter(lambda each: each.verdict, own):
            by_verdict = where.setdefault(curve.series.label, {})
            by_verdict.setdefault(str(curve.verdict), []).append(benchmark)
    sentences = (
        f"For {'the trained model' if model == 'trained' else model}, the verdict is "
        + "; ".join(f'"{verdict}" on {", ".join(names)}' for verdict, names in verdicts.items())
        + "."
        for model, verdicts in where.items()
    )
    return " ".join(sentences) or "A verdict needs both a base and a trained model."


def paper_on(benchmarks: Mapping[str, Report]) -> Paper:
    """It leads with the fair findings, wherever there are any."""
    leads = {label: report.fair or report for label, report in benchmarks.items()}
    curves = {label: list(_curves(report)) for label, report in leads.items()}
    cells = [row for label, own in curves.items() for row in _cells(label, own)]
    first, headline = next(iter(leads.values())), plural(len(leads), "benchmark")
    table = Table("", HEADER, [row[: len(HEADER)] for row in cells])
    if first.compares:
        basis = _basis(list(leads.values()))
        note = (
            f"pass@k {basis}. K is the largest k. A change is a {wording.level(first.comparisons)} "
            "band on the difference from the base, which holds for all k at once."
        )
        table, headline = Table("", HEADER + COMPARED, cells, note), f"{headline}, {basis}"
    return Paper(
        rows=[_row(label, curve) for label, own in curves.items() for curve in own],
        table=table,
        panels=[
            chart_by_k("", label, [each.series for each in own]) for label, own in curves.items()
        ],
        headline=headline,
        sentence=_sentence(curves),
        methods=methods(leads),
    )
