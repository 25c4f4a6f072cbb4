"""Test-time scaling: each strategy's accuracy for its tokens and FLOPs, under pass@k."""

from collections.abc import Sequence
from dataclasses import asdict
from statistics import fmean

import numpy as np

from rl.core.store.files import Json
from rl.methods.test_time.allocation import scaling
from rl.methods.test_time.budget_points import BUDGETS, BudgetPoint, BudgetSamples
from rl.verdict.readers.types import RunResults
from rl.verdict.report.rows import Entry
from rl.verdict.report.section import Chart, Section, Series, Table
from rl.verdict.report.wording import shown_ks
from rl.verdict.statistics.band import difference, rate
from rl.verdict.statistics.passk import Counts, pass_at_k

SEEDS_NOTE = (
    "Accuracy, the lead and the tokens are means over the seeds. A seed is ahead or behind if its "
    "own 95% interval of the lead excludes zero. Each seed's page has those intervals."
)
AXES = {
    "tokens": "mean tokens used on a problem",
    "flops": "mean FLOPs used on a problem",
    "steps": "mean steps of recursion",
}


def _lead(point: BudgetPoint, first: Sequence[BudgetPoint]) -> Json | None:
    """Over the first line's point of the same setting, or its only one, on the same problems."""
    own = point.samples.by_problem("correct")
    for rival in first:
        theirs = rival.samples.by_problem("correct")
        if (
            rival.line != point.line
            and (rival.setting == point.setting or len(first) == 1)
            and own.keys() == theirs.keys()
        ):
            return asdict(difference(list(theirs.values()), list(own.values())))
    return None


def _control(samples: BudgetSamples) -> float | None:
    """The share of attempts whose thinking kept within its limits."""
    limits = samples.record["strategy"]
    least, most = limits.get("min_thinking", 0), limits.get("max_thinking", np.inf)
    used = [n for each in samples.metrics.get("thinking_tokens", {}).values() for n in each]
    return sum(least <= tokens <= most for tokens in used) / len(used) if used else None


def _point(point: BudgetPoint, first: Sequence[BudgetPoint]) -> Json:
    samples = point.samples
    return {
        "setting": point.setting,
        "accuracy": asdict(rate(list(samples.by_problem("correct").values()))),
        "lead": _lead(point, first),
        "flops": samples.flops(),
        **{key: samples.mean(key) for key in ("tokens", "thinking_tokens", "looped", "steps")},
        "control": _control(samples),
        "plan": samples.record["strategy"].get("plan"),
    }


def _s1(points: Sequence[Json]) -> Json | None:
    if any(point["thinking_tokens"] is None for point in points):
        return None
    accuracy = [point["accuracy"]["mean"] for point in points]
    return {
        "control": float(np.mean([point["control"] for point in points])),
        "scaling": scaling([point["thinking_tokens"] for point in points], accuracy),
        "performance": max(accuracy),
    }


def _ceiling(name: str, samples: BudgetSamples) -> Json:
    results = samples.metrics["correct"].values()
    drawn = np.array([len(each) for each in results])
    counts = Counts(drawn, np.array([int(sum(each)) for each in results]))
    curve = pass_at_k(counts, min(map(len, results))).mean(axis=0)
    ks = shown_ks(len(curve))
    return {
        "name": name,
        "model": samples.record["model"],
        "k": ks,
        "pass_at_k": [float(curve[k - 1]) for k in ks],
        "tokens": [k * (samples.mean("tokens") or 0) for k in ks],
        "flops": [samples.flops(k) for k in ks],
    }


def summarise(budgets: Sequence[BudgetPoint]) -> Json:
    by_line: dict[str, list[BudgetPoint]] = {}
    ceilings: dict[int, BudgetPoint] = {}
    for point in budgets:
        by_line.setdefault(point.line, []).append(point)
        ceilings.setdefault(id(point.ceiling), point)
    first = next(iter(by_line.values()))
    lines = {name: [_point(point, first) for point in points] for name, points in by_line.items()}
    return {
        "lines": [{"name": name, "points": each, "s1": _s1(each)} for name, each in lines.items()],
        "ceilings": [_ceiling(point.line, point.ceiling) for point in ceilings.values()],
    }


def _chart(summary: Json, cost: str) -> Chart | None:
    if len({point[cost] for line in summary["lines"] for point in line["points"]}) == 1 and any(
        line["points"][1:] for line in summary["lines"]
    ):
        return None  # no budget changed this cost
    series, styles = [], {line["name"]: at for at, line in enumerate(summary["lines"])}
    for name, points in ((line["name"], line["points"]) for line in summary["lines"]):
        if known := sorted((p for p in points if p[cost]), key=lambda point: point[cost]):
            y, low, high = ([p["accuracy"][end] for p in known] for end in ("mean", "low", "high"))
            series.append(
                Series(name, [p[cost] for p in known], y, "other", low, high, styles[name])
            )
    for ceiling in summary["ceilings"]:
        x, y, name = ceiling.get(cost, [None]), ceiling["pass_at_k"], ceiling["name"]
        if len(x) < 2 or not all(x):
            continue
        if len(summary["ceilings"]) == 1:
            series.append(Series("pass@k", x, y, "base"))
        else:
            series.append(Series(f"pass@k ({name})", x, y, style=styles[name], dashed=True))
    title = f"Accuracy against {AXES[cost].split()[1]}, with 95% intervals"
    chart = Chart(f"budgets-{cost}", title, AXES[cost], "accuracy", series, log_x=True)
    return chart if series else None


