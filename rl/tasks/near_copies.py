"""Finds near copies: problems with the same numbers, the same answer and much the same words.

Problems that share a template are not near copies for that, so the template's words do not decide.
"""

import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Sequence
from itertools import pairwise
from typing import NamedTuple, Self
from zlib import crc32

from rl.core.markup import MARK, holds_markup
from rl.core.types import Problem, stable_hash
from rl.tasks.choices import position_of

SKETCH_SIZE = 8  # pairs of neighbouring words
SHARED = 0.6  # the share of a sketch's pairs that a near copy has
FEWEST_WORDS = 5  # shorter problems, such as bare sums, resemble each other by chance
MOST_COPIES = 50  # a pair in more problems than this is a template's, whatever their answers
# A word, a number or a sign of arithmetic. Chinese and Japanese go by character.
_WORD = re.compile(r"[\u3040-\u9fff]|\d+|[^\W\d_\u3040-\u9fff]+|[-+*/=<>^\u00d7\u00f7]")


class _Features(NamedTuple):
    """Hashes of all that is compared of a problem."""

    words: str
    numbers: str
    answer: str  # empty if it is not known, as in much SFT data
    pairs: tuple[int, ...]


class Sketch(NamedTuple):
    """A few hashes by which a problem's near copies are recognised without its text."""

    words: str
    numbers: str
    answer: str
    own_pairs: tuple[int, ...]  # those that set it apart from the problems around it
    common_pairs: tuple[int, ...]  # the rarest of the others, if it has few of its own

    def encode(self) -> str:
        own = " ".join(f"{pair:x}" for pair in self.own_pairs)
        common = " ".join(f"{pair:x}" for pair in self.common_pairs)
        return ",".join([self.words, self.numbers, self.answer, own, common])

    @classmethod
    def decode(cls, line: str) -> Self:
        words, numbers, answer, own, common = line.split(",")
        own_pairs = tuple(int(pair, 16) for pair in own.split())
        common_pairs = tuple(int(pair, 16) for pair in common.split())
        return cls(words, numbers, answer, own_pairs, common_pairs)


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


def _hash(words: Iterable[str]) -> int:
    return crc32(" ".join(words).encode())


def _answer(problem: Problem) -> str:
    """Hash the answer, whatever its option's letter, its separators or its trailing zeros."""
    gold = problem.options[position_of(problem.gold)] if problem.options else problem.gold
    words = _WORD.findall(re.sub(r"\.0+\b|,(?=\d{3})", "", gold.casefold()))
    return f"{_hash(words):x}" if gold else ""


def _features(problems: Sequence[Problem]) -> list[_Features]:
    texts, features = _own_texts(problems), []
    for problem in problems:
        text = texts[problem.text].casefold()
        words = _WORD.findall(text)
        numbers = list(filter(str.isdecimal, words))
        pairs: set[int] = set()
        if sum(map(str.isalpha, words)) >= FEWEST_WORDS:
            # Its numbers in their order count as a pair, as they may be all that is its own.
            pairs = {*map(_hash, pairwise(words)), _hash(numbers)}
        wording = f"{stable_hash(' '.join(words) or text):x}"
        number_set = f"{_hash(sorted(set(numbers))):x}"
        features.append(_Features(wording, number_set, _answer(problem), tuple(sorted(pairs))))
    return features


def _sketches(problems: Sequence[_Features]) -> list[Sketch]:
    """A pair is a problem's own unless one with other numbers or another answer has it too."""
    uses: Counter[int] = Counter()
    by_content: dict[tuple[str, str], set[int]] = defaultdict(set)
    for problem in set(problems):
        uses.update(problem.pairs)
        by_content[problem.numbers, problem.answer].update(problem.pairs)
    contents = Counter(pair for pairs in by_content.values() for pair in pairs)
    sketches = []
    for words, numbers, answer, pairs in problems:
        own = [pair for pair in pairs if contents[pair] == 1 and uses[pair] <= MOST_COPIES]
        own, common = own[:SKETCH_SIZE], []
        if 0 < len(own) < SKETCH_SIZE:
            others = sorted((pair for pair in pairs if pair not in own), key=uses.__getitem__)
            common = others[: SKETCH_SIZE - len(own)]
        sketches.append(Sketch(words, numbers, answer, tuple(own), tuple(common)))
    return sketches


def _has_most(pairs: set[int], wanted: Sequence[int]) -> bool:
    return len(pairs.intersection(wanted)) >= SHARED * len(wanted)


def _matches(
    problems: Sequence[_Features], sketches: Sequence[Sketch]
) -> Iterator[tuple[int, int]]:
    """Yield the position of a problem and that of a sketch, wherever the two are near copies."""
    by_words: dict[str, list[int]] = defaultdict(list)
    by_pair: dict[int, list[int]] = defaultdict(list)
    for position, sketch in enumerate(sketches):
        by_words[sketch.words].append(position)
        for pair in sketch.own_pairs:
            by_pair[pair].append(position)
    for place, problem in enumerate(problems):
        pairs = set(problem.pairs)
        candidates = set(by_words.get(problem.words, ()))
        for pair in pairs & by_pair.keys():
            candidates.update(by_pair[pair])
        for position in candidates:
            words, numbers, answer, own, common = sketches[position]
            answers_differ = answer and problem.answer and answer != problem.answer
            if answers_differ or numbers != problem.numbers:
                continue
            if words == problem.words or (_has_most(pairs, own) and _has_most(pairs, own + common)):
                yield place, position


def sketches_of(problems: Iterable[Problem]) -> list[Sketch]:
    distinct = {problem.text: problem for problem in problems}
    return _sketches(_features(list(distinct.values())))


def near_copies(problems: Sequence[Problem], sketches: Sequence[Sketch]) -> list[Problem]:
    """Return those of `problems` that are copies or near copies of a sketched problem."""
    if not sketches:
        return []
    places = {place for place, _ in _matches(_features(problems), sketches)}
    return [problems[place] for place in sorted(places)]


def group_leaders(problems: Sequence[Problem], identities: Sequence[str]) -> list[int]:
    """Return, for each problem, the position of the first one in its group.

    A group is linked by near copies and by equal identities. This is a union-find.
    """
    first: dict[str, int] = {}
    parents = [first.setdefault(identity, place) for place, identity in enumerate(identities)]

    def leader(place: int) -> int:
        while parents[place] != place:
            parents[place] = parents[parents[place]]
            place = parents[place]
        return place

    features = _features(problems)
    for one, other in _matches(features, _sketches(features)):
        earlier, later = sorted((leader(one), leader(other)))
        parents[later] = earlier
    return [leader(place) for place in range(len(problems))]
