"""Whether a model writes more on harder problems."""

from collections.abc import Mapping, Sequence
from statistics import fmean

import numpy as np

from rl.report.conduct import Conduct
from rl.report.evidence.case import Case
from rl.report.evidence.groups import MOST_GROUPS, group_by
from rl.report.sections import Chart, Role, Series
from rl.runs.files import Json

HOW_OFTEN_RIGHT = ("always", "mostly", "sometimes", "never")


def by_base_accuracy(case: Case) -> dict[str, list[int]]:
    share = case.counts["base"].correct / case.counts["base"].samples
    places = np.select([share == 1, share > 0.5, share > 0], [0, 1, 2], 3)
    groups = (np.flatnonzero(places == place).tolist() for place in range(len(HOW_OFTEN_RIGHT)))
    return {name: rows for name, rows in zip(HOW_OFTEN_RIGHT, groups, strict=True) if rows}


def thinking_length(case: Case, conducts: Mapping[Role, Sequence[Conduct]]) -> tuple[Chart, Json]:
    groups, by, label = group_by(case.problems, "difficulty"), "difficulty", "difficulty"
    if not 2 <= len(groups) <= MOST_GROUPS:
        groups, by = by_base_accuracy(case), "accuracy"
        label = f"how often the {case.name('base')} is right"
    lengths = {
        role: {
            name: fmean(each[row].characters / each[row].read for row in rows)
            for name, rows in groups.items()
        }
        for role, each in conducts.items()
    }
    chart = Chart(
        "thinking-length",
        "Thinking length against difficulty",
        label,
        "mean characters of working",
        [
            Series(case.name(role), range(len(groups)), list(means.values()), role)
            for role, means in lengths.items()
        ],
        kind="bar",
        x_ticks=list(groups),
    )
    return chart, {"by": by} | {str(role): means for role, means in lengths.items()}