def _points_table(lines: Sequence[Json]) -> Table:
    lead = f"lead over {lines[0]['name']}"
    forms = {
        "accuracy": ("accuracy", "{0[mean]:.3f} ({0[low]:.3f} to {0[high]:.3f})"),
        "lead": (lead, "{0[mean]:+.3f} ({0[low]:+.3f} to {0[high]:+.3f})"),
        "tokens": ("tokens", "{:,.1f}"),
        "flops": ("FLOPs", "{:.2e}"),
        "thinking_tokens": ("thinking", "{:,.1f}"),
        "steps": ("steps", "{:.2f}"),
        "looped": ("loops", "{:.1%}"),
    }
    points = [(line["name"], point) for line in lines for point in line["points"]]
    keys = [key for key in forms if any(point[key] is not None for _, point in points)]
    rows = [
        [name, p["setting"], *("" if p[k] is None else forms[k][1].format(p[k]) for k in keys)]
        for name, p in points
    ]
    note = (
        "Intervals are at 95%, over problems, each on its own. Tokens are all that the model drew "
        "for a problem, kept or not. FLOPs add the prompt and the reward model."
    )
    return Table("Each budget", ["strategy", "setting", *(forms[k][0] for k in keys)], rows, note)


def _s1_table(lines: Sequence[Json]) -> Table:
    rows = [
        [
            line["name"],
            f"{s1['control']:.1%}",
            "" if s1["scaling"] is None else f"{s1['scaling'] * 1e5:+.1f}",
            f"{s1['performance']:.3f}",
        ]
        for line in lines
        if (s1 := line["s1"])
    ]
    note = (
        "Control is the share of attempts within their limits. Scaling is the mean slope, in "
        "points of accuracy for 1,000 thinking tokens. Performance is the best accuracy."
    )
    return Table("Budget forcing", ["strategy", "control", "scaling", "performance"], rows, note)


def _plans_table(lines: Sequence[Json]) -> Table:
    def choice(level: Json) -> str:
        return f"{level['name']} {level['samples']}" if level["samples"] else "nothing"

    rows = [
        [line["name"], point["setting"], ", ".join(map(choice, point["plan"]))]
        for line in lines
        for point in line["points"]
        if point["plan"]
    ]
    header = ["strategy", "setting", "after the estimate, from the hardest level to the easiest"]
    return Table("Allocation", header, rows)


def _best_budget(lines: Sequence[Json]) -> str:
    def describe(name: str, point: Json) -> str:
        setting = f" at {point['setting']}" if point["setting"] else ""
        cost = f" for {point['tokens']:,.0f} tokens" if point["tokens"] else ""
        return f"{name}{setting} scores {point['accuracy']['mean']:.3f}{cost}"

    points = [(line["name"], point) for line in lines for point in line["points"]]
    best = max(points, key=lambda each: (each[1]["accuracy"]["mean"], -(each[1]["tokens"] or 0)))
    if best is points[0]:
        return f"Of the budgets, none does better than the first: {describe(*best)}."
    return f"Of the budgets, {describe(*best)}, which is the most, and {describe(*points[0])}."


def budget_section(run: RunResults) -> Section | None:
    budgets = BUDGETS.of(run)
    if not budgets:
        return None
    summary = summarise(budgets)
    tables = [make(summary["lines"]) for make in (_points_table, _s1_table, _plans_table)]
    about = (
        "pass@k is what k samples would score if the gold answer chose among them. No choice "
        "among whole samples can beat it, though search, revision and longer thinking may."
    )
    return Section(
        "Test-time compute",
        [_best_budget(summary["lines"]), about],
        [table for table in tables if table.rows],
        [chart for cost in AXES if (chart := _chart(summary, cost))],
        {"budgets": summary},
        is_folded=False,
        in_terminal=True,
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


def over_seeds(lines: Sequence[Entry]) -> Section | None:
    """Only the budgets that every seed has finished."""
    seeds = [row for entry in lines for row in entry.rows]
    if len({row.key.seed for row in seeds} - {""}) < len(seeds):
        return None
    points: dict[tuple[str, str], list[Json]] = {}
    for seed in seeds:
        budgets = BUDGETS.of(seed.run)
        if not budgets:
            return None
        for line in summarise(budgets)["lines"]:
            for point in line["points"]:
                points.setdefault((line["name"], point["setting"]), []).append(point)
    rows = [_row(*key, each) for key, each in points.items() if len(each) == len(seeds)]
    if not rows:
        return None
    lead = f"lead over {next(iter(points))[0]}"
    header = ["strategy", "setting", "accuracy", "by seed", lead, "seeds ahead, behind", "tokens"]
    table = Table("", header, rows, SEEDS_NOTE)
    return Section("Test-time compute", [], [table], is_folded=False, in_terminal=True)
