"""Token sequences merged into a trie."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from rl.core.types import Tokens


@dataclass(frozen=True)
class Trie:
    """Nodes in depth-first order, so node j is i or one of its ancestors when j <= i < end[j]."""

    token: np.ndarray
    depth: np.ndarray
    end: np.ndarray
    paths: list[np.ndarray]  # the nodes of each sequence, in the order given

    def __len__(self) -> int:
        return len(self.token)


def shared_length(a: Tokens, b: Tokens) -> int:
    differences = (i for i, (x, y) in enumerate(zip(a, b, strict=False)) if x != y)
    return next(differences, min(len(a), len(b)))


def build_trie(sequences: Sequence[Tokens]) -> Trie:
    token: list[int] = []
    depth: list[int] = []
    paths: dict[Tokens, np.ndarray] = {}
    previous: Tokens = ()
    path = np.empty(0, np.int64)
    # In sorted order, a sequence shares the most with the one just before it.
    for sequence in sorted(set(sequences)):
        shared = shared_length(previous, sequence)
        path = np.concatenate([path[:shared], len(token) + np.arange(len(sequence) - shared)])
        token += sequence[shared:]
        depth += range(shared, len(sequence))
        paths[sequence], previous = path, sequence
    end = np.zeros(len(token), np.int64)
    for path in paths.values():
        end[path] = path[-1] + 1
    return Trie(np.array(token), np.array(depth), end, [paths[s] for s in sequences])


def split_by_size(
    sequences: Mapping[int, Tokens], nodes: int, switch: float = math.inf
) -> list[list[int]]:
    """The keys in groups whose tries have at most `nodes` nodes, or else just one path.

    Sequences that are longer than `switch` share no group with the others.
    """
    long = {key: each for key, each in sequences.items() if len(each) > switch}
    short = {key: each for key, each in sequences.items() if key not in long}
    return [*_split(short, nodes), *_split(long, nodes)]


def _split(sequences: Mapping[int, Tokens], nodes: int) -> list[list[int]]:
    groups: list[list[int]] = []
    previous: Tokens = ()
    size = 0
    for key, sequence in sorted(sequences.items(), key=lambda item: item[1]):
        new = len(sequence) - shared_length(previous, sequence)
        if not groups or (new and size + new > nodes):
            groups.append([])
            size, new = 0, len(sequence)
        groups[-1].append(key)
        previous, size = sequence, size + new
    return groups
