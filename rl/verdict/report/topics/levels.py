"""Each model's accuracy and cost against the difficulty of the problems."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from statistics import fmean

from rl.core.store.files import Json
from rl.core.types import Problem
from rl.verdict.readers.hooks import SAMPLE_METRICS
from rl.verdict.readers.types import Evaluation, Tally
from rl.verdict.report.groups import MOST_GROUPS, group_by
from rl.verdict.report.pair import Pair
from rl.verdict.report.rows import Entry
from rl.verdict.report.section import Chart, Section, Series, Table
from rl.verdict.report.wording import capital
from rl.verdict.statistics.flops import estimate_flops

Models = Mapping[str, Sequence[Evaluation]]  # each has one for each seed
NOT_CHARTED = ("read", "flops")
Summary = Mapping[str, Mapping[str, Json]]  # by model, and then by level of difficulty


@dataclass(frozen=True)
class LevelTable:
    """A table that a method adds to this section."""

    summarise: Callable[[Sequence[Tally]], Json]  # keys for one level's row; none with no data
    table: Callable[[Summary], Table]


LEVEL_TABLES: list[LevelTable] = []


def _metrics() -> dict[str, tuple[str, str]]:
    """Returns the label and the format of each metric, in the order of their tables."""
    return {
        "accuracy": ("accuracy", "{:.3f}"),
        **{name: (metric.label, metric.format) for name, metric in SAMPLE_METRICS.items()},
        "tokens": ("tokens written", "{:,.1f}"),
        "read": ("tokens read", "{:,.1f}"),
        "flops": ("FLOPs", "{:.2e}"),
    }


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
    for key in _metrics():
        pairs = zip((each.get(key) for each in totals), tallies, strict=True)
        means = [total / tally.samples for total, tally in pairs if total is not None]
        row[key] = fmean(means) if len(means) == len(tallies) else None
    for added in LEVEL_TABLES:
        row |= added.summarise(tallies)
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


def against_difficulty(models: Models) -> Section | None:
    order = list(group_by([p for each in models.values() for p in _sampled(each)], "difficulty"))
    if not 2 <= len(order) <= MOST_GROUPS:
        return None
    summary = {name: _levels(evaluations, order) for name, evaluations in models.items()}
    tables, charts = [], []
    for key, (label, form) in _metrics().items():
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
    tables += [added.table(summary) for added in LEVEL_TABLES]
    shown = [table for table in tables if table.rows]
    return Section(
        "Against difficulty",
        ["These are means of one attempt."],
        shown,
        charts,
        {"levels": summary},
    )


def levels(pair: Pair) -> Section | None:
    """One pair's accuracy and length are shown elsewhere, so this needs a method's metrics."""
    tallies = [tally for role in pair.counts for tally in pair.tallies(role)]
    has_metrics = any(tally.sums.keys() & SAMPLE_METRICS.keys() for tally in tallies)
    has_tables = any(added.summarise(tallies) for added in LEVEL_TABLES)
    if pair.run.members or not (has_metrics or has_tables):
        return None
    return against_difficulty({pair.name(role): [each] for role, each in pair.evaluations.items()})


def side_by_side(lines: Sequence[Entry]) -> Section | None:
    """Each of a study's trained models, under the recipe's prompt."""
    return against_difficulty(
        {entry.name: [pair.evaluations["trained"] for pair in entry.own_pairs] for entry in lines}
    )
