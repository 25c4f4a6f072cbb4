"""Results by a problem's tags: the comparison for each value, and each metric by difficulty."""

import re
from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from statistics import fmean, median

import numpy as np

from rl.console import plural
from rl.core import Problem
from rl.report import wording
from rl.report.paired import PairedEvaluation
from rl.report.report import Chart, PassAtK, Section, Series, Table, chart_by_k, headings
from rl.report.wording import capital
from rl.results.budgets import estimate_flops
from rl.results.types import Evaluation, Tally
from rl.runs.files import Json

MOST_GROUPS = 40
MOST_CHARTS = 8
UNTAGGED = "(none)"
TAG_NOTE = (
    "A change is a {level} band on trained minus base. Each row has its own, so among many rows "
    "one may stand out by chance."
)
Models = Mapping[str, Sequence[Evaluation]]  # each has one for each seed
OUTCOMES = ("solved", "illegal", "unfinished", "truncated", "unparsed")


METRICS = {  # each one's label and format
    "accuracy": ("accuracy", "{:.3f}"),
    "called": ("share that make a call", "{:.3f}"),
    "steps": ("recursion steps", "{:.2f}"),
    "tokens": ("tokens written", "{:,.1f}"),
    "read": ("tokens read", "{:,.1f}"),
    "flops": ("FLOPs", "{:.2e}"),
}
NOT_CHARTED = ("read", "flops")


def by_tag(tag: str, pair: PairedEvaluation) -> Section:
    groups = group_by(pair.problems, tag)
    if len(groups) > MOST_GROUPS:  # a warning says so
        groups = {}
    results = {
        value: pair.analyse(
            {role: counts.take(np.array(rows)) for role, counts in pair.counts.items()}, pair.k
        )
        for value, rows in groups.items()
    }
    data = {f"by_{tag}": {value: result.to_json() for value, result in results.items()}}
    if len(results) < 2:  # a single group would only repeat the overall result
        return Section(f"By {tag}", data=data)
    largest = sorted(results, key=lambda value: -results[value].problems)[:MOST_CHARTS]
    charts = [
        tag_chart(f"{tag}-{number}", f"{tag.capitalize()}: {value}", pair, result)
        for number, (value, result) in enumerate(results.items(), 1)
        if value in largest
    ]
    cut = [f"Curves are drawn for the {MOST_CHARTS} largest."] if len(results) > MOST_CHARTS else []
    return Section(f"By {tag}", cut, [tag_table(tag, pair, results)], charts, data, headline=True)


def group_by(problems: Sequence[Problem], tag: str) -> dict[str, list[int]]:
    """Rows by the tag's value, with "level 2" before "level 10". Empty if no problem has it."""
    if not any(tag in problem.tags for problem in problems):
        return {}
    groups = defaultdict(list)
    for row, problem in enumerate(problems):
        groups[problem.tags.get(tag, UNTAGGED)].append(row)
    order = sorted(groups, key=lambda value: re.sub(r"\d+", lambda n: n[0].zfill(20), value))
    return {value: groups[value] for value in order}


def tag_table(tag: str, pair: PairedEvaluation, results: Mapping[str, PassAtK]) -> Table:
    ks = sorted({1, pair.k})
    rows = [
        [
            value,
            f"{result.problems:,}",
            *(cell for k in ks for cell in result.cells(k)),
            *([result.headline] if result.comparison else []),
        ]
        for value, result in results.items()
    ]
    if not pair.overall.comparison:
        return Table("", [tag, "problems", *(f"pass@{k}" for k in ks)], rows)
    header = [tag, "problems", *(heading for k in ks for heading in headings(k)), "verdict"]
    return Table("", header, rows, TAG_NOTE.format(level=wording.level(pair.comparisons)))


def tag_chart(name: str, title: str, pair: PairedEvaluation, result: PassAtK) -> Chart:
    series = [result.series(pair.name(role), role, role) for role in result.curves]
    title = f"{title} ({plural(result.problems, 'problem')})"
    return chart_by_k(name, title, series)


