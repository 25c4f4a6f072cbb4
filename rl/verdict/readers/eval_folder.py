"""An evaluation folder of ours: its samples, and the files that describe them."""

from dataclasses import replace
from pathlib import Path
from typing import Any

from rl.core.store.files import Json, read_rows
from rl.core.store.layout import EvalFolder, RunFolder, read_record
from rl.core.store.samples import before_first_gap, numbered_samples, stored_grades
from rl.core.types import Problem, UserError
from rl.tasks import tables
from rl.tasks.base import BENCHMARKS, NAMED
from rl.verdict.readers import cells
from rl.verdict.readers.accumulator import Accumulator
from rl.verdict.readers.collector import Collector
from rl.verdict.readers.formats import plain
from rl.verdict.readers.hooks import EVIDENCE_FILES
from rl.verdict.readers.options import ReadOptions
from rl.verdict.readers.search import CHOICES, is_search
from rl.verdict.readers.types import Evaluation, Sample
from rl.verdict.statistics.stopping import stopped_count


def read_evaluation(folder: EvalFolder, options: ReadOptions) -> Evaluation:
    """With all that its subfolders add: the search's choices, and any further samples."""
    found = _read_samples(folder, options)
    if "stops_at_success" in found.record:
        raise UserError(
            f"The sampling in {folder.root} stopped on each problem once it was solved, so these "
            "samples alone would give a wrong pass@k. "
            f"Name {folder.root.parent}, which takes them in."
        )
    found = replace(
        found, trained_on=frozenset(r["problem_id"] for r in read_rows(folder.trained_on))
    )
    if has_samples(folder.further_tries):
        found = replace(found, further_tries=_read_samples(folder.further_tries, options))
    if folder.to_max_k.record.exists():
        found = _with_stopped_counts(found, folder.to_max_k, options)
    return with_search(found, folder, options) if folder.fair.exists() else found


def _with_stopped_counts(found: Evaluation, folder: EvalFolder, options: ReadOptions) -> Evaluation:
    def without(why: str) -> Evaluation:
        return replace(found, warnings=(*found.warnings, f"eval.max_k is left out: {why}"))

    if options.wants_grading:
        return without("its sampling stopped by the old grades.")
    max_k, grades = read_record(folder.record)["max_k"], stored_grades(folder.samples)
    if all(tally.samples >= max_k for tally in found.tallies.values()):
        return found  # eval.samples was raised since
    counts = {}
    for id_, tally in found.tallies.items():
        further = before_first_gap(grades[id_])
        counts[id_] = stopped_count(tally.samples, tally.correct, further, max_k)
    if None in counts.values():
        return without(f"{folder.root} is unfinished. Run its command again to finish it.")
    for id_, count in counts.items():
        found.tallies[id_].stopped_count = count
    return replace(found, max_k=max_k)


def _read_samples(folder: EvalFolder, options: ReadOptions) -> Evaluation:
    record = read_record(folder.record) if folder.record.exists() else {}
    if options.wants_grading:
        refuse_other_graders(folder, record)
    into = Collector(folder.samples, options, record, read_problems(folder.problems))
    if record:
        collect(folder.samples, into)
    else:  # without eval.json, anything may have written it
        plain.read([folder.samples], into)
    found = into.finish()
    evidence, warnings = _read_evidence(folder), found.warnings
    if evidence and into.changed:
        warnings += (f"Left out, as measured on the old grades: {', '.join(evidence)}.",)
        evidence = {}
    label = str((record.get("control") or {}).get("label") or folder.root)
    return replace(found, evidence=evidence, label=label, warnings=warnings)


def _read_evidence(folder: EvalFolder) -> dict[str, Any]:
    evidence = {}
    for file in EVIDENCE_FILES:
        if contents := file.read(file.path(folder)):
            evidence[file.name] = contents
    return evidence


def has_samples(folder: EvalFolder) -> bool:
    return folder.samples.exists() and next(read_rows(folder.samples), None) is not None


def with_search(found: Evaluation, folder: EvalFolder, options: ReadOptions) -> Evaluation:
    """A choice whose `folder` is null is the recipe's own settings."""
    search = read_record(folder.fair)
    if not is_search(search):
        raise UserError(
            f"{folder.fair} is not a whole record of a prompt search. Delete it, and run the "
            "command again with eval.fair=true."
        )
    best, at_1 = (search[key]["folder"] for key in CHOICES)
    read: dict[str | None, Evaluation] = {None: found}
    for name in filter(None, {best, at_1}):
        if has_samples(nested := EvalFolder(folder.root / name)):  # none in an interrupted run
            read[name] = read_evaluation(nested, options)
    return found.with_search(search, read.get(best), read.get(at_1))


def collect(path: Path, into: Collector) -> None:
    accumulators: dict[str, Accumulator] = {}
    seen: dict[str, int] = {}
    torn = f"{path} ends in an unfinished line, which is left out."
    for line, row in numbered_samples(path, on_torn=lambda: into.warnings.append(torn)):
        id_ = row.problem_id
        if fault := cells.numbering_fault(seen, id_, row.sample):
            raise UserError(f"{path}, line {line}: {fault}")
        if id_ not in accumulators:
            problem = into.planned.get(id_) or Problem(id_, "", "")
            accumulators[id_] = into.accumulator(problem, f"{path}, line {line}")
        into.add(accumulators[id_], Sample.of(row))


def refuse_other_graders(folder: EvalFolder, record: Json) -> None:
    if record.get("needs_more_than_gold"):
        raise UserError(
            f"{folder.root} was graded with its problems' options or opening words, which a "
            "report does not read. Leave out --regrade and the grading options."
        )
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
    with_own_grader = NAMED.keys() - {"arithmetic", *BENCHMARKS}
    if task.get("grader") or str(task.get("name")) in with_own_grader:
        return str(task.get("grader") or task["name"])
    parts = [task.get("test"), task.get("validation"), *(task.get("mix") or [])]
    return next(filter(None, map(other_grader, parts)), None)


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
