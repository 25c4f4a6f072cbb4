"""How far the result rests on answers that the verifier picked out of unmarked prose."""

import numpy as np

from rl.core.console import plural
from rl.core.store.migration import FIRST_VERIFIER
from rl.core.store.records import verifiers
from rl.verdict.comparison import SIDES
from rl.verdict.report.pair import Pair
from rl.verdict.report.section import Section, Table
from rl.verdict.statistics.passk import Counts, pass_at_k
from rl.verdict.what_if import regraded

NOTE = (
    "Such a sample has no box, answer tag or statement such as “the answer is”, and is more than "
    "a bare value, so the verifier chose among its numbers. The last two columns count it as wrong."
)


def from_prose(pair: Pair) -> Section | None:
    """None unless every sample was graded by a verifier that says where it found the answer."""
    graded_by = [verifiers(each.record) for each in pair.evaluations.values()]
    if not all(graded_by) or any(FIRST_VERIFIER in each for each in graded_by):
        return None
    read = {role: np.array([t.from_prose for t in pair.tallies(role)]) for role in pair.counts}
    totals = {role: int(each.sum()) for role, each in read.items()}
    verdict = other = pair.judged.verdict if pair.judged else None
    if pair.judged and verdict and any(totals.values()):
        other = regraded(pair.judged, SIDES, lambda tally: -tally.from_prose).verdict
    holds = verdict == other if verdict else None
    data = {"right": totals, "verdict_without": other, "verdict_holds": holds}
    if not any(totals.values()):
        return Section("", data={"from_prose": data})
    rows = []
    for role, counts in pair.counts.items():
        without = pass_at_k(Counts(counts.samples, counts.correct - read[role]), pair.k).mean(
            axis=0
        )
        cells = f"{counts.correct.sum():,}", f"{totals[role]:,}"
        rows.append([pair.name(role), *cells, f"{without[0]:.3f}", f"{without[-1]:.3f}"])
    header = ["model", "right samples", "from prose", "pass@1 without", f"pass@{pair.k} without"]
    samples = plural(sum(totals.values()), "right sample")
    sentence = f"Without the {samples} read from unmarked prose, the verdict"
    return Section(
        "Answers read from prose",
        [f"{sentence} is the same."] if holds else [],
        [Table("", header, rows, NOTE)],
        data={"from_prose": data},
        warnings=[f"{sentence} would change. Read a few of them."] if holds is False else [],
    )
