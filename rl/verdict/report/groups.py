"""The curves for each value of a problem's tag, such as its difficulty."""

import re
from collections import defaultdict
from collections.abc import Sequence

from rl.core.console import plural
from rl.core.types import Problem
from rl.verdict.report import wording
from rl.verdict.report.pair import Curves, Pair
from rl.verdict.report.section import Section, Table, chart_by_k
from rl.verdict.statistics.band import difference

MOST_GROUPS = 40
MOST_CHARTS = 8
UNTAGGED = "(none)"
NOTE = (
    "A change is a {level} band on trained minus base. Each row has its own, so among many rows "
    "one may stand out by chance."
)


def group_by(problems: Sequence[Problem], tag: str) -> dict[str, list[int]]:
    """Rows by the tag's value, with "level 2" before "level 10". Empty if no problem has it."""
    if not any(tag in problem.tags for problem in problems):
        return {}
    groups = defaultdict(list)
    for row, problem in enumerate(problems):
        groups[problem.tags.get(tag, UNTAGGED)].append(row)
    order = sorted(groups, key=lambda value: re.sub(r"\d+", lambda n: n[0].zfill(20), value))
    return {value: groups[value] for value in order}


def by_tag(tag: str, pair: Pair) -> Section:
    title, groups, k = f"By {tag}", group_by(pair.problems, tag), pair.overall.k
    if len(groups) > MOST_GROUPS:
        why = (
            f"The tag `{tag}` has {len(groups)} values, too many to break the results down by. "
            f"Bin it into at most {MOST_GROUPS}."
        )
        return Section(title, [why], data={f"by_{tag}": {}})
    results = {
        value: pair.curves_of(pair.evaluations, [pair.ids[row] for row in rows], k)
        for value, rows in groups.items()
    }
    data = {f"by_{tag}": {value: result.to_json() for value, result in results.items()}}
    if len(results) < 2:  # a single group would only repeat the overall result
        return Section(title, data=data)

    header = [tag, "problems", *(text for at in sorted({1, k}) for text in pair.headings(at))]
    rows = [[value, *_cells(pair, groups[value], result)] for value, result in results.items()]
    note = NOTE.format(level=wording.level(pair.comparisons)) if pair.judged else ""
    if pair.judged and pair.judged.verdict and pair.paired is pair.judged:
        header.append("new")
        for cells, own in zip(rows, groups.values(), strict=True):
            cells.append(f"{pair.judged.novelty.is_new[own].sum():,}")

    largest = sorted(results, key=lambda value: -results[value].problems)[:MOST_CHARTS]
    charts = []
    for number, (value, result) in enumerate(results.items(), 1):
        if value in largest:
            series = [result.series(pair.name(side), side, side) for side in result.curves]
            caption = f"{tag.capitalize()}: {value} ({plural(result.problems, 'problem')})"
            charts.append(chart_by_k(f"{tag}-{number}", caption, series))
    cut = [f"Curves are drawn for the {MOST_CHARTS} largest."] if len(results) > MOST_CHARTS else []
    table = Table("", header, rows, note)
    return Section(title, cut, [table], charts, data, is_folded=tag != "difficulty")


def _cells(pair: Pair, rows: Sequence[int], result: Curves) -> list[str]:
    at_1 = [pair.paired.best_at_1[side][rows].tolist() for side in pair.evaluations]
    cells = [f"{len(rows):,}", *(f"{sum(rates) / len(rates):.3f}" for rates in at_1)]
    if result.band and pair.is_at_best:
        change = difference(at_1[0], at_1[1], pair.comparisons)
        cells.append(f"{change.low:+.3f} to {change.high:+.3f}")
    elif result.band:
        cells.append(wording.span(result.band, 1))
    if result.k > 1:
        cells += [f"{curve[-1]:.3f}" for curve in result.curves.values()]
        cells += [wording.span(result.band, result.k)] if result.band else []
    return cells
