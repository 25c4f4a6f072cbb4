"""Charts with a line or a bar for each arm, stage or seed of a study."""

from collections.abc import Mapping, Sequence
from statistics import fmean

from rl.report import wording
from rl.report.entries import Entry, by_base, entries
from rl.report.evidence.comparison import summarise
from rl.report.evidence.training import LABELS, smoothed, smoothing_window
from rl.report.results import Report, Result
from rl.report.sections import Chart, Section, Series

Points = Mapping[int, float]
MOST_SHADED = 4  # with more entries, their ranges over seeds would hide each other


def line(entry: Entry, seeds: Sequence[Points], shaded: bool) -> Series:
    """The mean over seeds, where all of them have a value."""
    x = [at for at in seeds[0] if all(at in seed for seed in seeds)]
    values = [[seed[at] for seed in seeds] for at in x]
    low, high = None, None
    if shaded and len(seeds) > 1:
        low, high = list(map(min, values)), list(map(max, values))
    return Series(entry.name, x, list(map(fmean, values)), "other", low, high, entry.style)


def curves_chart(name: str, title: str, base: Result, compared: Sequence[Entry]) -> Chart:
    series = [Series("base", range(1, base.k + 1), base.curves["base"].tolist(), "base")]
    for entry in compared:
        seeds = [dict(enumerate(r.curves["trained"].tolist(), 1)) for r in entry.results]
        series.append(line(entry, seeds, len(compared) <= MOST_SHADED))
    return Chart(name, title, "k (tries)", "pass@k", series, log_x=True)


def changes_chart(name: str, study: Report) -> Chart:
    """Bars, as the bands of many curves would lie on top of each other."""
    summary = [summarise(entry) for entry in entries(study)]
    largest = [str(row["k"]) for row in summary]
    last = largest[0] if len(set(largest)) == 1 else "K"
    series: list[Series] = []
    for label, ks in {"1": ["1"] * len(summary), last: largest}.items():
        cells = list(zip(summary, ks, strict=True))
        changes = [row["pass_at_k"]["trained"][k] - row["pass_at_k"]["base"][k] for row, k in cells]
        low, high = zip(*(row["band"][k] for row, k in cells), strict=True)
        style = 3 - len(series)  # light colours, on which the dark lines of the bands show
        series.append(
            Series(f"pass@{label}", range(len(cells)), changes, "other", low, high, style)
        )
    level = wording.level(study.comparisons)
    title = f"The change in pass@1 and pass@{last}, with {level} bands"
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

    for key in ("entropy", "reward", "validation"):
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
        notes.append("Entropy and reward are running means over a twentieth of the steps.")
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
