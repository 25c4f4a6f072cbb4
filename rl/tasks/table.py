"""What tasks that read rows share: each row is checked, and each one left out is reported."""

import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import replace
from itertools import islice, repeat
from typing import TypeVar

from rl.core.console import plural, say, warn
from rl.core.types import Problem, UserError
from rl.rewards import Verdict
from rl.tasks.base import BaseTask
from rl.tasks.choices import position_of
from rl.tasks.conversations import Unusable
from rl.tasks.escapes import EATEN_BACKSLASH, WRITE_TWICE
from rl.tasks.layouts import Columns, read_id, read_problem, with_readings
from rl.tasks.repeats import LISTED, Audit, Copies, Listing, hashed_id, sort_out
from rl.tasks.tables import Row

T = TypeVar("T")
SLOW_TO_SPLIT = 200_000  # problems
NAMES_A_LETTER = re.compile(r"(?:\\text\w*\{)?\(?[A-Z](?:[).:}]|$)")


def warn_with_list(headline: str, lines: Sequence[str] | Listing) -> None:
    if lines:
        rest = [f"and {len(lines) - LISTED} more"] if len(lines) > LISTED else []
        warn("\n  ".join([f"{headline}:", *islice(lines, LISTED), *rest]))


def report(why: str, lines: Sequence[str] | Listing, noun: str = "row") -> None:
    warn_with_list(f"Left out {plural(len(lines), noun)} {why}", lines)


def warn_of_lost_backslashes(places: Sequence[str]) -> None:
    """Such a problem or response is garbled, but can still be graded or learned."""
    rows = plural(len(places), "row")
    warn_with_list(f"Kept {rows} in whose text a backslash {WRITE_TWICE}", places)


def read_usable(rows: Iterable[Row], read: Callable[[Row], T], what: str) -> list[T]:
    """Those that `read` finds `Unusable` are reported as no `what`."""
    kept, unusable = [], Listing()
    for row in rows:
        try:
            kept.append(read(row))
        except Unusable as why:
            unusable.add([f"{row.place}: {why}"])
    report(f"with no usable {what}", unusable)
    return kept


class RowTask(BaseTask):
    """A subclass gives `tables`."""

    columns: Columns = Columns()

    @property
    def needs_gold(self) -> bool:
        """Otherwise the gold is taken as it is, or may be absent."""
        return True

    def tables(self) -> Iterator[tuple[str, Iterable[Row]]]:
        """The name and the rows of each."""
        raise NotImplementedError

    def grade(self, response: str, problem: Problem) -> Verdict:
        """A multiple-choice problem is answered by an option's letter, or else by its text."""
        by_gold = super().grade(response, problem)
        if not problem.options or by_gold.correct or NAMES_A_LETTER.match(by_gold.answer or ""):
            return by_gold
        option = problem.options[position_of(problem.gold)]
        by_text = super().grade(response, replace(problem, gold=option))
        return by_text if by_text.correct else by_gold

    def gold_error(self, problem: Problem) -> str | None:
        """Why no response could be right, if the gold itself is not."""
        verdict = self.grade(f"\\boxed{{{problem.gold}}}", problem)
        if verdict.correct:
            return None
        return f"the answer {problem.gold[:80]!r} does not match itself ({verdict.reason})"

    def load(self) -> Sequence[Problem]:
        audit = self.audit()
        report("that cannot be graded", audit.unusable)
        report("repeating a problem", audit.repeated)
        report("giving one problem different answers", audit.conflicting)
        if not audit.kept:
            raise UserError("No problem is left. Fix the rows above, or check task.columns.")
        if len(audit.kept) >= SLOW_TO_SPLIT:
            say(f"Ordering and splitting {len(audit.kept)} problems ...")
        return audit.kept

    def audit(self) -> Audit:
        audit = Audit()
        distinct = self._distinct(audit.unusable)
        garbled = (each for each in distinct if EATEN_BACKSLASH.search(each.problem.text))
        warn_of_lost_backslashes([each.places[0] for each in garbled])
        sort_out(distinct, self.agree, audit)
        return audit

    def agree(self, one: Problem, other: Problem) -> bool:
        return one.gold == other.gold or self.grade(f"\\boxed{{{other.gold}}}", one).correct

    def _read(self, row: Row, readings: tuple[str, ...] | None) -> Copies | str:
        """The row's problem, or why it has none."""
        try:
            problem = read_problem(row, self.columns, self.needs_gold, readings)
        except Unusable as why:
            return str(why)
        if self.needs_gold and (gold_error := self.gold_error(problem)):
            return gold_error
        identity = self.identity(problem.text)
        problem = problem if problem.id else replace(problem, id=hashed_id(identity))
        return Copies(problem, identity)

    def _columns_taken(self, first: Row) -> str:
        if self.needs_gold:
            self.columns.check(first)
        answer = self.columns.of_answer(first)
        return ", ".join(filter(None, [*self.columns.of_text(first), answer]))

    def _distinct(self, unusable: Listing) -> list[Copies]:
        """Each distinct row is read and checked once, as some sets repeat theirs a hundredfold."""
        columns, content = self.columns, self.columns.of_content()
        known: dict[object, Copies | str] = {}
        owners: dict[str, Copies] = {}
        for name, rows in self.tables():
            count, taken = 0, ""
            paired = with_readings(rows, columns) if self.needs_gold else zip(rows, repeat(None))
            for count, (row, readings) in enumerate(paired, 1):
                if count == 1:
                    taken = self._columns_taken(row)
                key = row.fingerprint(content), readings
                if (copies := known.get(key)) is None:
                    copies = known[key] = self._read(row, readings)
                if isinstance(copies, str):
                    unusable.add([f"{row.place}: {copies}"])
                    continue
                id_ = (copies.count and read_id(row, columns)) or copies.problem.id
                if (owner := owners.setdefault(id_, copies)).identity != copies.identity:
                    raise UserError(
                        f"{row.place} has the id {id_}, as has another problem at "
                        f"{owner.places[0]}. Make the ids unique, or set task.columns.id to hash."
                    )
                copies.add(row.place)
            if not count:
                raise UserError(f"{name} has no rows. Each needs a problem and its answer.")
            say(f"Read {plural(count, 'row')} of {name}, by the columns {taken}.")
        return [copies for copies in known.values() if isinstance(copies, Copies)]
