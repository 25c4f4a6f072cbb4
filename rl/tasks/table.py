"""What tasks that read rows share: each row is checked, and each one left out is reported."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import replace
from itertools import islice
from typing import TypeVar

from rl.console import plural, say, warn
from rl.core import Problem, UserError
from rl.tables import Row
from rl.tasks.base import BaseTask
from rl.tasks.escapes import EATEN_BACKSLASH, WRITE_TWICE
from rl.tasks.layouts import Columns, Unusable, has_system_message, read_id, read_problem
from rl.tasks.repeats import LISTED, Audit, Copies, Listing, hashed_id, sort_out

T = TypeVar("T")
SLOW_TO_SPLIT = 200_000  # problems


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

    def _read(self, row: Row) -> Copies | str:
        """The row's problem, or why it has none."""
        try:
            problem = read_problem(row, self.columns, self.needs_gold)
        except Unusable as why:
            return str(why)
        if self.needs_gold and (gold_error := self.gold_error(problem)):
            return gold_error
        identity = self.identity(problem.text)
        problem = problem if problem.id else replace(problem, id=hashed_id(identity))
        return Copies(problem, identity, has_system_message(row, self.columns))

    def _columns_taken(self, first: Row) -> str:
        if self.needs_gold:
            self.columns.check(first)
        answer = first.find(self.columns.choices("answer"))
        return ", ".join(filter(None, [*self.columns.of_text(first), answer]))

    def _distinct(self, unusable: Listing) -> list[Copies]:
        """Each distinct row is read and checked once, as some sets repeat theirs a hundredfold."""
        columns, content = self.columns, self.columns.of_content()
        known: dict[bytes, Copies | str] = {}
        owners: dict[str, Copies] = {}
        for name, rows in self.tables():
            count, systems, taken = 0, 0, ""
            for count, row in enumerate(rows, 1):
                if count == 1:
                    taken = self._columns_taken(row)
                if (copies := known.get(fingerprint := row.fingerprint(content))) is None:
                    copies = known[fingerprint] = self._read(row)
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
                systems += copies.has_system_message
            if not count:
                raise UserError(f"{name} has no rows. Each needs a problem and its answer.")
            say(f"Read {plural(count, 'row')} of {name}, by the columns {taken}.")
            if systems:
                prompts = plural(systems, "prompt")
                warn(f"The system message of {prompts} is not used. Give one in prompt.system.")
        return [copies for copies in known.values() if isinstance(copies, Copies)]
