"""Rows that hold one problem, and what becomes of each of them."""

import re
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from itertools import islice

from rl.core.types import Problem, stable_hash

LISTED = 20
Agree = Callable[[Problem, Problem], bool]


@dataclass
class Listing:
    """The lines of a report. All are counted and only the first kept, as there may be millions."""

    lines: list[str] = field(default_factory=list)
    count: int = 0

    def add(self, lines: Iterable[str], count: int = 1) -> None:
        self.lines += islice(lines, LISTED - len(self.lines))
        self.count += count

    def __iter__(self) -> Iterator[str]:
        return iter(self.lines)

    def __len__(self) -> int:
        return self.count


@dataclass(slots=True)
class Copies:
    """Rows that are the same in all that is read of them, but for their ids."""

    problem: Problem
    identity: str
    places: list[str] = field(default_factory=list)  # of as many as a report can list
    count: int = 0

    def add(self, place: str) -> None:
        if self.count <= LISTED:
            self.places.append(place)
        self.count += 1


@dataclass
class Audit:
    """Every row ends up in exactly one of these."""

    kept: list[Problem] = field(default_factory=list)
    unusable: Listing = field(default_factory=Listing)
    repeated: Listing = field(default_factory=Listing)
    conflicting: Listing = field(default_factory=Listing)


def hashed_id(*parts: str) -> str:
    return f"{stable_hash(*parts):016x}"


def wording(text: str) -> str:
    """Finer than an identity. It keeps letter case, and the space that tells 1 23 from 12 3."""
    return re.sub(r"(?<!\w) | (?!\w)", "", " ".join(text.split()))


def _all_agree(group: Sequence[Copies], agree: Agree) -> bool:
    return all(agree(group[0].problem, other.problem) for other in group[1:])


def _problems_in(group: list[Copies], agree: Agree) -> list[list[Copies]]:
    """Rows of one identity are one problem, unless both their wordings and answers differ."""
    if _all_agree(group, agree):
        return [group]
    by_wording = defaultdict(list)
    for copies in group:
        text, problem = wording(copies.problem.text), copies.problem
        if problem.id == hashed_id(copies.identity):
            problem = replace(problem, id=hashed_id(copies.identity, text))
        by_wording[text].append(replace(copies, problem=problem))
    ids = {first.problem.id for first, *_ in by_wording.values()}
    # A file that gives two wordings one id says that they are one problem.
    return list(by_wording.values()) if len(ids) == len(by_wording) else [group]


def sort_out(distinct: Iterable[Copies], agree: Agree, audit: Audit) -> None:
    by_identity = defaultdict(list)
    for copies in distinct:
        by_identity[copies.identity].append(copies)
    for group in by_identity.values():
        if len(group) == 1 == group[0].count:
            audit.kept.append(group[0].problem)
            continue
        for same in _problems_in(group, agree):
            rows = ((place, each.problem.gold) for each in same for place in each.places)
            count = sum(each.count for each in same)
            if _all_agree(same, agree):
                audit.kept.append(same[0].problem)
                first, _ = next(rows)
                audit.repeated.add((f"{place}: as at {first}" for place, _ in rows), count - 1)
            else:  # there is no telling which is right
                audit.conflicting.add((f"{place}: {gold[:80]}" for place, gold in rows), count)
