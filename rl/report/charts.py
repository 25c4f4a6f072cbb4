"""Which charts a report has: the verdict's own, then those of its sections."""

from dataclasses import dataclass
from typing import Literal

from rl.report import wording
from rl.report.entries import entries, has_only_seeds
from rl.report.evidence.study_charts import changes_chart, curves_chart
from rl.report.results import Report, Result
from rl.report.sections import Chart, Series

MAIN = "pass-at-k"
CURVES, DIFFERENCE = f"{MAIN}-curves", f"{MAIN}-difference"


@dataclass(frozen=True)
class Panel:
    chart: Chart
    margin: float | None = None  # shaded around zero


def verdict_panels(report: Report) -> list[Panel]:
    """The curves and, if there is anything to compare, the differences with their bands."""
    own = report.overall
    if not own or not has_only_seeds(report):
        return _study_panels(report)
    level = wording.level(report.comparisons)
    results = {name: member.overall for name, member in report.members.items()} or {"trained": own}
    curves = [_curve("base" if report.compares else "", own, "base")]
    differences = []
    margin = None
    for name, result in results.items():
        if not result or not result.comparison:
            continue
        band, margin = result.comparison.band, result.comparison.margin
        curves.append(_curve(name, result, "other" if report.members else "trained"))
        differences.append(
            Series(
                name if report.members else f"difference, {level} band",
                curves[-1].x,
                band.mean.tolist(),
                curves[-1].role,
                band.low.tolist(),
                band.high.tolist(),
            )
        )
    chart = Chart(CURVES, "pass@k against k", "k (tries)", "pass@k", curves, log_x=True)
    if not differences:
        return [Panel(chart)]
    title = f"The difference in pass@k, with a {level} band that holds for all k at once"
    difference = Chart(
        DIFFERENCE, title, "k (tries)", "pass@k, trained minus base", differences, log_x=True
    )
    return [Panel(chart), Panel(difference, margin=margin)]


def _study_panels(study: Report) -> list[Panel]:
    compared = entries(study)
    first = compared[0].results[0].comparison
    changes = Panel(changes_chart(DIFFERENCE, study), first.margin if first else None)
    if not study.overall:  # a section has the curves, with a chart for each base
        return [changes]
    return [Panel(curves_chart(CURVES, "pass@k against k", study.overall, compared)), changes]


def _curve(label: str, result: Result, role: Literal["base", "trained", "other"]) -> Series:
    curve = result.curves["base" if role == "base" else "trained"]
    return Series(label, range(1, result.k + 1), curve.tolist(), role)


def figure_panels(report: Report) -> dict[str, list[Panel]]:
    """Every figure's panels, by the stem of its files."""
    main = verdict_panels(report)
    singles = main + [Panel(chart) for section in report.sections for chart in section.charts]
    return {MAIN: main} | {panel.chart.name: [panel] for panel in singles}
