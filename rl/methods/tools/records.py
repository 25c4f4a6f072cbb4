"""Long inputs to aggregate, in the manner of OOLONG: no record states its own label."""

import random
import re
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import partial
from itertools import combinations, product
from typing import Annotated, ClassVar, Literal

from pydantic import Field, PositiveInt

from rl.core.schema import NonEmpty
from rl.core.streams import split_context, with_context
from rl.core.types import Problem, Split, stable_hash
from rl.rewards import Verdict
from rl.tasks.base import Generated, round_robin

QuestionType = Literal["count", "commonest", "pairs"]
Lengths = NonEmpty[Annotated[int, Field(ge=1, le=10**6)]]
WORDS = {
    "animal": ("tiger", "horse", "otter", "camel", "goat", "wolf", "frog", "whale"),
    "fruit": ("apple", "mango", "grape", "melon", "pear", "fig", "banana", "cherry"),
    "city": ("paris", "tokyo", "cairo", "lima", "oslo", "delhi", "rome", "seoul"),
    "tool": ("hammer", "wrench", "drill", "chisel", "pliers", "axe", "rake", "shovel"),
}
USERS = range(10, 50)
COUNT, PAIRS = "How many records name", "List each pair of users who both have a record that names"
CREDIT_FOR_EACH_ONE_OFF = 0.75


def is_count(text: str) -> bool:
    return split_context(text)[1].startswith(COUNT)


def _asked(kind: QuestionType, records: Sequence[tuple[int, str]], label: str) -> tuple[str, str]:
    """The question and its answer, which is empty where there is a tie."""
    one = f"{'an' if label[0] in 'aeiou' else 'a'} {label}"
    counts = Counter(each for _, each in records)
    if kind == "count":
        return f"{COUNT} {one}?", str(counts[label])
    if kind == "commonest":
        leaders = [each for each in counts if counts[each] == max(counts.values())]
        return f"Which do most records name: {', '.join(WORDS)}?", "" if leaders[1:] else leaders[0]
    users = sorted({user for user, each in records if each == label})
    question = f"{PAIRS} {one}, as (low, high), or say none. A record starts with its user."
    return question, ", ".join(map(str, combinations(users, 2))) or "none"


def _pairs_in(text: str) -> set[frozenset[str]]:
    return set(map(frozenset, re.findall(r"\b(\d+) ?, ?(\d+)\b", text)))


def _overlap(answer: str, gold: str) -> float:
    """F1."""
    given, wanted = _pairs_in(answer), _pairs_in(gold)
    if not (given or wanted):
        return float(answer.strip(" .").lower() in ("none", "[]"))
    return 2 * len(given & wanted) / (len(given) + len(wanted))


class Records(Generated):
    name: Literal["records"] = "records"
    questions: NonEmpty[QuestionType] = ("count",)
    """Any of `count`, `commonest` and `pairs`."""
    records: Lengths = (8, 64, 512)
    """Records in an input, one level for each."""
    test_records: Lengths | None = None
    """Levels for validation and test, if they differ from training's."""
    size: PositiveInt = 1000
    """Problems in each split. Small levels run out sooner."""

    votes_by_text: ClassVar[bool] = True
    few_shot: ClassVar[str] = "{problem}\nAnswer:"

    def make_split(self, split: Split) -> Sequence[Problem]:
        lengths = self.records if split == "train" else self.test_records or self.records
        shapes = product(sorted(set(lengths)), sorted(set(self.questions)))
        levels = [self.distinct(self._draws(split, *shape), split) for shape in shapes]
        return round_robin(levels, self.size)

    def _draws(self, split: Split, length: int, kind: QuestionType) -> Iterator[Problem | None]:
        rng = random.Random(stable_hash("records", split, length, kind))
        tags = {"difficulty": f"{length} record{'s' * (length > 1)}", "source": kind}
        while True:
            # Each input has its own shares, so that its length says little of a count.
            labels = rng.choices(list(WORDS), [rng.random() for _ in WORDS], k=length)
            records = list(zip(rng.choices(USERS, k=length), labels, strict=True))
            question, gold = _asked(kind, records, rng.choice(list(WORDS)))
            lines = (f"{user}: {rng.choice(WORDS[label])}" for user, label in records)
            text = with_context("\n".join(lines), question)
            id_ = f"{kind}-{length}-{stable_hash(text) % 16**12:012x}"
            yield Problem(id_, text, gold, tags) if gold else None

    def has_own_checker(self, problem: Problem) -> bool:
        return split_context(problem.text)[1].startswith(PAIRS)

    def grade(self, response: str, problem: Problem) -> Verdict:
        """Only the exact answer is right. A near one scores as in OOLONG."""
        if self.has_own_checker(problem):
            f1 = partial(_overlap, gold=problem.gold)
            verdict = self.grade_with(lambda answer: f1(answer) == 1, response, one_line=False)
            return replace(verdict, score=f1(verdict.answer or ""))
        verdict = super().grade(response, problem)
        given = verdict.answer if verdict.reason == "mismatch" else None
        if given and problem.gold.isdecimal() and re.fullmatch(r"[0-9]{1,9}", given):
            off = abs(int(given) - int(problem.gold))
            return replace(verdict, score=CREDIT_FOR_EACH_ONE_OFF**off)
        return verdict
