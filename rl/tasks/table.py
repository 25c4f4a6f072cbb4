"""What tasks that read rows share: each row is checked, and each one left out is reported."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from typing import TypeVar

from rl.console import say, warn
from rl.core import Problem, UserError, stable_hash
from rl.tables import Row
from rl.tasks.base import BaseTask
from rl.tasks.layouts import Columns, Unusable, has_system_message, read_problem

T = TypeVar("T")
LISTED = 20


@dataclass
class Audit:
    """Every row ends up in exactly one of these. All but `kept` hold lines of the report."""

    kept: list[Problem] = field(default_factory=list)
    unusable: list[str] = field(default_factory=list)
    repeated: list[str] = field(default_factory=list)
    conflicting: list[str] = field(default_factory=list)


def report(what: str, lines: Sequence[str]) -> None:
    if lines:
        rest = [f"and {len(lines) - LISTED} more"] if len(lines) > LISTED else []
        warn("\n  ".join([f"Left out {len(lines)} {what}:", *lines[:LISTED], *rest]))


def read_usable(rows: Iterable[Row], read: Callable[[Row], T], what: str) -> list[T]:
    """Those that `read` finds `Unusable` are reported as no `what`."""
    kept, unusable = [], []
    for row in rows:
        try:
            kept.append(read(row))
        except Unusable as why:
            unusable.append(f"{row.place}: {why}")
    report(f"rows that are no {what}", unusable)
    return kept


class RowTask(BaseTask):
    """A subclass gives `tables`."""

    columns: Columns = Columns()

    def tables(self) -> Iterator[tuple[str, Iterable[Row]]]:
        """The name and the rows of each."""
        raise NotImplementedError

    def gold_error(self, problem: Problem) -> str | None:
        """Why no response could be right, if the gold itself is not."""
        verdict = self.grade(f"\\boxed{{{problem.gold}}}", problem)
        if verdict.correct:
            return None
        return f"the answer {problem.gold[:80]!r} does not match itself ({verdict.reason})"

    def problem_in(self, row: Row, is_first: bool) -> Problem:
        if is_first:
            self.columns.check(row)
        return read_problem(row, self.columns)

    def load(self) -> Sequence[Problem]:
        audit = self.audit()
        report("rows that cannot be graded", audit.unusable)
        report("rows that repeat a problem", audit.repeated)
        report("rows that give one problem different answers", audit.conflicting)
        if not audit.kept:
            raise UserError("No problem is left. Fix the rows above, or check task.columns.")
        return audit.kept

    def audit(self) -> Audit:
        audit = Audit()
        copies: dict[str, list[tuple[Problem, str]]] = defaultdict(list)
        owners: dict[str, tuple[str, str]] = {}
        for problem, place in self._usable(audit.unusable):
            identity = self.identity(problem.text)
            problem = replace(problem, id=problem.id or f"{stable_hash(identity):016x}")
            owner, owner_place = owners.setdefault(problem.id, (identity, place))
            if owner != identity:
                raise UserError(
                    f"{place} has the id {problem.id}, as has another problem at {owner_place}. "
                    "Make the ids unique, or set task.columns.id to hash."
                )
            copies[identity].append((problem, place))
        for (first, first_place), *others in copies.values():
            if all(self.agree(first, other) for other, _ in others):
                audit.kept.append(first)
                audit.repeated += [f"{place}: as at {first_place}" for _, place in others]
            else:  # there is no telling which is right
                everyone = [(first, first_place), *others]
                audit.conflicting += [f"{place}: {p.gold[:80]}" for p, place in everyone]
        return audit

    def agree(self, one: Problem, other: Problem) -> bool:
        return one.gold == other.gold or self.grade(f"\\boxed{{{other.gold}}}", one).correct

    def _usable(self, unusable: list[str]) -> Iterator[tuple[Problem, str]]:
        for name, rows in self.tables():
            count, systems, taken = 0, 0, ""
            for count, row in enumerate(rows, 1):
                if count == 1:
                    answer = row.find(self.columns.choices("answer"))
                    taken = ", ".join(filter(None, [*self.columns.of_text(row), answer]))
                try:
                    problem = self.problem_in(row, is_first=count == 1)
                    if gold_error := self.gold_error(problem):
                        raise Unusable(gold_error)
                except Unusable as why:
                    unusable.append(f"{row.place}: {why}")
                    continue
                systems += has_system_message(row, self.columns)
                yield problem, row.place
            if not count:
                raise UserError(f"{name} has no rows. Each needs a problem and its answer.")
            say(f"Read {count} rows of {name}, by the columns {taken}.")
            if systems:
                warn(f"{systems} prompts' system messages are not used. Give one in prompt.system.")
