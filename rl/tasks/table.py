"""What tasks that read rows share: each row is checked, and each one left out is reported."""

import re
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from functools import cached_property
from itertools import chain, islice, repeat
from typing import Any, ClassVar, TypeVar

from rl.core.console import plural, say, warn
from rl.core.types import Problem, Response, Split, UserError
from rl.rewards import Verdict
from rl.tasks.base import BaseTask
from rl.tasks.cells import columns_digest, infer_types, plain_copy
from rl.tasks.choices import position_of
from rl.tasks.conversations import Unusable
from rl.tasks.escapes import EATEN_BACKSLASH, WRITE_TWICE
from rl.tasks.forms import form_of
from rl.tasks.layouts import Columns, read_id, read_problem, with_readings
from rl.tasks.repeats import LISTED, Audit, Copies, Listing, hashed_id, sort_out
from rl.tasks.scorers import Scorer, score_all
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
    grader: str | None = None
    """[Your function](python.md#a-grader) in place of the verifier, as `file.py:function`."""
    takes_outer_grader: ClassVar[bool] = True  # as the `test` or `validation` of a task with one

    @property
    def votes_by_text(self) -> bool:
        return bool(self.grader)

    @property
    def needs_gold(self) -> bool:
        """There is no telling what form of gold a user's grader wants, or if it wants any."""
        return not self.grader

    @property
    def keeps_columns(self) -> bool:
        """They can be many times the size of the problems, so they are kept only to be read."""
        return bool(self.grader) or self._has_custom_rewards

    def pass_grading_keys(self, other: BaseTask) -> BaseTask:
        other = super().pass_grading_keys(other)
        takes_it = isinstance(other, RowTask) and other.takes_outer_grader
        if self.grader and takes_it and "grader" not in other.model_fields_set:
            return other.with_keys(grader=self.grader)
        return other

    def lacks_answers(self, split: Split) -> bool:
        if self.source(split) is not self:
            return super().lacks_answers(split)
        may_lack = self._has_custom_rewards and not self.grader
        return may_lack and not all(problem.gold for problem in self.everything)

    def graders(self) -> list[str]:
        return [self.grader] if self.grader else []

    def graded_columns(self) -> str:
        return self._columns_digest if self.grader else ""

    @cached_property
    def _columns_digest(self) -> str:
        return columns_digest(self.everything)

    @cached_property
    def _scorer(self) -> Scorer:
        return Scorer.of(str(self.grader), self.everything)

    def tables(self) -> Iterator[tuple[str, Iterable[Row]]]:
        """The name and the rows of each."""
        raise NotImplementedError

    def has_own_checker(self, problem: Problem) -> bool:
        """A user's grader cannot tell a cut-off response from a whole one, and is not asked to."""
        return False

    def grade(self, response: str, problem: Problem) -> Verdict:
        if self.grader:
            return self.grade_all([Response(problem, response, response)])[0]
        return self._verify(response, problem)

    def grade_all(self, responses: Sequence[Response]) -> list[Verdict]:
        if not self.grader:
            return super().grade_all(responses)
        # A function of one response is asked once about equal ones. TRL's form sees every one.
        takes_batch = self._scorer.form.style == "trl"
        keys = [
            at if takes_batch else (each.problem.id, each.text, each.is_cut_off)
            for at, each in enumerate(responses)
        ]
        verdicts, asked = {}, {}
        for key, each in zip(keys, responses, strict=True):
            if each.is_cut_off and (verdict := self.unfinished(each.text, each.problem)):
                verdicts[key] = verdict
            else:
                asked[key] = each
        (scores,) = score_all([self._scorer], list(asked.values()))
        for (key, each), score in zip(asked.items(), scores, strict=True):
            verdicts[key] = score.as_verdict(each.text)
        return [verdicts[key] for key in keys]

    def _verify(self, response: str, problem: Problem) -> Verdict:
        """A multiple-choice problem is answered by an option's letter, or else by its text."""
        by_gold = super().grade(response, problem)
        if not problem.options or by_gold.correct or NAMES_A_LETTER.match(by_gold.answer or ""):
            return by_gold
        option = problem.options[position_of(problem.gold)]
        by_text = super().grade(response, replace(problem, gold=option))
        return by_text if by_text.correct else by_gold

    def gold_error(self, problem: Problem) -> str | None:
        """Why no response could be right, if the gold itself is not."""
        verdict = self._verify(f"\\boxed{{{problem.gold}}}", problem)
        if verdict.correct:
            return None
        return f"the answer {problem.gold[:80]!r} does not match itself ({verdict.reason})"

    def load(self) -> Sequence[Problem]:
        if self.grader and "trainer_state" in form_of(self.grader).required:
            raise UserError(
                f"{self.grader} needs trainer_state, but a grader must judge alike at every step "
                "and in evaluation. Make it a reward, in reward.custom."
            )
        audit = self.audit()
        report("that cannot be graded", audit.unusable)
        report("repeating a problem", audit.repeated)
        report("giving one problem different answers", audit.conflicting)
        if not audit.kept:
            raise UserError(
                "No problem is left. Fix the rows above, check task.columns, or give a task.grader."
            )
        if self.grader:  # a column that it lacks should show before a model is loaded
            Scorer.of(self.grader, audit.kept)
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
        if one.gold == other.gold:
            return True
        return self.needs_gold and self._verify(f"\\boxed{{{other.gold}}}", one).correct

    def cells_of(self, row: Row) -> dict[str, Any]:
        """Returns the columns of the row's problem."""
        cells: dict[str, Any] = plain_copy(row.values)
        answer = row.get(self.columns.of_answer(row) or "")
        # The gold is text, so this is how a list or a dict reaches a function of verl's as it is.
        if isinstance(answer, Mapping | list) and not row.find(["reward_model.ground_truth"]):
            cells.setdefault("ground_truth", plain_copy(answer))
        return cells

    def _read(self, row: Row, readings: tuple[str, ...] | None, needs_gold: bool) -> Copies | str:
        """The row's problem, or why it has none."""
        try:
            problem = read_problem(row, self.columns, needs_gold, readings)
        except Unusable as why:
            return str(why)
        if needs_gold and (gold_error := self.gold_error(problem)):
            return gold_error
        identity = self.identity(problem.text)
        problem = problem if problem.id else replace(problem, id=hashed_id(identity))
        if self.keeps_columns:
            problem = replace(problem, columns=self.cells_of(row))
        return Copies(problem, identity)

    def _table_needs_gold(self, first: Row) -> bool:
        has_answers = self.columns.answer or self.columns.of_answer(first)
        return self.needs_gold and bool(has_answers or not self._has_custom_rewards)

    def _distinct(self, unusable: Listing) -> list[Copies]:
        """Each distinct row is read and checked once, as some sets repeat theirs a hundredfold."""
        columns, content = self.columns, self.columns.of_content()
        known: dict[object, Copies | str] = {}
        owners: dict[str, Copies] = {}
        for name, table in self.tables():
            rows = iter(table)
            if (first := next(rows, None)) is None:
                raise UserError(f"{name} has no rows. Each needs a problem and its answer.")
            needs_gold = self._table_needs_gold(first)
            columns.check(first, needs_gold)
            rows, read_before, count = chain([first], rows), len(known), 0
            paired = with_readings(rows, columns) if needs_gold else zip(rows, repeat(None))
            for row, readings in paired:
                count += 1
                key = row.fingerprint(content), readings
                if (copies := known.get(key)) is None:
                    copies = known[key] = self._read(row, readings, needs_gold)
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
            if first.is_all_text and self.keeps_columns:
                new = islice(known.values(), read_before, None)
                infer_types([each.problem.columns for each in new if isinstance(each, Copies)])
            taken = ", ".join(filter(None, [*columns.of_text(first), columns.of_answer(first)]))
            say(f"Read {plural(count, 'row')} of {name}, by the columns {taken}.")
        return [copies for copies in known.values() if isinstance(copies, Copies)]
