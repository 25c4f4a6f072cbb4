"""Recognises held-out problems in a file of training data, also within a longer prompt."""

import re
from collections import defaultdict
from collections.abc import Iterable

from rl.core.types import Problem
from rl.tasks.base import BaseTask

FEWEST_TOKENS = 3  # as in `4 + 5`. A shorter problem occurs in other text by chance
_TOKEN = re.compile(r"\d+(?:[.,]\d+)*|[\u3040-\u9fff]|[^\W\d\u3040-\u9fff]+|\S")
# Beside these, `4 + 5` is part of a longer expression, or a step in some working.
_MORE_BEFORE = re.compile(r"(?:\d|[\d)] *[-+*/^\u00d7\u00f7][ (]*) *\Z")
_MORE_AFTER = re.compile(r" *\d|[ )]*[-+*/^\u00d7\u00f7=] *[-(]*\d")
NEARBY = 8  # characters


class HeldOut:
    def __init__(self, task: BaseTask, others: Iterable[Problem] = ()) -> None:
        """Holds out the task's validation and test problems, and any `others`."""
        problems = [*task.problems("validation"), *task.problems("test"), *others]
        self._task = task
        self._identities = {task.identity(problem.user_text) for problem in problems}
        self._training = {task.identity(problem.user_text) for problem in task.problems("train")}
        # Each problem's tokens, by its first few and then by their number.
        self._wordings: dict[tuple[str, ...], dict[int, set[tuple[str, ...]]]] = {}
        for problem in problems:
            tokens = tuple(_TOKEN.findall(problem.user_text.casefold()))
            if len(tokens) >= FEWEST_TOKENS:
                by_length = self._wordings.setdefault(tokens[:FEWEST_TOKENS], defaultdict(set))
                by_length[len(tokens)].add(tokens)

    def has(self, problem: Problem) -> bool:
        return not self._identities.isdisjoint(self._task.identities(problem))

    def is_asked_in(self, problem: Problem) -> bool:
        """Returns whether this is a held-out problem, or has one word for word in its question."""
        if self.has(problem):
            return True
        if self._task.identity(problem.user_text) in self._training:
            return False
        text = problem.question.casefold()
        found = list(_TOKEN.finditer(text))
        tokens = tuple(match[0] for match in found)
        for start in range(len(tokens)):
            by_length = self._wordings.get(tokens[start : start + FEWEST_TOKENS], {})
            for length, wordings in by_length.items():
                span = slice(start, start + length)
                if tokens[span] in wordings and _stands_alone(text, found[span]):
                    return True
        return False


def _stands_alone(text: str, tokens: list[re.Match[str]]) -> bool:
    first, last = tokens[0], tokens[-1]
    before = text[max(first.start() - NEARBY, 0) : first.start()]
    if first[0][0].isdigit() and _MORE_BEFORE.search(before):
        return False
    return not (last[0][0].isdigit() and _MORE_AFTER.match(text, last.end()))
