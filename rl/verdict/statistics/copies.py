"""Tells copied samples from a model's honest repeats. A sample is known by a hash, its mark.

Independent samples repeat, but in no order. So the evidence for a copy is the chance of its order,
which is 1 for a model that always says the same thing.
"""

import math
from collections import Counter
from collections.abc import Sequence

import numpy as np

Marks = Sequence[int]
ODDS = math.log(1e7)  # what the evidence must reach; independent samples do once in 10^7 tests
MOST_COPIES = 16
VARIED = 6  # with this many distinct samples, their numbers show a copy in any order


def log_orders(marks: Marks) -> float:
    return math.lgamma(len(marks) + 1) - sum(math.lgamma(n + 1) for n in Counter(marks).values())


def surprise(block: Marks, times: int) -> float:
    """Minus the log of the chance that a shuffle of these samples is one block over and over."""
    return log_orders([*block] * times) - log_orders(block)


def evidence(surprises: Sequence[float], cases: int) -> float:
    """The log likelihood ratio of "some share of the cases are copies" against "none is".

    `surprises` are those of the cases that look like copies. The others count against it, so
    coincidences do not add up over many problems.
    """
    if not surprises:
        return -math.inf
    seen, others = np.array(surprises), cases - len(surprises)
    ratios = [-math.inf if others else float(seen.sum())]
    for share in (0.5, 0.1, 0.5 / cases):
        rest = math.log1p(-share)
        ratios.append(float(np.logaddexp(rest, math.log(share) + seen).sum()) + others * rest)
    return float(np.logaddexp.reduce(ratios)) - math.log(len(ratios))


def pasted(problems: Sequence[Marks]) -> tuple[int, list[int]]:
    """How many times over samples were pasted, and the indices of the problems that were."""
    counts = (Counter(marks).values() for marks in problems)
    kinds, common = zip(*((len(each), math.gcd(*each)) for each in counts), strict=True)
    varied = sum(each >= VARIED for each in kinds)
    strongest, times, found = ODDS, 1, dict[int, float]()
    for fold in range(2, MOST_COPIES + 1):
        even = [at for at, each in enumerate(common) if each % fold == 0]
        blocks = ((at, problems[at][: len(problems[at]) // fold]) for at in even)
        in_order = {at: surprise(b, fold) for at, b in blocks if [*b] * fold == [*problems[at]]}
        # After a sort or a shuffle, what is left is that every sample's number is a multiple.
        by_number = {at: (kinds[at] - 2) * math.log(fold) for at in even if kinds[at] >= VARIED}
        for strength, matches in (
            (evidence([*in_order.values()], len(problems)), in_order),
            (evidence([*by_number.values()], varied), dict.fromkeys(even, 0.0) | by_number),
        ):
            if strength > strongest:
                strongest, times, found = strength, fold, matches
    # If only a part was pasted, a problem with no more samples than the rest needs its own proof.
    usual = min((len(marks) for at, marks in enumerate(problems) if at not in found), default=0)
    return times, [at for at in found if len(problems[at]) >= times * usual or found[at] > ODDS]


def copied(groups: Sequence[Sequence[Marks]]) -> set[tuple[int, int]]:
    """Each group is one problem under several ids. Gives the group and place of each copy."""
    found: dict[tuple[int, int], float] = {}
    for number, group in enumerate(groups):
        seen = set()
        for place, marks in enumerate(group):
            kinds = len(set(marks))
            key = tuple(sorted(marks) if kinds >= VARIED else marks)
            if key in seen:
                # In any order, a match is likelier by the number of orders.
                found[number, place] = surprise(marks, 2) - (kinds >= VARIED) * log_orders(marks)
            seen.add(key)
    cases = sum(len(group) - 1 for group in groups)
    # If nothing at all differs, the samples may be honest, but counting them once is safe.
    if len(found) == cases or evidence([*found.values()], cases) > ODDS:
        return set(found)
    return set()
