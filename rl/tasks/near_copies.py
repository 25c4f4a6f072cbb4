"""Test problems that are training problems with a few words, numbers or signs changed."""

import math
import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from itertools import pairwise

from rl.core import Problem

SHARED = 0.65  # of a test problem's pairs of neighbouring words
FEWEST_WORDS = 8  # shorter problems, such as bare sums, resemble each other by chance
LONGER = 2  # a training problem may be this many times as long, as with an instruction around it
_WORD = re.compile(r"[\u3040-\u9fff]|[^\W_\u3040-\u9fff]+")  # Chinese and Japanese by character

Pairs = set[tuple[str, str]]


def _pairs(text: str) -> Pairs:
    words = _WORD.findall(text.casefold())
    return set(pairwise(words)) if sum(map(str.isalpha, words)) >= FEWEST_WORDS else set()


def near_copies(test: Sequence[Problem], training: Iterable[Problem]) -> dict[str, str]:
    """For each such test problem's text, that of a training problem."""
    wanted = [_pairs(problem.text) for problem in test]
    frequency = Counter(pair for pairs in wanted for pair in pairs)
    # A copy lacks only so many pairs, so it has one of the rarest so many and one.
    index: dict[tuple[str, str], list[int]] = defaultdict(list)
    for at, pairs in enumerate(wanted):
        may_lack = len(pairs) - math.ceil(SHARED * len(pairs))
        for pair in sorted(pairs, key=frequency.__getitem__)[: may_lack + 1]:
            index[pair].append(at)
    found: dict[int, str] = {}
    for problem in training if index else ():
        pairs = _pairs(problem.text)
        for at in {at for pair in pairs & index.keys() for at in index[pair]} - found.keys():
            if len(pairs & wanted[at]) >= SHARED * max(len(wanted[at]), len(pairs) / LONGER):
                found[at] = problem.text
    return {test[at].text: found[at] for at in sorted(found)}
