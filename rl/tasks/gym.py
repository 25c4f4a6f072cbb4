"""Any of reasoning-gym's generators, with its own checker."""

import dataclasses
import re
from collections.abc import Sequence
from functools import cached_property
from itertools import count
from typing import Any, ClassVar, Literal

from pydantic import Field, JsonValue, PositiveInt, TypeAdapter

from rl.core.extras import how_to_install
from rl.core.schema import suggest
from rl.core.types import Problem, Split, UserError, stable_hash
from rl.rewards import Verdict
from rl.tasks.base import Generated, split_of
from rl.tasks.table import report

# Several of its checkers hand the model's answer to one of these, which would run it as code.
EVALUATORS = {"eval", "exec", "parse_expr", "sympify"}
EVALUATES_ONLY_THE_GOLD = {"number_sorting"}
# `Fraction` would spell out a huge exponent, and NaN passes for "close enough".
UNSAFE_NUMBER = re.compile(r"\d\.?e[-+]?[\d_]{5}|(?<![a-z])nanj?(?![a-z])", re.IGNORECASE)
NONSENSE = "qzxq"


def _runs_answers(name: str, generator: Any) -> bool:
    called = set(generator.score_answer.__code__.co_names)
    return name == "composite" or bool(called & EVALUATORS and name not in EVALUATES_ONLY_THE_GOLD)


class ReasoningGym(Generated):
    name: Literal["reasoning-gym"] = "reasoning-gym"
    dataset: str
    """The generator, such as `leg_counting`."""
    options: dict[str, JsonValue] = Field(default={})
    """Its settings, such as `{max_animals: 5}`."""
    size: PositiveInt = 1000
    """Problems in each split. Small generators run out sooner."""

    votes_by_text: ClassVar[bool] = True
    few_shot: ClassVar[str] = "Question: {problem}\nAnswer:"

    @cached_property
    def _generator(self) -> Any:
        try:
            from reasoning_gym.factory import DATASETS, create_dataset
        except ImportError:
            raise UserError(
                f"This task needs reasoning-gym. {how_to_install('reasoning-gym')}."
            ) from None
        if self.dataset not in DATASETS:
            advice = suggest(self.dataset, sorted(DATASETS))
            raise UserError(f"task.dataset cannot be {self.dataset!r}. {advice}")
        generator, config = DATASETS[self.dataset]
        if _runs_answers(self.dataset, generator):
            raise UserError(
                f"reasoning-gym's {self.dataset} may run a model's answer as code. "
                "Choose another task.dataset; `name: countdown` is a safe Countdown."
            )
        defaults = {field.name: field.default for field in dataclasses.fields(config)}
        valid = sorted(defaults.keys() - {"seed", "size"})
        options: dict[str, Any] = dict(self.options)
        try:
            for key, value in self.options.items():
                if key not in valid:
                    raise UserError(f"task.options has no key {key}. {suggest(key, valid)}")
                # The command line gives numbers as text.
                if isinstance(value, str) and isinstance(defaults[key], int | float):
                    options[key] = TypeAdapter(type(defaults[key])).validate_python(value)
            return create_dataset(self.dataset, seed=0, **options)
        except (AssertionError, TypeError, ValueError) as error:
            raise UserError(f"{self.dataset} refuses task.options: {error}") from None

    @cached_property
    def _drawn(self) -> list[dict[str, Any]]:
        """One stream for all splits: its neighbouring seeds give the same problems, shifted."""
        return []

    @cached_property
    def _entries(self) -> dict[str, dict[str, Any]]:
        return {}

    def _draw(self, index: int) -> dict[str, Any]:
        if index == len(self._drawn):
            generator = self._generator
            try:
                self._drawn.append(generator[index])
            except Exception as error:
                raise UserError(
                    f"{self.dataset} failed to make problem {index}: {error!r}. "
                    "Change task.options, or lower task.size."
                ) from None
        return self._drawn[index]

    def make_split(self, split: Split) -> Sequence[Problem]:
        problems: list[Problem] = []
        seen, failures, misses = set(), [], 0
        for index in count():
            if len(problems) == self.size or misses == self.max_misses:
                break
            entry = self._draw(index)
            identity = self.identity(entry["question"])
            misses += 1
            if identity in seen or split_of(identity) != split:
                continue
            seen.add(identity)
            # A puzzle with many solutions may come with none.
            gold = "" if entry["answer"] is None else str(entry["answer"])
            if gold and not self._accepts(gold, entry):
                failures.append(f"{self.dataset}, problem {index}: {gold[:80]!r}")
                continue
            id_, misses = f"{stable_hash(identity):016x}", 0
            self._entries[id_] = entry
            problems.append(Problem(id_, entry["question"].strip(), gold, {"source": self.dataset}))
        report("whose own answer the checker refuses", failures, "problem")
        return problems

    def _accepts(self, answer: str, entry: dict[str, Any]) -> bool:
        # A checker that takes nonsense, as `bool(answer)` does, is ignored.
        if UNSAFE_NUMBER.search(answer) or self._has_full_score(NONSENSE, entry):
            return answer.casefold() == str(entry["answer"]).casefold()
        return self._has_full_score(answer, entry)

    def _has_full_score(self, answer: str, entry: dict[str, Any]) -> bool:
        """It gives partial credit for any text that contains the gold, as 12 contains 1."""
        try:
            return bool(self._generator.score_answer(answer, entry) >= 1)
        except Exception:  # some checkers raise on an answer of the wrong form
            return False

    def has_own_checker(self, problem: Problem) -> bool:
        """An answer of one line, such as a number, may look whole when it was cut off."""
        return "\n" in problem.gold

    def grade(self, response: str, problem: Problem) -> Verdict:
        entry = self._entries[problem.id]
        one_line = bool(problem.gold) and "\n" not in problem.gold
        return self.grade_with(lambda answer: self._accepts(answer, entry), response, one_line)
