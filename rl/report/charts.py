"""The main figure, and the lines that a study's charts share."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from statistics import fmean
from typing import Literal

from rl.report import wording
from rl.report.rows import Entry, Selection
from rl.report.section import Chart, Series, chart_by_k

MAIN, ACROSS = "pass-at-k", "benchmarks"
CURVES, DIFFERENCE = f"{MAIN}-curves", f"{MAIN}-difference"
TITLE = "pass@k against k"
MOST_SHADED = 4  # with more entries, their ranges over seeds would hide each other
Points = Mapping[int, float]


def verdict_panels(selection: Selection) -> list[Chart]:
    """The curves and, if there is anything to compare, the differences with their bands."""
    pair, entry = selection.top.shown, selection.only_entry
    if not selection.entries:
        series = [pair.overall.series("", "base", "base")] if pair else []
        return [chart_by_k(CURVES, TITLE, series)] if series else []
    base = selection.labels.get("base", "base")
    if not entry:  # with no shared base, a section has a chart of the curves for each
        curves = [curves_chart(CURVES, TITLE, base, selection.entries)] if pair else []
        return [*curves, _changes_chart(selection)]

    pooled, level = entry.pooled, wording.level(selection.comparisons)
    ks = range(1, pooled.k + 1)
    series = [Series(base, ks, pooled.curves["base"].tolist(), "base")]
    for each in selection.lines:
        role: Literal["other", "trained"] = "other" if selection.members else "trained"
        series.append(each.pairs[0].overall.series(each.name, "trained", role))
    seeds = len(entry.rows)
    label = f"mean of {seeds} seeds, {level} band" if seeds > 1 else f"difference, {level} band"
    mean, low, high = (each.tolist() for each in vars(pooled.band).values())
    title = f"The difference in pass@k, with a {level} band that holds for all k at once"
    change = [Series(label, ks, mean, "trained", low, high)]
    difference = chart_by_k(DIFFERENCE, title, change, "pass@k, trained minus base")
    return [chart_by_k(CURVES, TITLE, series), replace(difference, margin=selection.margin)]


def line(entry: Entry, seeds: Sequence[Points], among: int) -> Series:
    """The mean over seeds, where all of them have a value, in a chart of `among` entries."""
    x = [at for at in seeds[0] if all(at in seed for seed in seeds)]
    values = [[seed[at] for seed in seeds] for at in x]
    low, high = None, None
    if among <= MOST_SHADED and len(seeds) > 1:
        low, high = list(map(min, values)), list(map(max, values))
    return Series(entry.name, x, list(map(fmean, values)), "other", low, high, entry.style)


def curves_chart(name: str, title: str, base: str, entries: Sequence[Entry]) -> Chart:
    """Of entries that share their base."""
    first = entries[0].pooled
    series = [Series(base, range(1, first.k + 1), first.curves["base"].tolist(), "base")]
    for entry in entries:
        seeds = [dict(enumerate(s.curves["trained"].tolist(), 1)) for s in entry.pooled.seeds]
        series.append(line(entry, seeds, len(entries)))
    return chart_by_k(name, title, series)


def largest_k(entries: Sequence[Entry]) -> str:
    """For a heading: the number, if they all share it."""
    ks = {entry.pooled.k for entry in entries}
    return str(min(ks)) if len(ks) == 1 else "K"


def _changes_chart(study: Selection) -> Chart:
    """Bars, as the bands of many curves would lie on top of each other."""
    entries = study.entries
    bands = {largest_k(entries): [(entry.pooled.band, -1) for entry in entries]}
    bands = {"1": [(entry.band_at_1, 0) for entry in entries]} | bands
    series: list[Series] = []
    for k, cells in bands.items():
        ends = [(band.mean[at], band.low[at], band.high[at]) for band, at in cells]
        mean, low, high = zip(*ends, strict=True)
        style = 3 - len(series)  # light colours, on which the dark lines of the bands show
        series.append(Series(f"pass@{k}", range(len(cells)), mean, "other", low, high, style))
    level = wording.level(study.comparisons)
    title = f"The change in {' and '.join(each.label for each in series)}, with {level} bands"
    axis, names = f"trained minus base, {level} band", [entry.name for entry in entries]
    return Chart(DIFFERENCE, title, "", axis, series, "bar", x_ticks=names, margin=study.margin)
