"""What a file holds more than once: one problem under several ids, or all of its samples.

The band takes problems to be independent, and pass@k takes samples to be. Each function here
returns its warnings. A sample whose id is repeated is refused earlier, by the file's reader.
"""

import math
from collections import Counter
from collections.abc import Mapping, Sequence
from pathlib import Path

from rl.core.types import Problem
from rl.verdict.readers.accumulator import Accumulator
from rl.verdict.readers.types import Tally

FEWEST_VARIED = 10  # problems. In fewer, every text may well come twice by chance


def warn_of_paste(path: Path, by_id: Mapping[str, Accumulator]) -> list[str]:
    """Notices a whole file that was pasted onto itself, whose samples have no ids to refuse it by.

    A model may honestly say one thing every time, so only problems with several texts count.
    """
    times, varied = 0, 0
    for accumulator in by_id.values():
        copies = Counter(accumulator.texts).values()
        if len(copies) > 1:
            times = math.gcd(times, *copies)
            varied += 1
    if times < 2 or varied < FEWEST_VARIED:
        return []
    return [
        f"{path} seems to hold each of its samples {times} times, and they all count, which makes "
        "pass@k too low. Remove the copies, or, if runs shared a seed, draw again with other seeds."
    ]


def same_problems(problems: Mapping[str, Problem]) -> list[list[str]]:
    """The ids of each problem that has several, in an order that no order of rows changes."""
    groups: dict[tuple[str, str], list[str]] = {}
    for id_, problem in sorted(problems.items()):
        if text := " ".join(problem.text.split()):
            groups.setdefault((text, problem.gold), []).append(id_)
    return [ids for ids in groups.values() if len(ids) > 1]


def _contents(accumulator: Accumulator) -> tuple[int, int, tuple[int, ...]]:
    """Returns what two sets of samples share if one is a copy of the other, in any order."""
    tally = accumulator.tally
    return tally.samples, tally.correct, tuple(sorted(accumulator.texts))


def merge_samples(
    path: Path, by_id: Mapping[str, Accumulator], may_be_copies: bool
) -> tuple[dict[str, Accumulator], list[str]]:
    """Puts each problem under the first of its ids, with the samples of them all.

    Some repeats may agree by chance, so they are left out as copies only if all of them agree.
    """
    groups = same_problems({id_: each.problem for id_, each in by_id.items()})
    repeats = [(ids[0], id_) for ids in groups for id_ in ids[1:]]
    are_copies = may_be_copies and all(
        _contents(by_id[first]) == _contents(by_id[repeat]) for first, repeat in repeats
    )
    kept = dict(by_id)
    for first, repeat in repeats:
        other = kept.pop(repeat)
        if not are_copies:
            kept[first].absorb(other)
    return kept, about(path, groups, len(repeats) if are_copies else 0)


def merge_counts(
    path: Path, models: Sequence[dict[str, Tally]], problems: Mapping[str, Problem]
) -> list[str]:
    """Counts often agree by chance, so they are copies only if all of a model's repeats agree."""
    groups, copies = same_problems(problems), 0
    for tallies in models:
        found = {ids[0]: [tallies.pop(id_) for id_ in ids if id_ in tallies] for ids in groups}
        agree = all(len({(t.samples, t.correct) for t in each}) < 2 for each in found.values())
        if agree:
            copies += sum(len(ids) - 1 for ids in groups)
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
