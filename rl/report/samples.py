"""Our own `samples.jsonl`, and any table like it: a row for each sample. It streams."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from itertools import islice
from pathlib import Path
from typing import Any

from pydantic_core import from_json

from rl import tables
from rl.core import Problem, UserError
from rl.report.collector import Collector, Slot, completed
from rl.report.evaluation import Evaluation
from rl.report.formats import cells
from rl.report.formats.counts import MOST_SAMPLES
from rl.report.options import ReadOptions
from rl.report.probe_file import read_probe
from rl.report.tallying import Sample
from rl.runs.files import Json, read_rows
from rl.runs.layout import EvalFolder, RunFolder, read_record
from rl.tasks.base import BENCHMARKS, NAMED

NAME = "plain"
TEXTS = ("text", "response", "completion", "output")
GRADES = ("correct", "is_correct")
EXPECTED = (*cells.IDS, "sample", "correct", *TEXTS, *cells.GOLDS)
TASKS_WITH_GRADERS = NAMED.keys() - {"arithmetic", *BENCHMARKS}
OUR_KEYS = frozenset(["problem_id", "sample", "text", "correct", "tokens", "finish", "answer"])


def fits(row: tables.Row) -> bool:
    return bool(row.find(["problem_id"]) or (row.find(cells.IDS) and row.find(["correct", *TEXTS])))


def holds_samples(row: tables.Row) -> bool:
    """Stricter than `fits`, for files that nobody named: a table of problems has ids too."""
    return bool(row.find(cells.IDS) and row.find([*GRADES, *TEXTS]))


def read(files: Sequence[Path], into: Collector) -> None:
    for file in files:
        collect(file, into, {})


def read_samples(path: Path, options: ReadOptions, given: Mapping[str, Problem]) -> Evaluation:
    folder = EvalFolder(path.parent)
    if path != folder.samples:  # its neighbours describe another file
        into = Collector(path, options, given)
        collect(path, into, {})
        return into.finish()
    record = read_record(folder.record) if folder.record.exists() else {}
    if options.wants_grading:
        refuse_other_graders(folder, record)
    problems = read_problems(folder.problems)
    into = Collector(path, options, given, record)
    collect(path, into, problems)
    found = into.finish()
    planned = {id_: completed(p, given[id_]) if id_ in given else p for id_, p in problems.items()}
    reach, warnings = list(read_rows(folder.reach)), found.warnings
    if reach and into.changed:
        reach, warnings = [], (*warnings, "Reach is left out: it was measured on the old grades.")
    probe = read_probe(folder.probe)
    if probe and into.changed:
        probe, warnings = {}, (*warnings, "The probe is left out: it holds the old grades.")
    label = str((record.get("control") or {}).get("label") or folder.root)
    problems = planned | dict(found.problems)
    return replace(
        found, problems=problems, reach=reach, probe=probe, label=label, warnings=warnings
    )


def refuse_other_graders(folder: EvalFolder, record: Json) -> None:
    task, run = record.get("task"), RunFolder(folder.root.resolve().parent.parent)
    if task is None and run.record.exists():
        task = read_record(run.record).get("recipe", {}).get("task")
    if grader := other_grader(task):
        raise UserError(
            f"{folder.root} was graded by {grader}, which checks more than a match with the gold "
            "answer, so the verifier cannot stand in for it. "
            "Leave out --regrade and the grading options."
        )


def other_grader(task: Any) -> str | None:
    if not isinstance(task, dict):
        return None
    if task.get("grader") or str(task.get("name")) in TASKS_WITH_GRADERS:
        return str(task.get("grader") or task["name"])
    parts = [task.get("test"), task.get("validation"), *(task.get("mix") or [])]
    return next(filter(None, map(other_grader, parts)), None)


def collect(path: Path, into: Collector, problems: Mapping[str, Problem]) -> None:
    slots: dict[str, Slot] = {}
    seen: dict[str, int] = {}  # a bit for each sample: sets of millions are large
    columns = None
    for values, where in quick_rows(path, into.warnings):
        columns = columns or columns_of(row_at(values, where, path))
        id_, number, sample = as_we_write(values) or in_any_spelling(
            row_at(values, where, path), columns
        )
        if (slot := slots.get(id_)) is None:
            row = row_at(values, where, path)
            problem = problems.get(id_) or problem_in(row, id_)
            slot, seen[id_] = slots.setdefault(id_, into.slot(problem, row.place)), 0
        if number is not None:
            if seen[id_] >> number & 1:
                raise cells.refusal(
                    row_at(values, where, path),
                    f"sample {number} of problem {id_!r} appears twice. "
                    "Delete the copy, or give it a number of its own.",
                )
            seen[id_] |= 1 << number
        into.add(slot, sample)


def quick_rows(path: Path, warnings: list[str]) -> Iterator[tuple[Mapping[str, Any], int | str]]:
    """Each row, with its line or its place. Clean JSON Lines are read several times faster here.

    At the first line that is anything else, `rl.tables` takes over, to read it or explain it.
    """
    done = 0
    with path.open("rb") as file:
        for number, line in enumerate(file, 1):
            try:
                values = from_json(line, cache_strings="keys")
            except ValueError:
                if not line.strip():
                    continue
                if done and is_torn(line) and path == EvalFolder(path.parent).samples:
                    warnings.append(f"{path} ends in an unfinished line, which is left out.")
                    return
                break
            if type(values) is not dict or "problem_id" not in values:
                break
            done += 1
            yield values, number
        else:
            return
    for row in islice(tables.read_rows(path, expect=EXPECTED), done, None):
        yield row.values, row.place


def is_torn(line: bytes) -> bool:
    return not line.endswith((b"\n", b"}"))


def row_at(values: Mapping[str, Any], where: int | str, path: Path) -> tables.Row:
    return tables.Row(values, where if isinstance(where, str) else f"{path}, line {where}")


def as_we_write(values: Mapping[str, Any]) -> tuple[str, int | None, Sample] | None:
    """A shortcut for the rows of `rlvr eval`, which come in millions."""
    if not values.keys() >= OUR_KEYS:
        return None
    id_, number, text = values["problem_id"], values["sample"], values["text"]
    correct, answer, tokens = values["correct"], values["answer"], values["tokens"]
    if answer is None:
        answer = ""
    if not (
        type(id_) is type(text) is type(answer) is str
        and type(number) is type(tokens) is int
        and type(correct) is bool
        and 0 <= number < MOST_SAMPLES
        and tokens >= 0
        and id_
    ):
        return None
    hit_limit, timed_out = values["finish"] == "length", values.get("reason") == "timeout"
    return id_, number, Sample(text, correct, answer, tokens, hit_limit, timed_out, values)


def columns_of(first: tables.Row) -> dict[str, str | None]:
    """Settled once, so that a row that lacks its grade is refused and not graded another way."""
    text = first.find(TEXTS)
    return {
        "id": first.find(cells.IDS),
        "text": text,
        "correct": first.find(GRADES) or (None if text else "correct"),
        "finish": first.find(["finish", "finish_reason"]),
        **{name: first.find([name]) for name in ("sample", "answer", "tokens", "reason")},
    }


def in_any_spelling(
    row: tables.Row, columns: Mapping[str, str | None]
) -> tuple[str, int | None, Sample]:
    def word(role: str) -> str | None:
        return row.text(name) if (name := columns[role]) else None

    def count(role: str) -> int | None:
        return cells.count_in(row, name) if (name := columns[role]) else None

    id_, number = cells.id_in(row, columns["id"] or "problem_id"), count("sample")
    if number is not None and number >= MOST_SAMPLES:
        raise cells.refusal(row, f"`sample` is {number}. Number a problem's samples 0, 1, 2, ...")
    text, correct = None, None
    if (name := columns["text"]) and (name in row.values or row.find([name])):
        text = cells.text_of(row.get(name), row, name)
    if name := columns["correct"]:
        correct = cells.grade_in(row.get(name), row, name)
    hit_limit = finish == "length" if (finish := word("finish")) else None
    timed_out = word("reason") == "timeout"
    return id_, number, Sample(text, correct, word("answer"), count("tokens"), hit_limit, timed_out)


def problem_in(row: tables.Row, id_: str) -> Problem:
    """In a file that stands alone, a problem's first row may say what the problem is."""
    gold = cells.gold_in(row, row.find(cells.GOLDS))
    return Problem(id_, row.text(row.find(["problem"]) or "question"), gold, cells.tags_in(row))


def read_problems(path: Path) -> dict[str, Problem]:
    """An evaluation's `problems.jsonl`, exactly as it was sampled."""
    problems: dict[str, Problem] = {}
    seen: dict[str, str] = {}
    for number, values in enumerate(read_rows(path), 1):
        row = tables.Row(values if isinstance(values, dict) else {}, f"{path}, row {number}")
        id_, tags = row.get("problem_id"), row.get("tags") or {}
        id_ = id_ if id_ and isinstance(id_, str) else cells.id_in(row, "problem_id")
        cells.once(seen, id_, row, f"problem {id_!r}")
        if not isinstance(tags, dict):
            raise cells.refusal(row, '`tags` should be an object, like {"difficulty": "easy"}.')
        tags = {name: str(value) for name, value in tags.items() if value is not None}
        text, gold = str(values.get("problem", "")), str(values.get("gold", ""))
        problems[id_] = Problem(id_, text, gold, tags)
    return problems
