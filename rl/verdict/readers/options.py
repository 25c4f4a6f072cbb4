"""How the user asked for samples to be read."""

import math
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Any

from rl.core.schema import suggest
from rl.core.types import Problem, UserError
from rl.tasks.layouts import USUAL
from rl.tasks.tables import Encoding, Row, read_rows
from rl.verdict.readers import cells

ROLES = (
    *("id", "problem", "text", "gold", "correct", "model", "step", "sample", "answer", "tokens"),
    *("finish", "source", "difficulty"),
)


@dataclass(frozen=True)
class ReadOptions:
    regrade: bool = False  # grade with our verifier, even where the file has scores
    problems: Path | None = None  # gold answers and tags, by id
    id_pattern: str | None = None  # its first group is the problem's id in a batch's `custom_id`
    # As in `rlvr grade`. Each implies `regrade`, and wins over an evaluation's record.
    first: bool = False
    tolerance: float | None = None
    allow_expressions: bool = False
    same_form: bool = False
    columns: Mapping[str, str] = field(default_factory=dict)  # by role, for the user's own layout
    encoding: str | None = None  # of the text files that have no BOM, if it is not UTF-8
    # The rows that a program has given in place of files, by the names that stand for them.
    in_memory: Mapping[Path, Sequence[Mapping[str, Any]]] = field(default_factory=dict)

    def __post_init__(self) -> None:
        for role, name in self.columns.items():
            if role not in ROLES or not name:
                advice = "" if role in ROLES else suggest(role, ROLES)
                raise UserError(f"--column takes ROLE=NAME, as in text=output. {advice}".strip())
        if self.tolerance is not None and not 0 <= self.tolerance < math.inf:
            raise UserError(
                f"--tolerance cannot be {self.tolerance}. Give a relative error, such as 0.01."
            )

    @property
    def wants_grading(self) -> bool:
        switches = self.regrade, self.first, self.allow_expressions, self.same_form
        return any(switches) or self.tolerance is not None

    def read_rows(self, path: Path, expect: Iterable[str]) -> Iterator[Row]:
        """Read one of the user's tables, in the encoding that they named."""
        if path in self.in_memory:
            rows = enumerate(self.in_memory[path], 1)
            return (Row(values, f"{path}, row {number}") for number, values in rows)
        return read_rows(path, expect, encoding=Encoding(self.encoding, "--encoding "))

    @cached_property
    def given(self) -> dict[str, Problem]:
        """The table that `--problems` names."""
        return _read_given(self.problems, self) if self.problems else {}

    def completed(self, problem: Problem, id_: str = "") -> Problem:
        """With the gold answer and tags of `--problems`, and its text if there is no other."""
        if not (given := self.given.get(id_ or problem.id)):
            return problem
        tags = {**problem.tags, **given.tags}
        return Problem(problem.id, problem.text or given.text, given.gold or problem.gold, tags)


def _read_given(path: Path, options: ReadOptions) -> dict[str, Problem]:
    problems: dict[str, Problem] = {}
    seen: dict[str, str] = {}
    for row in options.read_rows(path, expect=(*cells.IDS, *USUAL["problem"], *USUAL["answer"])):
        text, column = cells.question_in(row), row.find(cells.IDS)
        if not column and not text:
            raise row.lacks("id", "Give --problems a table with the columns id and answer.")
        id_ = cells.id_in(row, column) if column else cells.id_of_text(text)
        cells.once(seen, id_, row, f"problem {id_!r}")
        gold = cells.gold_in(row, row.find(USUAL["answer"]))
        problems[id_] = Problem(id_, text, gold, cells.tags_in(row))
    if not problems:
        raise UserError(f"{path} has no rows. Give --problems a table of ids and answers.")
    return problems
