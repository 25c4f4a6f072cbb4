"""`samples.jsonl`: its row, and how it is written, read and counted."""

import json
from array import array
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass, field, fields
from pathlib import Path

from pydantic_core import from_json

from rl.core.store.files import Json, append_rows
from rl.core.types import Finish, Tokens, UserError


@dataclass(slots=True)  # not frozen: that would double the cost of making millions
class SampleRow:
    problem_id: str
    sample: int
    text: str
    correct: bool
    tokens: int  # all that the model generated, kept or not
    finish: Finish
    answer: str | None
    reason: str = ""
    token_ids: Tokens = ()
    prompt_tokens: int = 0
    extra: Json = field(default_factory=dict)  # what strategies, verdicts and samplers add

    def to_json(self) -> Json:
        return {key: getattr(self, key) for key in KEYS} | self.extra

    @classmethod
    def from_json(cls, row: Json) -> "SampleRow":
        """Builds a sample from `row`, whose other fields stay in it and become `extra`.

        A `ValueError` names the field that is missing or wrong.
        """
        for key, kind, expected in REQUIRED:
            if not isinstance(row.get(key), kind):
                raise ValueError(f"`{key}` should be {expected}")
        pop = row.pop
        # A user's grader may have given 1 for true, or a number for its answer.
        correct, answer = pop("correct", None), pop("answer", None)
        if correct not in (0, 1):
            raise ValueError("`correct` should be true or false")
        # The arguments are positional for speed, as a report reads millions of rows.
        return cls(
            pop("problem_id"),
            pop("sample"),
            pop("text"),
            bool(correct),
            pop("tokens"),
            pop("finish"),
            None if answer is None else str(answer),
            pop("reason", ""),
            tuple(pop("token_ids", ())),
            pop("prompt_tokens", 0),
            row,
        )


KEYS = tuple(each.name for each in fields(SampleRow) if each.name != "extra")
REQUIRED = (
    ("problem_id", str, "text"),
    ("sample", int, "a whole number"),
    ("text", str, "text"),
    ("tokens", int, "a whole number"),
    ("finish", str, "stop or length"),
)


def append_samples(path: Path, rows: Iterable[SampleRow]) -> None:
    append_rows(path, (row.to_json() for row in rows))


def read_samples(path: Path) -> Iterator[SampleRow]:
    return (row for _, row in numbered_samples(path))


def numbered_samples(
    path: Path, on_torn: Callable[[], None] = lambda: None
) -> Iterator[tuple[int, SampleRow]]:
    """Yields each sample with its line number. An unfinished last line is skipped."""
    if not path.exists():
        return
    with path.open("rb") as file:
        for number, line in enumerate(file, 1):
            try:
                yield number, _parse(line)
            except (ValueError, TypeError) as error:
                is_json = not isinstance(error, json.JSONDecodeError | UnicodeError)
                if not line.strip():
                    continue
                if is_json or line.endswith(b"\n"):
                    cause = f"is no sample: {error}" if is_json else "is not valid JSON"
                    raise UserError(
                        f"{path}, line {number} {cause}. Delete that line and run again."
                    ) from None
                on_torn()


def _parse(line: bytes) -> SampleRow:
    try:
        row = from_json(line, cache_strings="keys")  # two or three times as fast as `json`
    except ValueError:
        row = json.loads(line)  # which alone reads half of a surrogate pair, as servers may send
    return SampleRow.from_json(row if isinstance(row, dict) else {})


def stored_grades(path: Path) -> dict[str, dict[int, bool]]:
    """Returns whether each sample is correct, by its problem's id and then by its number."""
    grades: dict[str, dict[int, bool]] = defaultdict(dict)
    for row in read_samples(path):
        grades[row.problem_id][row.sample] = row.correct
    return grades


def before_first_gap(grades: Mapping[int, bool]) -> list[bool]:
    """Returns one problem's grades in the order of their numbers, up to the first gap.

    A server finishes samples in any order, so a kill can leave gaps.
    """
    ordered: list[bool] = []
    while len(ordered) in grades:
        ordered.append(grades[len(ordered)])
    return ordered


def unfinished_problems(drawn: Mapping[str, int], planned: Iterable[str], samples: int) -> int:
    """Counts the problems that have fewer than `samples`, given how many each one has."""
    return sum(drawn.get(id_, 0) < max(samples, 1) for id_ in {*planned, *drawn})


class SampleIndex:
    """Finds one problem's samples in a file that is too large to hold."""

    def __init__(self, path: Path):
        self.path = path
        self.offsets: dict[str, array[int]] = defaultdict(lambda: array("q"))
        offset = 0
        with path.open("rb") as file:
            for line in file:
                if line.strip():
                    self.offsets[_parse(line).problem_id].append(offset)
                offset += len(line)

    def rows(self, problem_id: str) -> list[SampleRow]:
        """Returns one problem's samples in the order of their numbers."""
        rows = []
        with self.path.open("rb") as file:
            for offset in self.offsets[problem_id]:
                file.seek(offset)
                rows.append(_parse(file.readline()))
        return sorted(rows, key=lambda row: row.sample)
