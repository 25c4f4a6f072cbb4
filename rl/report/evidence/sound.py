"""pass@k that counts only samples whose answer is right and whose working is sound."""

from collections.abc import Mapping, Sequence

import numpy as np

from rl.analysis.passk import Counts, pass_at_k
from rl.report import wording
from rl.report.conduct import Conduct
from rl.report.evidence.case import Case
from rl.report.results import by_k, intervals
from rl.report.sections import Role, Table
from rl.runs.files import Json
from rl.traces import can_examine

NOTE = "Each cell has pass@k for sound working, and in brackets for any right answer."


def is_checkable(conducts: Sequence[Conduct]) -> bool:
    """Working in another format may well be sound, so a model that mostly writes it gets no 0."""
    return 2 * sum(each.exact for each in conducts) >= max(sum(each.worked for each in conducts), 1)


def sound_passes(
    case: Case, conducts: Mapping[Role, Sequence[Conduct]]
) -> tuple[Table | None, Json | None]:
    rows = [row for row, problem in enumerate(case.problems) if can_examine(problem.text)]
    counts = {
        role: Counts(case.counts[role].samples[rows], np.array([each.sound for each in ours]))
        for role, every in conducts.items()
        if is_checkable(ours := [every[row] for row in rows])
    }
    if not counts:
        return None, None
    sound = {role: pass_at_k(each, case.k).mean(axis=0) for role, each in counts.items()}
    right = {
        role: pass_at_k(case.counts[role].take(np.array(rows)), case.k).mean(axis=0)
        for role in counts
    }
    comparison = case.analyse(counts, case.k).comparison if len(counts) == 2 else None
    header = ["k", *map(case.name, counts)]
    if comparison:
        header += ["change", f"{wording.level(case.comparisons)} band"]
    cells = []
    for k in sorted({1, case.k}):
        row = [str(k), *(f"{sound[role][k - 1]:.3f} ({right[role][k - 1]:.3f})" for role in counts)]
        if comparison:
            row += [f"{comparison.band.mean[k - 1]:+.3f}", wording.interval(comparison, k)]
        cells.append(row)
    notes = [NOTE]
    if len(rows) < len(case.problems):
        notes.append(f"Both are over the {wording.plural(len(rows), 'problem')} with a checker.")
    if len(counts) < len(case.counts):
        notes.append("The other model does not write working in a format that can be checked.")
    data = {
        "problems": len(rows),
        "pass_at_k": {role: by_k(curve.tolist()) for role, curve in sound.items()},
        "band": comparison and by_k(intervals(comparison)),
    }
    return Table("Sound working", header, cells, " ".join(notes)), data
