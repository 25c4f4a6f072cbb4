"""Which charts a report has: the verdict's, a study's, and those of its sections."""

from collections.abc import Mapping, Sequence
from dataclasses import astuple, replace
from statistics import fmean
from typing import Literal

from rl.report import wording
from rl.report.evidence.study import Entry, band_of, by_base, entries, has_only_seeds, summarise
from rl.report.evidence.training import LABELS, smoothed, smoothing_window
from rl.report.evidence.tries import TRY_LABELS
from rl.report.labels import labelled_chart
from rl.report.report import Chart, PassAtK, Report, Section, Series, chart_by_k

MAIN, ACROSS = "pass-at-k", "benchmarks"
CURVES, DIFFERENCE = f"{MAIN}-curves", f"{MAIN}-difference"
Points = Mapping[int, float]
MOST_SHADED = 4  # with more entries, their ranges over seeds would hide each other


def verdict_panels(report: Report) -> list[Chart]:
    """The curves and, if there is anything to compare, the differences with their bands."""
    panels = _verdict_panels(report.fair or report) if report.has_own_test else []
    return [labelled_chart(panel, report.labels) for panel in panels]


def _verdict_panels(report: Report) -> list[Chart]:
    own = report.overall
    if not own or not has_only_seeds(report):
        return _study_panels(report)
    level = wording.level(report.comparisons)
    results = {name: member.overall for name, member in report.members.items()} or {"trained": own}
    role: Literal["trained", "other"] = "other" if report.members else "trained"
    best = ", at its best" if report.prompts else ""
    curves = [own.series(f"base{best}" if report.compares else "", "base", "base")]
    differences, margin = [], None
    for name, result in results.items():
        if result and result.comparison:
            band, margin = result.comparison.band, result.comparison.margin
            curves.append(result.series(name if report.members else name + best, "trained", role))
            label = name if report.members else f"difference, {level} band"
            mean, low, high = (each.tolist() for each in (band.mean, band.low, band.high))
            differences.append(Series(label, curves[-1].x, mean, role, low, high))
    if (pooled := report.pooled) and pooled.seeds > 1:  # the seeds' own bands would hide each other
        mean, low, high = (each.tolist() for each in astuple(pooled.band))
        label = f"mean of {pooled.seeds} seeds, {level} band"
        differences = [Series(label, range(1, pooled.k + 1), mean, "trained", low, high)]
    chart = chart_by_k(CURVES, "pass@k against k", curves)
    title = f"The difference in pass@k, with a {level} band that holds for all k at once"
    difference = chart_by_k(DIFFERENCE, title, differences, "pass@k, trained minus base")
    return [chart, replace(difference, margin=margin)] if differences else [chart]


def _study_panels(study: Report) -> list[Chart]:
    compared = entries(study)
    first = compared[0].results[0].comparison
    changes = replace(changes_chart(DIFFERENCE, study), margin=first.margin if first else None)
    if not study.overall:  # a section has the curves, with a chart for each base
        return [changes]
    return [curves_chart(CURVES, "pass@k against k", study.overall, compared), changes]


def figure_panels(report: Report) -> dict[str, list[Chart]]:
    """Every figure's panels, by the stem of its files."""
    main = verdict_panels(report)
    singles = main + [chart for section in report.sections for chart in section.charts]
    return ({MAIN: main} if main else {}) | {panel.name: [panel] for panel in singles}


def line(entry: Entry, seeds: Sequence[Points], shaded: bool) -> Series:
    """The mean over seeds, where all of them have a value."""
    x = [at for at in seeds[0] if all(at in seed for seed in seeds)]
    values = [[seed[at] for seed in seeds] for at in x]
    low, high = None, None
    if shaded and len(seeds) > 1:
        low, high = list(map(min, values)), list(map(max, values))
    return Series(entry.name, x, list(map(fmean, values)), "other", low, high, entry.style)


