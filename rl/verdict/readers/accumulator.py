"""Adds up one problem's samples as they stream past, keeping 24 bytes of each at most."""

from array import array
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import fields
from functools import lru_cache
from itertools import zip_longest
from typing import Any, NamedTuple

from rl.core.store.samples import SampleRow
from rl.core.types import Problem
from rl.methods.scratchpads.counting import BehaviourCounter, Behaviours
from rl.rewards.literal import normalise
from rl.rewards.quantity import parse_quantity
from rl.verdict.readers.types import Calls, Example, Tally, is_tree

EXAMPLES_OF_A_KIND = 2
# What strategies, puzzles and latent models add to a sample's row.
EXTRAS = {
    "prompt_tokens",
    "rated_tokens",
    "steps",
    "flops",
    "calls",
    "tree",
    "outcome",
    "first_illegal",
}
# Those that `add` keeps.
COUNTS = ("samples", "correct", "truncated", "empty", "timeouts", "from_prose")
HEAD, TAIL = 900, 600  # characters of an example


class Sample(NamedTuple):
    """None stands for what the file does not say."""

    text: str | None
    correct: bool | None = None
    answer: str | None = None  # empty if the grader found none
    tokens: int | None = None
    hit_limit: bool | None = None
    timed_out: bool = False
    extra: Mapping[str, Any] | None = None  # if the row is one of ours, or we graded it

    @classmethod
    def of(cls, row: SampleRow) -> "Sample":
        hit_limit, timed_out = row.finish == "length", row.reason == "timeout"
        extra = {"prompt_tokens": row.prompt_tokens, **row.extra}
        return cls(row.text, row.correct, row.answer or "", row.tokens, hit_limit, timed_out, extra)


@lru_cache(maxsize=2**16)
def vote(answer: str) -> int:
    """Equal for answers that the verifier equates without algebra, such as 0.5 and 1/2."""
    if len(answer) < 20 and answer.isdecimal():
        return hash(f"{int(answer):x}/1")
    if not (quantity := parse_quantity(answer)):
        return hash("text " + normalise(answer))
    # As text, since hash(-1) == hash(-2), and in hexadecimal, which has no limit on its digits.
    number = f"{quantity.value.numerator:x}/{quantity.value.denominator:x}"
    return hash((number, quantity.unit.powers) if quantity.unit.powers else number)


def shortened(text: str) -> str:
    left_out = len(text) - HEAD - TAIL
    if left_out < 50:
        return text
    return f"{text[:HEAD]}\n[... {left_out:,} characters ...]\n{text[-TAIL:]}"


def one_in(hashes: Sequence[int], times: int) -> "array[int]":
    """Of each value, the first of every `times`."""
    seen: Counter[int] = Counter()
    kept = array("q")
    for each in hashes:
        if seen[each] % times == 0:
            kept.append(each)
        seen[each] += 1
    return kept


