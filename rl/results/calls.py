"""Adds up one problem's trees of calls, keeping only the largest whole."""

from dataclasses import dataclass, field
from typing import Any

Tree = list[Any]  # tokens read, tokens written, and the trees below


def is_tree(tree: object) -> bool:
    match tree:
        case [int(), int(), list(below)]:
            return all(map(is_tree, below))
    return False


def size_of(tree: Tree) -> int:
    """The calls below its root."""
    return sum(1 + size_of(each) for each in tree[2])


@dataclass
class Calls:
    largest: Tree
    samples: int = 0
    by_depth: list[list[int]] = field(default_factory=list)  # calls, tokens read, tokens written

    def add(self, tree: Tree) -> None:
        self.samples += 1
        self.largest = max(self.largest, tree, key=size_of)
        level, depth = [tree], 0
        while level:
            if depth == len(self.by_depth):
                self.by_depth.append([0, 0, 0])
            more = len(level), sum(each[0] for each in level), sum(each[1] for each in level)
            self.by_depth[depth] = [a + b for a, b in zip(self.by_depth[depth], more, strict=True)]
            level, depth = [below for each in level for below in each[2]], depth + 1
