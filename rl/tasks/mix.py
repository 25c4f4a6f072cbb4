"""A weighted mix of tasks. Each problem keeps its own task's grader."""

import math
from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property
from itertools import cycle, islice
from typing import Any

from rl.core.console import plural, say
from rl.core.schema import NonEmpty
from rl.core.types import Problem, Response, Split, UserError
from rl.rewards import Verdict, grade
from rl.tasks.base import AnyTask, BaseTask
from rl.tasks.repeats import wording

MAX_CYCLE = 5_000_000


def _is_same(one: Problem, other: Problem) -> bool:
    """Of one identity, "Find A" and "Find a" are two problems if their answers differ."""
    if one.gold == other.gold or wording(one.text) == wording(other.text):
        return True
    return grade(f"\\boxed{{{one.gold}}}", other.gold).correct


class Mix(BaseTask):
    mix: NonEmpty[AnyTask]
    """The tasks, each with its own keys and its `weight`."""

    @cached_property
    def _parts(self) -> list[BaseTask]:
        return [self.pass_grading_keys(part) for part in self.mix]

    @cached_property
    def _origins(self) -> dict[tuple[str, str], tuple[BaseTask, Problem]]:
        """By id and text, since a part's training and test files may use the same ids."""
        return {}

    @cached_property
    def _labels(self) -> list[str]:
        labels = [part.label for part in self.mix]
        return [f"{x} {n}" if labels.count(x) > 1 else x for n, x in enumerate(labels, 1)]

    @property
    def label(self) -> str:
        return " + ".join(self._labels)

    @property
    def is_generated(self) -> bool:
        return all(part.is_generated for part in self.mix)

    def has_generated(self, problem: Problem) -> bool:
        grader, original = self._origins[problem.id, problem.text]
        return grader.has_generated(original)

    def graders(self) -> list[str]:
        found = []
        for part in self._parts:
            for split in ("train", "validation", "test"):
                found += part.source(split).graders()
        return sorted(set(found))

    def graded_columns(self) -> str:
        splits: tuple[Split, ...] = ("train", "validation", "test")
        return "".join(
            part.source(each).graded_columns() for part in self._parts for each in splits
        )

    def lacks_answers(self, split: Split) -> bool:
        if self.source(split) is not self:
            return super().lacks_answers(split)
        return any(part.lacks_answers(split) for part in self._parts)

    def grading_rules(self) -> dict[str, Any]:
        rules = super().grading_rules()
        of_parts = []
        for part in self._parts:
            of_parts += [
                part.source(split).grading_rules() for split in ("train", "validation", "test")
            ]
        return rules if all(each == rules for each in of_parts) else rules | {"parts": of_parts}

    def split_row_by_row(self) -> None:
        super().split_row_by_row()
        for part in self._parts:
            part.split_row_by_row()

    @property
    def has_training_split(self) -> bool:
        return super().has_training_split or all(part.has_training_split for part in self.mix)

    @property
    def few_shot(self) -> str:
        shots = {part.few_shot for part in self.mix}
        return shots.pop() if len(shots) == 1 else super().few_shot

    def identity(self, text: str) -> str:
        plain = super().identity(text)
        return next((each for part in self.mix if (each := part.identity(text)) != plain), plain)

    @cached_property
    def everything(self) -> Sequence[Problem]:
        sources = [part.source("test") for part in self._parts]
        return self._interleave(self._adopt([(source, source.everything) for source in sources]))

    def make_split(self, split: Split) -> Sequence[Problem]:
        pools = self._adopt([(part.source(split), part.problems(split)) for part in self._parts])
        # Before weighting, so that the weights hold for what is left.
        kept = [self.without_held_out(pool, split, everywhere=True) for pool in pools]
        return self._interleave(self._repeat(kept) if split == "train" else kept)

    def _adopt(self, parts: Sequence[tuple[BaseTask, Sequence[Problem]]]) -> list[list[Problem]]:
        """Each part's problems under ids of the mix, but for those that an earlier part has."""
        pools: list[list[Problem]] = []
        seen: dict[str, dict[str, Problem]] = {}  # by identity, and then by text
        for number, (grader, problems) in enumerate(parts, 1):
            pools.append([])
            for problem in problems:
                alike = seen.get(self.identity(problem.text), {}).values()
                if not any(_is_same(problem, other) for other in alike):
                    tags = {"source": self._labels[number - 1], **problem.tags}
                    adopted = replace(problem, id=f"{number}:{problem.id}", tags=tags)
                    self._origins[adopted.id, adopted.text] = grader, problem
                    pools[-1].append(adopted)
            # A mix within this one repeats its problems on purpose.
            for problem in problems:
                seen.setdefault(self.identity(problem.text), {})[problem.text] = problem
            if repeats := len(problems) - len(pools[-1]):
                count = plural(repeats, "problem")
                say(f"Left out {count} of part {number} that an earlier part has too.")
        return pools

    def _repeat(self, pools: Sequence[Sequence[Problem]]) -> list[list[Problem]]:
        """Training takes its problems evenly, so a part gets its share by being repeated."""
        for number, pool in enumerate(pools, 1):
            if not pool:
                raise UserError(
                    f"Part {number} of task.mix has nothing left to train on. Remove it."
                )
        weighted = [(pool, part.weight) for pool, part in zip(pools, self.mix, strict=True)]
        scale = max(len(pool) / weight for pool, weight in weighted)
        if scale * math.fsum(weight for _, weight in weighted) > MAX_CYCLE:
            raise UserError("The weights in task.mix are too far apart. Raise the smallest.")
        return [list(islice(cycle(pool), round(scale * weight))) for pool, weight in weighted]

    def _interleave(self, pools: Sequence[Sequence[Problem]]) -> list[Problem]:
        """Every prefix has the parts in proportion to their weights, until one runs out."""
        turns = [
            ((position + 0.5) / part.weight, problem)
            for pool, part in zip(pools, self.mix, strict=True)
            for position, problem in enumerate(pool)
        ]
        return [problem for _, problem in sorted(turns, key=lambda turn: turn[0])]

    def grade(self, response: str, problem: Problem) -> Verdict:
        grader, original = self._origins[problem.id, problem.text]
        return grader.grade(response, original)

    def grade_truncated(self, response: str, problem: Problem) -> Verdict:
        grader, original = self._origins[problem.id, problem.text]
        return grader.grade_truncated(response, original)

    def grade_all(self, responses: Sequence[Response]) -> list[Verdict]:
        batches: dict[int, tuple[BaseTask, dict[int, Response]]] = {}  # one for each part
        for at, each in enumerate(responses):
            grader, original = self._origins[each.problem.id, each.problem.text]
            _, batch = batches.setdefault(id(grader), (grader, {}))
            batch[at] = replace(each, problem=original)
        verdicts: dict[int, Verdict] = {}
        for grader, batch in batches.values():
            verdicts.update(zip(batch, grader.grade_all(list(batch.values())), strict=True))
        return [verdicts[at] for at in range(len(responses))]
