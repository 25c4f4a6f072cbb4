"""The tables through which methods and evidence have their own data read.

Each row says how to read one thing, and its `of` gives that thing back to the row's owner, with
its type. The readers keep the results by name, and never look inside them.
"""

from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Generic, Protocol, Self, TypeVar

from rl.core.store.files import Json, read_rows
from rl.core.store.layout import EvalFolder, RunFolder
from rl.core.types import Problem
from rl.verdict.readers.types import Evaluation, RunResults, Sample, Tally

T = TypeVar("T")
T_co = TypeVar("T_co", covariant=True)


class SampleCounter(Protocol[T_co]):
    """Counts something in one problem's samples as they stream past, without keeping them."""

    def add(self, sample: Sample) -> None: ...

    def absorb(self, other: Self) -> None:
        """Takes in the counts of other samples of the same problem."""

    def finish(self) -> T_co | None:
        """Returns the counts, or None if these samples do not give them."""


@dataclass(frozen=True)
class SampleCounts(Generic[T]):
    """Something that is counted for each problem."""

    name: str
    start: Callable[[Problem, str], SampleCounter[T]]  # also given the tag that the prompt opened

    def of(self, tally: Tally) -> T | None:
        return tally.added.get(self.name)


@dataclass(frozen=True)
class SampleMetric:
    """A whole number in samples' rows, whose mean the report shows against difficulty."""

    key: str  # in a row of samples.jsonl
    label: str
    format: str
    value: Callable[[int], int] = int  # what a sample with this number adds to `Tally.sums`


@dataclass(frozen=True)
class EvidenceFile(Generic[T]):
    """A file of rows beside an evaluation's samples, which holds only for their stored grades."""

    name: str
    read: Callable[[Path], T]  # gives something empty for a file that is not there
    is_of_pair: bool = True  # then it says nothing of any base but that of its own run

    def path(self, folder: EvalFolder) -> Path:
        return folder.root / self.name

    def of(self, evaluation: Evaluation | None) -> T | None:
        return evaluation.evidence.get(self.name) if evaluation else None


@dataclass(frozen=True)
class RunData(Generic[T]):
    """Something that is read from a run's folder, given the contents of its `run.json`."""

    name: str
    read: Callable[[RunFolder, Json], T]

    def of(self, run: RunResults) -> T | None:
        return run.added.get(self.name)


SAMPLE_COUNTS: list[SampleCounts[Any]] = []
SAMPLE_METRICS: dict[str, SampleMetric] = {}  # by the name in `Tally.sums` and in report.json
EVIDENCE_FILES: list[EvidenceFile[Any]] = []
RUN_DATA: list[RunData[Any]] = []


def rows_by_problem(path: Path) -> dict[str, Any]:
    """Reads a file with one row for each problem. What is not an object is passed over."""
    return {str(row.get("problem_id")): row for row in read_rows(path) if isinstance(row, dict)}
