"""How far the result rests on answers that the verifier picked out of unmarked prose."""

import numpy as np

from rl.analysis.passk import Counts
from rl.console import plural
from rl.report.paired import PairedEvaluation
from rl.report.report import Section, Table
from rl.runs.records import FIRST_VERIFIER, verifiers

NOTE = (
    "Such a sample has no box, answer tag or statement such as “the answer is”, and is more than "
    "a bare value, so the verifier chose among its numbers. The last two columns count it as wrong."
)


def from_prose(pair: PairedEvaluation) -> Section | None:
    """None unless every sample was graded by a verifier that says where it found the answer."""
    graded_by = [verifiers(each.record) for each in pair.evaluations.values()]
    if not all(graded_by) or any(FIRST_VERIFIER in each for each in graded_by):
        return None
    read = {role: np.array([t.from_prose for t in pair.tallies(role)]) for role in pair.counts}
    totals = {role: int(each.sum()) for role, each in read.items()}
    without = pair.overall
    if any(totals.values()):
        marked = {r: Counts(c.samples, c.correct - read[r]) for r, c in pair.counts.items()}
        without = pair.analyse(marked, pair.k)
    found, other = pair.overall.comparison, without.comparison
    holds = found.verdict == other.verdict if found and other else None
    data = {"right": totals, "verdict_without": other and other.verdict, "verdict_holds": holds}
    if not any(totals.values()):
        return Section("", data={"from_prose": data})
    rows = [
        [
            pair.name(role),
            f"{counts.correct.sum():,}",
            f"{totals[role]:,}",
            *(f"{without.curves[role][k - 1]:.3f}" for k in (1, pair.k)),
        ]
        for role, counts in pair.counts.items()
    ]
    header = ["model", "right samples", "from prose", "pass@1 without", f"pass@{pair.k} without"]
    samples = plural(sum(totals.values()), "right sample")
    sentence = f"Without the {samples} read from unmarked prose, the verdict "
    sentence += "is the same." if holds else f'would be "{without.headline}".'
    return Section(
        "Answers read from prose",
        [sentence] if found else [],
        [Table("", header, rows, NOTE)],
        data={"from_prose": data},
        clause=sentence if holds is False else "",
    )
