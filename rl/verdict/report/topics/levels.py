"""Each model's accuracy, cost and outcomes against the difficulty of the problems."""

from collections import Counter
from collections.abc import Mapping, Sequence
from statistics import fmean, median

from rl.core.store.files import Json
from rl.core.types import Problem
from rl.methods.test_time.budget_points import estimate_flops
from rl.verdict.readers.types import Evaluation, Tally
from rl.verdict.report.groups import MOST_GROUPS, group_by
from rl.verdict.report.pair import Pair
from rl.verdict.report.rows import Entry
from rl.verdict.report.section import Chart, Section, Series, Table
from rl.verdict.report.wording import capital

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
        "Against difficulty",
        ["These are means of one attempt."],
        shown,
        charts,
        {"levels": summary},
    )


def levels(pair: Pair) -> Section | None:
    """One pair's accuracy and length are shown elsewhere, so this is for tools and the like."""
    tallies = (tally for role in pair.counts for tally in pair.tallies(role))
    if pair.run.members or not any(t.outcomes or {"called", "steps"} & {*t.sums} for t in tallies):
        return None
    return against_difficulty({pair.name(role): [each] for role, each in pair.evaluations.items()})


def side_by_side(lines: Sequence[Entry]) -> Section | None:
    """Each of a study's trained models, under the recipe's prompt."""
    return against_difficulty(
        {entry.name: [pair.evaluations["trained"] for pair in entry.own_pairs] for entry in lines}
    )
