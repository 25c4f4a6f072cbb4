"""Adds up the trees of recursive calls in one problem's samples."""

from dataclasses import dataclass, field
from typing import Any, Self

from rl.verdict.readers.hooks import SampleCounts
from rl.verdict.readers.types import Sample

Tree = list[Any]  # tokens read, tokens written, and the trees below


def is_tree(tree: object) -> bool:
    match tree:
        case [int(), int(), list(below)]:
            return all(map(is_tree, below))
    return False


def size_of(tree: Tree) -> int:
    """Counts the calls below its root."""
    return sum(1 + size_of(each) for each in tree[2])


@dataclass(slots=True)
class Calls:
    """One problem's trees, added up. Only the largest is kept whole."""

    largest: Tree = field(default_factory=list)
    samples: int = 0
    by_depth: list[list[int]] = field(default_factory=list)  # calls, tokens read, tokens written

    def add(self, sample: Sample) -> None:
        tree = sample.extra.get("tree") if sample.extra else None
        if tree is None or not is_tree(tree):
            return
        self.samples += 1
        self._keep_if_largest(tree)
        level, depth = [tree], 0
        while level:
            next_level = []
            for read, written, below in level:
                self._count(depth, [1, read, written])
                next_level += below
            level, depth = next_level, depth + 1

    def absorb(self, other: Self) -> None:
        if not other.samples:
            return
        self.samples += other.samples
        self._keep_if_largest(other.largest)
        for depth, costs in enumerate(other.by_depth):
            self._count(depth, costs)

    def finish(self) -> Self | None:
        return self if self.samples else None

    def _keep_if_largest(self, tree: Tree) -> None:
        if not self.largest or size_of(tree) > size_of(self.largest):
            self.largest = tree

    def _count(self, depth: int, costs: list[int]) -> None:
        if depth == len(self.by_depth):
            self.by_depth.append([0, 0, 0])
        for at, cost in enumerate(costs):
            self.by_depth[depth][at] += cost


CALLS = SampleCounts[Calls]("calls", lambda problem, opened_tag: Calls())
