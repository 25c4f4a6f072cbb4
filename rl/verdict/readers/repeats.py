"""What a file holds more than once: pasted samples, and one problem under several ids.

The band takes problems to be independent, and pass@k takes samples to be. Each function here
returns its warnings.
"""

from collections.abc import Mapping, Sequence
from pathlib import Path

from rl.core.types import Problem
from rl.verdict.readers.accumulator import Accumulator
from rl.verdict.readers.types import Tally
from rl.verdict.statistics.copies import copied, pasted


def undo_paste(path: Path, by_id: Mapping[str, Accumulator]) -> list[str]:
    ids = sorted(by_id)
    times, found = pasted([by_id[id_].marks for id_ in ids])
    if not found:
        return []
    for at in found:
        by_id[ids[at]].thin(times)
    often = "twice" if times == 2 else f"{times} times"
    return [
        f"{path} repeats its samples: in {len(found):,} of {len(ids):,} problems, such as "
        f"{ids[found[0]]!r}, each one is there {often}, which chance does not explain. They count "
        "once. Remove the copies, or, if runs shared a seed, draw again with different seeds."
    ]


def same_problems(problems: Mapping[str, Problem]) -> list[list[str]]:
    """The ids of each problem that has several, in an order that no order of rows changes."""
    groups: dict[tuple[str, str], list[str]] = {}
    for id_, problem in sorted(problems.items()):
        if text := " ".join(problem.text.split()):
            groups.setdefault((text, problem.gold), []).append(id_)
    return [ids for ids in groups.values() if len(ids) > 1]


def merge_samples(
    path: Path, by_id: Mapping[str, Accumulator], may_be_copies: bool
) -> tuple[dict[str, Accumulator], list[str]]:
    """Each problem under the first of its ids."""
    groups = same_problems({id_: each.problem for id_, each in by_id.items()})
    marks = [[by_id[id_].marks for id_ in ids] for ids in groups]
    copies = copied(marks) if may_be_copies else set()
    kept = dict(by_id)
    for number, ids in enumerate(groups):
        for place, id_ in enumerate(ids[1:], 1):
            other = kept.pop(id_)
            if (number, place) not in copies:
                kept[ids[0]].absorb(other)
    return kept, about(path, groups, len(copies))


def merge_counts(
    path: Path, models: Sequence[dict[str, Tally]], problems: Mapping[str, Problem]
) -> list[str]:
    """Counts often agree by chance, so they are copies only if all of a model's repeats agree."""
    groups, copies = same_problems(problems), 0
    for tallies in models:
        found = {ids[0]: [tallies.pop(id_) for id_ in ids if id_ in tallies] for ids in groups}
        agree = all(len({(t.samples, t.correct) for t in each}) < 2 for each in found.values())
        copies += agree * sum(len(ids) - 1 for ids in groups)
        for id_, each in found.items():
            if own := each[:1] if agree else each:
                samples, correct = sum(t.samples for t in own), sum(t.correct for t in own)
                tallies[id_] = Tally(samples, correct, place=own[0].place)
    return about(path, groups, copies / len(models))


def about(path: Path, groups: Sequence[Sequence[str]], copies: float) -> list[str]:
    if not groups:
        return []
    repeats = sum(len(ids) - 1 for ids in groups)
    samples = "samples that are copies left out, and the others pooled"
    if copies in (0, repeats):
        samples = "the repeats' samples left out as copies" if copies else "its samples pooled"
    return [
        f"{path} repeats problems: {repeats + len(groups):,} ids, such as {groups[0][0]!r} and "
        f"{groups[0][1]!r}, stand for only {len(groups):,}. Each counts once, with {samples}."
    ]