def curves_chart(name: str, title: str, base: PassAtK, compared: Sequence[Entry]) -> Chart:
    at_best = any(run.prompts for entry in compared for run in entry.runs)
    series = [base.series("base, at its best" if at_best else "base", "base", "base")]
    for entry in compared:
        seeds = [dict(enumerate(r.curves["trained"].tolist(), 1)) for r in entry.results]
        series.append(line(entry, seeds, len(compared) <= MOST_SHADED))
    return chart_by_k(name, title, series)


def changes_chart(name: str, study: Report) -> Chart:
    """Bars, as the bands of many curves would lie on top of each other."""
    summary = [summarise(entry) for entry in entries(study)]
    largest = [str(row["k"]) for row in summary]
    last = largest[0] if len(set(largest)) == 1 else "K"
    series: list[Series] = []
    for label, ks in {"1": ["1"] * len(summary), last: largest}.items():
        cells = list(zip(summary, ks, strict=True))
        changes = [row["pass_at_k"]["trained"][k] - row["pass_at_k"]["base"][k] for row, k in cells]
        low, high = zip(*(band_of(row, k) for row, k in cells), strict=True)
        style = 3 - len(series)  # light colours, on which the dark lines of the bands show
        series.append(
            Series(f"pass@{label}", range(len(cells)), changes, "other", low, high, style)
        )
    level = wording.level(study.comparisons)
    title = f"The change in {' and '.join(each.label for each in series)}, with {level} bands"
    names = [row["name"] for row in summary]
    return Chart(name, title, "", f"trained minus base, {level} band", series, "bar", x_ticks=names)


def each_base(study: Report) -> Section | None:
    if study.overall:  # the main figure has the one base
        return None
    charts = []
    for number, group in enumerate(by_base(entries(study)), 1):
        title = f"From {group[0].runs[0].evaluations['base'].model}"
        if (base := group[0].results[0]).k > 1:  # or there is no curve, and the table says it all
            charts.append(curves_chart(f"base-{number}", title, base, group))
    return Section("pass@k, for each base", charts=charts) if charts else None


def over_training(study: Report) -> Section | None:
    compared = entries(study)
    shaded = len(compared) <= MOST_SHADED
    charts = []

    def add(name: str, title: str, axis: str, points: Sequence[Sequence[Points]]) -> None:
        known = ([seed for seed in seeds if seed] for seeds in points)
        pairs = zip(compared, known, strict=True)
        if series := [line(entry, seeds, shaded) for entry, seeds in pairs if seeds]:
            charts.append(Chart(name, title, "training step", axis, series))

    has_tries = any("checks" in run.metrics for entry in compared for run in entry.runs)
    for key in ("entropy", "reward", "validation", *(*TRY_LABELS, "length") * has_tries):
        add(key, *LABELS[key], [[trend(run, key) for run in entry.runs] for entry in compared])
    largest = {entry.k for entry in compared}
    last = str(min(largest)) if len(largest) == 1 else "K"
    for label in dict.fromkeys(("1", last)):
        points = [[at_checkpoints(run, label) for run in entry.runs] for entry in compared]
        name = "checkpoints-1" if label == "1" else "checkpoints-k"
        add(name, f"pass@{label} during training", f"pass@{label}", points)
    if not charts:
        return None
    notes = []
    if any(chart.name in ("entropy", "reward") for chart in charts):
        notes.append("What is measured at each step is a running mean over a twentieth of them.")
    if any(len(entry.runs) > 1 for entry in compared):
        shade = ", and its shade their range" if shaded else ""
        notes.append(f"A line is the mean over seeds{shade}.")
    return Section("Training", [" ".join(notes)] if notes else [], charts=charts)


def trend(run: Report, key: str) -> Points:
    values = run.metrics.get(key, {})
    if not values or key == "validation":
        return values
    return smoothed(values, smoothing_window(len(values)))


def at_checkpoints(run: Report, k: str) -> Points:
    """A run has these at 1 and at its own largest k, which any other `k` stands for."""
    rows = run.data.get("checkpoints", ())
    return {row["step"]: list(row["pass_at_k"].values())[0 if k == "1" else -1] for row in rows}
