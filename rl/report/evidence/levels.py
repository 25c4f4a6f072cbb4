"""Each model against difficulty: its accuracy, its test-time compute, and how it fails."""

from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from statistics import fmean, median

from rl.core import Problem
from rl.report.evidence.groups import MOST_GROUPS, group_by
from rl.report.paired import PairedEvaluation
from rl.report.plain import capital
from rl.report.sections import Chart, Section, Series, Table
from rl.results.budgets import estimate_flops
from rl.results.types import Evaluation, Tally
from rl.runs.files import Json

Models = Mapping[str, Sequence[Evaluation]]  # each has one for each seed
OUTCOMES = ("solved", "illegal", "unfinished", "truncated", "unparsed")


def _mean_of(key: str) -> Callable[[Tally, Evaluation], float | None]:
    return lambda tally, _: tally.sums[key] / tally.samples if key in tally.sums else None


def _tokens(tally: Tally, _: Evaluation) -> float | None:
    return None if tally.tokens is None else tally.tokens / tally.samples


def _flops(tally: Tally, evaluation: Evaluation) -> float | None:
    if "flops" in tally.sums:
        return tally.sums["flops"] / tally.samples
    tokens = tally.sums["prompt_tokens"] + (tally.tokens or 0)
    total = estimate_flops(evaluation.record, tokens, tally.sums["rated_tokens"])
    return total and total / tally.samples


@dataclass(frozen=True)
class LevelMetric:
    label: str
    form: str
    of: Callable[[Tally, Evaluation], float | None]
    is_charted: bool = True


METRICS = {
    "accuracy": LevelMetric("accuracy", "{:.3f}", lambda tally, _: tally.correct / tally.samples),
    "called": LevelMetric("share that make a call", "{:.3f}", _mean_of("called")),
    "steps": LevelMetric("recursion steps", "{:.2f}", _mean_of("steps")),
    "tokens": LevelMetric("tokens written", "{:,.1f}", _tokens),
    "read": LevelMetric("tokens read", "{:,.1f}", _mean_of("prompt_tokens"), is_charted=False),
    "flops": LevelMetric("FLOPs", "{:.2e}", _flops, is_charted=False),
}


def _level(evaluations: Sequence[Evaluation], ids: Sequence[str]) -> Json:
    pairs = [(each.tallies[id_], each) for each in evaluations for id_ in ids]
    row: Json = {"problems": len(ids)}
    for key, metric in METRICS.items():
        values = [value for each in pairs if (value := metric.of(*each)) is not None]
        row[key] = fmean(values) if len(values) == len(pairs) else None
    if outcomes := sum((tally.outcomes for tally, _ in pairs), Counter[str]()):
        illegal = [move for tally, _ in pairs for move in tally.first_illegal]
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
    for key, metric in METRICS.items():
        values = {
            name: [levels.get(level, {}).get(key) for level in order]
            for name, levels in summary.items()
        }
        known = {name: row for name, row in values.items() if row.count(None) < len(order)}
        rows = [
            [name, *("" if value is None else metric.form.format(value) for value in row)]
            for name, row in known.items()
        ]
        title = capital(metric.label)
        tables.append(Table(title, ["model", *order], rows))
        series = []
        for name, row in known.items():
            x, y = zip(*((at, v) for at, v in enumerate(row) if v is not None), strict=True)
            series.append(Series(name, x, y, style=list(models).index(name)))
        if series and metric.is_charted:
            titles = f"{title}, by difficulty", "", metric.label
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
