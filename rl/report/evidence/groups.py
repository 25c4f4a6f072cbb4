"""The result for each difficulty, and for each source."""

import re
from collections import defaultdict
from collections.abc import Mapping, Sequence

import numpy as np

from rl.core import Problem
from rl.report import wording
from rl.report.paired import PairedEvaluation
from rl.report.report import PassAtK
from rl.report.sections import Chart, Section, Series, Table

MOST_GROUPS = 40
MOST_CHARTS = 8
UNTAGGED = "(none)"
NOTE = "Each row has its own {level} band, so among many rows one may stand out by chance."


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
        chart(f"{tag}-{number}", f"{tag.capitalize()}: {value}", pair, result)
        for number, (value, result) in enumerate(results.items(), 1)
        if value in largest
    ]
    cut = [f"Curves are drawn for the {MOST_CHARTS} largest."] if len(results) > MOST_CHARTS else []
    return Section(f"By {tag}", cut, [table(tag, pair, results)], charts, data, headline=True)


def group_by(problems: Sequence[Problem], tag: str) -> dict[str, list[int]]:
    """Rows by the tag's value, with "level 2" before "level 10". Empty if no problem has it."""
    if not any(tag in problem.tags for problem in problems):
        return {}
    groups = defaultdict(list)
    for row, problem in enumerate(problems):
        groups[problem.tags.get(tag, UNTAGGED)].append(row)
    order = sorted(groups, key=lambda value: re.sub(r"\d+", lambda n: n[0].zfill(20), value))
    return {value: groups[value] for value in order}


def table(tag: str, pair: PairedEvaluation, results: Mapping[str, PassAtK]) -> Table:
    ks = sorted({1, pair.k})
    header = [tag, "problems", *(f"pass@{k}" for k in ks)]
    rows = [
        [
            value,
            f"{result.problems:,}",
            *(" to ".join(f"{curve[k - 1]:.3f}" for curve in result.curves.values()) for k in ks),
            *([result.headline] if result.comparison else []),
        ]
        for value, result in results.items()
    ]
    if not pair.overall.comparison:
        return Table("", header, rows)
    return Table("", [*header, "verdict"], rows, NOTE.format(level=wording.level(pair.comparisons)))


def chart(name: str, title: str, pair: PairedEvaluation, result: PassAtK) -> Chart:
    ks = range(1, pair.k + 1)
    series = [Series(pair.name(role), ks, c.tolist(), role) for role, c in result.curves.items()]
    title = f"{title} ({wording.plural(result.problems, 'problem')})"
    return Chart(name, title, "k (tries)", "pass@k", series, log_x=True)
