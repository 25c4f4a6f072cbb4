"""Adds up one problem's samples as they stream past, keeping 16 bytes of each at most."""

from array import array
from collections import Counter
from collections.abc import Mapping, Sequence
from functools import lru_cache
from typing import Any

from rl.core.types import Problem
from rl.rewards.literal import normalise
from rl.rewards.quantity import parse_quantity
from rl.verdict.readers.hooks import SAMPLE_COUNTS, SAMPLE_METRICS
from rl.verdict.readers.types import Example, Sample, Tally

EXAMPLES_OF_A_KIND = 2
# The costs of a sample that its row may state, beside the tokens that it wrote.
COSTS = ("prompt_tokens", "rated_tokens", "flops")
# Those that `add` keeps.
COUNTS = ("samples", "correct", "truncated", "empty", "timeouts", "from_prose")
HEAD, TAIL = 900, 600  # characters of an example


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


class Accumulator:
    def __init__(self, problem: Problem, place: str, golds: Sequence[str], opened_tag: str):
        self.problem, self.opened_tag = problem, opened_tag
        self.golds = golds  # any of them is right
        self.tally = Tally(place=place)
        self.counters = {each.name: each.start(problem, opened_tag) for each in SAMPLE_COUNTS}
        self.endings = [0, 0]  # samples known to have stopped, and to have hit the limit
        self.texts, self.votes = array("q"), array("q")  # hashes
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
        if extra:
            self.add_metrics(extra)
        for counter in self.counters.values():
            counter.add(sample)

    def add_metrics(self, row: Mapping[str, Any]) -> None:
        sums = self.tally.sums
        for key in COSTS:
            if isinstance(row.get(key), int):
                sums[key] += row[key]
        for name, metric in SAMPLE_METRICS.items():
            if isinstance(row.get(metric.key), int):
                sums[name] += metric.value(row[metric.key])

    def is_shown(self, text: str) -> bool:
        short = shortened(text)
        return any(example.text == short for example in self.tally.examples)

    def add_shared_tokens(self, tokens: int, samples: int) -> None:
        """Where only a request's total is known."""
        self.tokens += tokens
        self.measured += samples

    def absorb(self, other: "Accumulator") -> None:
        """Takes in other samples of the same problem."""
        tally, more = self.tally, other.tally
        for name in COUNTS:
            setattr(tally, name, getattr(tally, name) + getattr(more, name))
        tally.sums.update(more.sums)
        for name, counter in self.counters.items():
            counter.absorb(other.counters[name])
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
        if sum(self.endings) == tally.samples:
            tally.stopped = self.endings[False]
        for name, counter in self.counters.items():
            counts = counter.finish()
            if counts is not None:
                tally.added[name] = counts
        return tally
