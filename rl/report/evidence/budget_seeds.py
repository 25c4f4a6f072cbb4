"""Test-time scaling in a study of seeds, each of which has measured the same budgets."""

from collections.abc import Sequence
from statistics import fmean

from rl.report.report import Report, Section, Table
from rl.runs.files import Json

NOTE = (
    "Accuracy, the lead and the tokens are means over the seeds. A seed is ahead or behind if its "
    "own 95% interval of the lead excludes zero. Each seed's page has those intervals."
)


def _row(name: str, setting: str, points: Sequence[Json]) -> list[str]:
    accuracies = [point["accuracy"]["mean"] for point in points]
    leads, tokens = ([point[key] for point in points] for key in ("lead", "tokens"))
    against = ["", ""]
    if all(leads):
        ahead, behind = sum(e["low"] > 0 for e in leads), sum(e["high"] < 0 for e in leads)
        against = [f"{fmean(each['mean'] for each in leads):+.3f}", f"{ahead}, {behind}"]
    by_seed = ", ".join(f"{each:.3f}" for each in accuracies)
    cost = f"{fmean(tokens):,.1f}" if all(tokens) else ""
    return [name, setting, f"{fmean(accuracies):.3f}", by_seed, *against, cost]


def budgets_over_seeds(study: Report) -> Section | None:
    """Only the budgets that every seed has finished."""
    if study.members_are != "seeds":
        return None
    points: dict[tuple[str, str], list[Json]] = {}
    for seed in study.members.values():
        for line in (seed.data.get("budgets") or {}).get("lines", ()):
            for point in line["points"]:
                points.setdefault((line["name"], point["setting"]), []).append(point)
    rows = [_row(*key, each) for key, each in points.items() if len(each) == len(study.members)]
    if not rows:
        return None
    lead = f"lead over {next(iter(points))[0]}"
    header = ["strategy", "setting", "accuracy", "by seed", lead, "seeds ahead, behind", "tokens"]
    return Section("Test-time compute", [], [Table("", header, rows, NOTE)], headline=True)
