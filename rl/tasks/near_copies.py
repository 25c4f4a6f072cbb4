"""Test problems that are training problems with a few words, numbers or signs changed."""

import math
import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from itertools import pairwise

from rl.core import Problem
from rl.markup import MARK, holds_markup

SHARED = 0.65  # of a test problem's pairs of neighbouring words
FEWEST_WORDS = 8  # shorter problems, such as bare sums, resemble each other by chance
LONGER = 2  # a training problem may be this many times as long, as with an instruction around it
_WORD = re.compile(r"[\u3040-\u9fff]|[^\W_\u3040-\u9fff]+")  # Chinese and Japanese by character

Pairs = set[tuple[str, str]]


def _pairs(text: str) -> Pairs:
    words = _WORD.findall(text.casefold())
    return set(pairwise(words)) if sum(map(str.isalpha, words)) >= FEWEST_WORDS else set()


def _parts(problem: Problem) -> list[str]:
    """Return the messages that may hold the question, or the pieces between a template's marks."""
    if holds_markup(problem.text):
        return MARK.split(problem.text)
    return [turn["content"] for turn in problem.turns if turn["role"] != "system"]


def _own_texts(problems: Iterable[Problem]) -> dict[str, str]:
    """Map each problem's text to its wording, without shared instructions or examples."""
    parts = {problem.text: _parts(problem) for problem in problems}
    uses = Counter(part for each in parts.values() for part in set(each))
    own = {}
    for text, each in parts.items():
        fewest = min(uses[part] for part in each)
        own[text] = "\n".join(part for part in each if uses[part] == fewest)
    return own


def near_copies(test: Sequence[Problem], training: Iterable[Problem]) -> dict[str, str]:
    """For each such test problem's text, that of a training problem."""
    tested = _own_texts(test)
    texts, wanted = list(tested), [_pairs(own) for own in tested.values()]
    frequency = Counter(pair for pairs in wanted for pair in pairs)
    # A copy lacks only so many pairs, so it has one of the rarest so many and one.
    index: dict[tuple[str, str], list[int]] = defaultdict(list)
    for at, pairs in enumerate(wanted):
        may_lack = len(pairs) - math.ceil(SHARED * len(pairs))
        for pair in sorted(pairs, key=frequency.__getitem__)[: may_lack + 1]:
            index[pair].append(at)
    found: dict[int, str] = {}
    for text, own in _own_texts(training if index else ()).items():
        pairs = _pairs(own)
        for at in {at for pair in pairs & index.keys() for at in index[pair]} - found.keys():
            if len(pairs & wanted[at]) >= SHARED * max(len(wanted[at]), len(pairs) / LONGER):
                found[at] = text
    return {texts[at]: found[at] for at in sorted(found)}
