"""A custom task: a function that gives the problems, and maybe one that grades."""

from collections.abc import Callable, Iterable, Iterator, Mapping
from functools import cached_property
from typing import Any

from rl.core.plugins import (
    FAILURES,
    call_plugin,
    check_arguments,
    check_scorer,
    describe,
    is_number,
    load_plugin,
    on_response,
)
from rl.core.types import Problem, UserError
from rl.core.watchdog import watched
from rl.rewards import Verdict
from rl.tasks.table import RowTask
from rl.tasks.tables import Row, as_data
from rl.tasks.tables.limits import MAX_ROW, check_limits


class CustomTask(RowTask):
    name: str
    """`module:function` or `file.py:function`, which returns `rl.Problem`s or rows as dicts."""
    grader: str | None = None
    """Likewise, for `grader(response, problem)`. It returns a bool, a score or a `Verdict`."""

    @property
    def votes_by_text(self) -> bool:
        return bool(self.grader)

    @property
    def needs_gold(self) -> bool:
        """There is no telling what form of gold or response a user's grader wants."""
        return not self.grader

    def graders(self) -> list[str]:
        return [self.grader] if self.grader else []

    def tables(self) -> Iterator[tuple[str, Iterable[Row]]]:
        function = load_plugin(self.name)
        check_arguments(self.name)
        if self.grader:  # a mistake in it should show before a model is loaded
            check_scorer(self.grader)
        try:
            with watched(self.name, "its problems"):
                items = function()
                items = list(items) if isinstance(items, Iterable) else [items]
        except FAILURES as error:
            raise UserError(f"{self.name}() failed with {describe(error)}.") from None
        yield self.name, as_data(self._row(item, number) for number, item in enumerate(items, 1))

    def _row(self, item: Any, number: int) -> Row:
        place = f"{self.name}, problem {number}"
        if isinstance(item, Problem):
            worked = {"rationale": item.solution} if item.solution else {}
            asked = {"prompt": list(item.chat)} if item.chat else {"problem": item.text}
            item = {**item.tags, "id": item.id, **asked, "answer": item.gold, **worked}
        if not isinstance(item, Mapping):
            raise UserError(
                f"{place} is of type {type(item).__name__}. Return a list of rl.Problem, "
                'or of dicts like {"problem": "...", "answer": "..."}.'
            )
        check_limits(item, place, MAX_ROW)
        return Row(item, place)

    def has_own_checker(self, problem: Problem) -> bool:
        """A user's grader cannot tell a cut-off response from a whole one, and is not asked to."""
        return False

    def agree(self, one: Problem, other: Problem) -> bool:
        return one.gold == other.gold if self.grader else super().agree(one, other)

    @cached_property
    def _grader(self) -> Callable[..., Any] | None:
        return load_plugin(self.grader) if self.grader else None

    def grade(self, response: str, problem: Problem) -> Verdict:
        if (grader := self._grader) is None:
            return super().grade(response, problem)
        on = on_response(problem, response)
        result = call_plugin(str(self.grader), grader, response, problem, on=on)
        if isinstance(result, Verdict):
            return result
        if not is_number(result):
            raise UserError(
                f"{self.grader} returned {result!r} for problem {problem.id}. "
                "Return a bool, a score where 1 is correct, or a rewards.Verdict."
            )
        score = float(result)
        return Verdict(score >= 1, score, response.strip(), "match" if score >= 1 else "mismatch")
