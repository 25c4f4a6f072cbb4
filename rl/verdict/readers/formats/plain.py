"""Any table with a row for each sample, whatever its columns are called."""

from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path

from rl.core.types import Problem
from rl.tasks.tables import Row
from rl.verdict.readers import cells
from rl.verdict.readers.accumulator import Accumulator
from rl.verdict.readers.collector import Collector
from rl.verdict.readers.types import Sample

NAME = "plain"
TEXTS = ("text", "response", "completion", "output")
GRADES = ("correct", "is_correct")
EXPECTED = (*cells.IDS, "sample", "correct", *TEXTS, *cells.GOLDS)
# A copy of our samples.jsonl has these. In other tables, a column such as `steps` is not ours.
OUR_KEYS = frozenset(["problem_id", "sample", "text", "correct", "tokens", "finish", "answer"])


def fits(row: Row) -> bool:
    return bool(row.find(["problem_id"]) or (row.find(cells.IDS) and row.find(["correct", *TEXTS])))


def holds_samples(row: Row) -> bool:
    """Stricter than `fits`, for files that nobody named: a table of problems has ids too."""
    return bool(row.find(cells.IDS) and row.find([*GRADES, *TEXTS]))


def read(files: Sequence[Path], into: Collector) -> None:
    for file in files:
        add_rows(into.options.read_rows(file, expect=EXPECTED), into)


def add_rows(rows: Iterable[Row], top: Collector) -> None:
    """Those of one file."""
    accumulators: dict[tuple[Collector, str], Accumulator] = {}
    seen: dict[Collector, dict[str, int]] = defaultdict(dict)
    columns = None
    for row in rows:
        columns, into = columns or columns_of(row), top.of_model(row)
        id_ = cells.id_in(row, columns["id"] or "problem_id")
        number = cells.count_in(row, columns["sample"]) if columns["sample"] else None
        if number is not None and (fault := cells.numbering_fault(seen[into], id_, number)):
            raise cells.refusal(row, fault)
        if (into, id_) not in accumulators:
            problem = into.planned.get(id_) or problem_in(row, id_)
            accumulators[into, id_] = into.accumulator(problem, row.place)
        into.add(accumulators[into, id_], sample_in(row, columns))


def columns_of(first: Row) -> dict[str, str | None]:
    """Settled once, so that a row that lacks its grade is refused and not graded another way."""
    text = first.find(TEXTS)
    return {
        "id": first.find(cells.IDS),
        "text": text,
        "correct": first.find(GRADES) or (None if text else "correct"),
        "finish": first.find(["finish", "finish_reason"]),
        **{name: first.find([name]) for name in ("sample", "answer", "tokens", "reason")},
    }


def sample_in(row: Row, columns: Mapping[str, str | None]) -> Sample:
    def word(role: str) -> str | None:
        return row.text(name) if (name := columns[role]) else None

    text, correct = None, None
    if (name := columns["text"]) and row.find([name]):
        text = cells.text_of(row.get(name), row, name)
    if name := columns["correct"]:
        correct = cells.grade_in(row.get(name), row, name)
    tokens = cells.count_in(row, name) if (name := columns["tokens"]) else None
    hit_limit = finish == "length" if (finish := word("finish")) else None
    timed_out = word("reason") == "timeout"
    extra = row.values if row.values.keys() >= OUR_KEYS else None
    return Sample(text, correct, word("answer"), tokens, hit_limit, timed_out, extra)


def problem_in(row: Row, id_: str) -> Problem:
    """In a file that stands alone, a problem's first row may say what the problem is."""
    gold = cells.gold_in(row, row.find(cells.GOLDS))
    column = row.find(["problem"]) or "question"
    text = cells.question_in(row) if isinstance(row.get(column), list) else row.text(column)
    return Problem(id_, text, gold, cells.tags_in(row))
