"""`samples.jsonl`: its row, and how it is written, read and counted."""

import json
from array import array
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, field, fields
from pathlib import Path

from rl.core import Finish, Tokens
from rl.runs.files import Json, append_rows, read_rows


@dataclass(frozen=True, slots=True)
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
    extra: Json = field(default_factory=dict)  # what strategies, puzzles and latent models add

    def to_json(self) -> Json:
        return {key: getattr(self, key) for key in KEYS} | self.extra

    @classmethod
    def from_json(cls, row: Json) -> "SampleRow":
        known = {key: row.pop(key) for key in KEYS if key in row}
        known["token_ids"] = tuple(known.get("token_ids", ()))
        return cls(**known, extra=row)


KEYS = tuple(each.name for each in fields(SampleRow) if each.name != "extra")


def append_samples(path: Path, rows: Iterable[SampleRow]) -> None:
    append_rows(path, (row.to_json() for row in rows))


def read_samples(path: Path) -> Iterator[SampleRow]:
    return map(SampleRow.from_json, read_rows(path))


def unfinished_problems(drawn: Mapping[str, int], planned: Iterable[str], samples: int) -> int:
    """How many of the planned problems have fewer than `samples`, given each one's count."""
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
                    self.offsets[json.loads(line)["problem_id"]].append(offset)
                offset += len(line)

    def rows(self, problem_id: str) -> list[SampleRow]:
        """In the order of their sample numbers."""
        rows = []
        with self.path.open("rb") as file:
            for offset in self.offsets[problem_id]:
                file.seek(offset)
                rows.append(SampleRow.from_json(json.loads(file.readline())))
        return sorted(rows, key=lambda row: row.sample)