class Accumulator:
    def __init__(self, problem: Problem, place: str, golds: Sequence[str], opened_tag: str):
        self.problem, self.opened_tag = problem, opened_tag
        self.golds = golds  # any of them is right
        self.tally = Tally(place=place)
        self.behaviours = BehaviourCounter(problem, opened_tag)
        self.endings = [0, 0]  # samples known to have stopped, and to have hit the limit
        self.texts, self.votes = array("q"), array("q")  # hashes
        self.marks = array("q")  # hashes of whole samples, where some may be copies
        self.room = [EXAMPLES_OF_A_KIND, EXAMPLES_OF_A_KIND]  # for wrong ones, and for right ones
        self.tokens = 0
        self.measured = self.answered = 0  # samples whose length is known, and whose answer is

    def add(self, sample: Sample) -> None:
        text, correct, answer, tokens, hit_limit, timed_out, extra = sample
        tally, right = self.tally, bool(correct)
        tally.samples += 1
        if right:
            tally.correct += 1
            tally.from_prose += bool(extra and extra.get("from_prose"))
        else:
            tally.truncated += bool(hit_limit)
            tally.empty += text is not None and not text.strip()
            tally.timeouts += timed_out
            if answer:
                self.votes.append(vote(answer))
        if hit_limit is not None:
            self.endings[hit_limit] += 1
        if answer is not None:
            self.answered += 1
        if tokens is not None:
            self.tokens += tokens
            self.measured += 1
        if text is not None:
            if self.room[right] and not self.is_shown(text):
                self.room[right] -= 1
                tally.examples.append(Example(shortened(text), right, answer or None))
            self.texts.append(hash(text))
            self.behaviours.add(text, right)
        if extra:
            self.add_extra(extra)

    def add_extra(self, row: Mapping[str, Any]) -> None:
        tally = self.tally
        for key in row.keys() & EXTRAS:
            match key, row[key]:
                case "calls", int(calls):
                    tally.sums["called"] += calls > 0
                case "first_illegal", int(move):
                    tally.first_illegal.append(move)
                case "outcome", str(outcome):
                    tally.outcomes[outcome] += 1
                case "tree", tree if is_tree(tree):
                    tally.calls = tally.calls or Calls(tree)
                    tally.calls.add(tree)
                case _, int(value):
                    tally.sums[key] += value

    def is_shown(self, text: str) -> bool:
        short = shortened(text)
        return any(example.text == short for example in self.tally.examples)

    def add_shared_tokens(self, tokens: int, samples: int) -> None:
        """Where only a request's total is known."""
        self.tokens += tokens
        self.measured += samples

    def thin(self, times: int) -> None:
        """Every sample was added this many times, and is to count once."""
        tally = self.tally
        for name in COUNTS:
            setattr(tally, name, getattr(tally, name) // times)
        for counter in (tally.sums, tally.outcomes):
            for key in counter:
                counter[key] //= times
        self.endings = [each // times for each in self.endings]
        self.texts, self.votes = one_in(self.texts, times), one_in(self.votes, times)
        self.marks = one_in(self.marks, times)
        self.tokens //= times
        self.measured //= times
        self.answered //= times
        self.behaviours.counts.sound //= times  # the others are shares of the samples read

    def absorb(self, other: "Accumulator") -> None:
        """Takes in other samples of the same problem."""
        tally, more = self.tally, other.tally
        for name in (*COUNTS, "sums", "outcomes", "first_illegal"):
            setattr(tally, name, getattr(tally, name) + getattr(more, name))
        ours, theirs = self.behaviours.counts, other.behaviours.counts
        for name in (each.name for each in fields(Behaviours)):
            setattr(ours, name, getattr(ours, name) + getattr(theirs, name))
        if tally.calls and more.calls:
            tally.calls.samples += more.calls.samples
            levels = zip_longest(tally.calls.by_depth, more.calls.by_depth, fillvalue=[0, 0, 0])
            tally.calls.by_depth = [list(map(sum, zip(*each, strict=True))) for each in levels]
        for example in more.examples:
            if self.room[example.correct] and example not in tally.examples:
                self.room[example.correct] -= 1
                tally.examples.append(example)
        self.endings = [a + b for a, b in zip(self.endings, other.endings, strict=True)]
        self.texts += other.texts
        self.votes += other.votes
        self.tokens += other.tokens
        self.measured += other.measured
        self.answered += other.answered

    def finish(self) -> Tally:
        """A metric that only some of the samples have would mislead, so it stays unknown."""
        tally = self.tally
        if self.measured == tally.samples:
            tally.tokens = self.tokens
        if self.answered == tally.samples:
            tally.wrong_votes = tuple(sorted(Counter(self.votes).values(), reverse=True))
            tally.unparsed = tally.samples - tally.correct - len(self.votes)
        if len(self.texts) == tally.samples:
            tally.distinct_texts = len(set(self.texts))
            tally.behaviours = self.behaviours.counts
        if sum(self.endings) == tally.samples:
            tally.stopped = self.endings[False]
        return tally