def _totals(tally: Tally, record: Json) -> dict[str, float | None]:
    """Over one problem's samples."""
    sums = tally.sums
    tokens = sums["prompt_tokens"] + (tally.tokens or 0)
    totals = {"accuracy": tally.correct, "tokens": tally.tokens, "read": sums.get("prompt_tokens")}
    return {"flops": estimate_flops(record, tokens, sums["rated_tokens"]), **totals, **sums}


def _level(evaluations: Sequence[Evaluation], ids: Sequence[str]) -> Json:
    tallies = [each.tallies[id_] for each in evaluations for id_ in ids]
    totals = [_totals(each.tallies[id_], each.record) for each in evaluations for id_ in ids]
    row: Json = {"problems": len(ids)}
    for key in METRICS:
        pairs = zip((each.get(key) for each in totals), tallies, strict=True)
        means = [total / tally.samples for total, tally in pairs if total is not None]
        row[key] = fmean(means) if len(means) == len(tallies) else None
    if outcomes := sum((tally.outcomes for tally in tallies), Counter[str]()):
        illegal = [move for tally in tallies for move in tally.first_illegal]
        row["outcomes"] = {name: outcomes[name] / outcomes.total() for name in OUTCOMES}
        row["first_illegal"] = median(illegal) if illegal else None
    return row


def _levels(evaluations: Sequence[Evaluation], order: Sequence[str]) -> dict[str, Json]:
    problems = _sampled(evaluations)
    groups = group_by(problems, "difficulty")
    return {
        name: _level(evaluations, [problems[at].id for at in groups[name]])
        for name in order
        if name in groups
    }


def _sampled(evaluations: Sequence[Evaluation]) -> list[Problem]:
    known = evaluations[0].problems.values()
    return [p for p in known if all(p.id in each.tallies for each in evaluations)]


def _outcomes(summary: Mapping[str, Mapping[str, Json]]) -> Table:
    rows = [
        [
            name,
            level,
            *(f"{share:.2f}" for share in row["outcomes"].values()),
            f"{row['first_illegal']:g}" if row["first_illegal"] else "",
        ]
        for name, levels in summary.items()
        for level, row in levels.items()
        if "outcomes" in row
    ]
    note = (
        "Unfinished moves are legal, and stop short of the goal. A truncated response ran out of "
        "tokens before any illegal move. The first illegal move is a median."
    )
    header = ["model", "difficulty", *OUTCOMES, "first illegal move"]
    return Table("How the attempts end", header, rows, note)


def against_difficulty(models: Models) -> Section | None:
    order = list(group_by([p for each in models.values() for p in _sampled(each)], "difficulty"))
    if not 2 <= len(order) <= MOST_GROUPS:
        return None
    summary = {name: _levels(evaluations, order) for name, evaluations in models.items()}
    tables, charts = [], []
    for key, (label, form) in METRICS.items():
        values = {
            name: [levels.get(level, {}).get(key) for level in order]
            for name, levels in summary.items()
        }
        known = {name: row for name, row in values.items() if row.count(None) < len(order)}
        rows = [
            [name, *("" if value is None else form.format(value) for value in row)]
            for name, row in known.items()
        ]
        title = capital(label)
        tables.append(Table(title, ["model", *order], rows))
        series = []
        for name, row in known.items():
            x, y = zip(*((at, v) for at, v in enumerate(row) if v is not None), strict=True)
            series.append(Series(name, x, y, style=list(models).index(name)))
        if series and key not in NOT_CHARTED:
            titles = f"{title}, by difficulty", "", label
            charts.append(Chart(f"levels-{key}", *titles, series, x_ticks=order))
    shown = [table for table in (*tables, _outcomes(summary)) if table.rows]
    return Section(
        "Against difficulty", ["Means of one attempt."], shown, charts, {"levels": summary}
    )


def levels(pair: PairedEvaluation) -> Section | None:
    """One pair's accuracy and length are shown elsewhere, so this is for tools and the like."""
    tallies = (tally for role in pair.counts for tally in pair.tallies(role))
    if pair.results.members or not any(
        t.outcomes or {"called", "steps"} & {*t.sums} for t in tallies
    ):
        return None
    return against_difficulty({pair.name(role): [each] for role, each in pair.evaluations.items()})
