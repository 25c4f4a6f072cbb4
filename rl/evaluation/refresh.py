"""Brings stored samples up to date: they are kept, graded again, or set aside to be redrawn."""

from collections.abc import Iterator, Sequence
from itertools import islice
from operator import attrgetter
from pathlib import Path

from rl.core.console import plural, say
from rl.core.markup import opening_in_markup
from rl.core.ranks import on_first_rank
from rl.core.store.evaluations import move_aside
from rl.core.store.files import Json, discard, write_json, write_rows
from rl.core.store.layout import EvalFolder
from rl.core.store.records import stored_record, verifiers
from rl.core.store.samples import SampleRow, read_samples
from rl.core.types import Problem, Response
from rl.evaluation.evidence import evidence_files
from rl.evaluation.identity import changes, grading_of, has_all_samples
from rl.evaluation.spec import EvalSpec
from rl.rewards import Verdict
from rl.rewards.thinking import as_graded
from rl.rewards.verdict import VERSION
from rl.sampling.prompts import is_templated
from rl.tasks.base import VerdictWithNotes

ROWS_IN_BATCH = 1024


def verdict_notes(verdict: Verdict, is_cut_off: bool) -> Json:
    """Returns what a grade adds to its sample's row."""
    notes: Json = {"from_prose": True} if verdict.from_prose else {}
    if isinstance(verdict, VerdictWithNotes):
        notes |= verdict.notes(is_cut_off)
    return notes


def _response(spec: EvalSpec, record: Json, problem: Problem, row: SampleRow) -> Response:
    """Returns what the harness would grade, but takes the end of the prompt from the record."""
    thinking = record.get("thinking", {})
    if is_templated(problem):
        prompt, opening = problem.text, opening_in_markup(problem.text)
    else:
        opened = thinking.get("opened", record.get("opened_tag", ""))
        prompt, opening = problem.opening or opened, problem.opening
    markers = tuple(spec.sampling.thinking or thinking.get("markers", ()))
    text = as_graded(prompt, row.text, markers, opening)
    is_cut_off = row.finish == "length" and spec.sampling.truncated == "wrong"
    return Response(problem, text, row.text, tuple(row.token_ids or ()), is_cut_off)


def _graded_again(
    spec: EvalSpec, folder: EvalFolder, record: Json
) -> Iterator[tuple[SampleRow, Verdict]]:
    """Yields each stored sample with today's verdict. Equal samples are graded once."""
    problems = {problem.id: problem for problem in spec.problems}
    key_of = attrgetter("problem_id", "text", "finish")
    verdicts: dict[tuple[str, str, str], Verdict] = {}
    rows = iter(read_samples(folder.samples))
    while batch := list(islice(rows, ROWS_IN_BATCH)):
        new = {key_of(row): row for row in batch if key_of(row) not in verdicts}
        responses = [_response(spec, record, problems[row.problem_id], row) for row in new.values()]
        verdicts.update(zip(new, spec.grader.grade_all(responses), strict=True))
        for row in batch:
            yield row, verdicts[key_of(row)]


def _has_other_rules(spec: EvalSpec, record: Json) -> bool:
    """A record with no digest of columns is from a grader that was given none."""
    now = grading_of(spec)
    has_other_columns = "columns" in record and record["columns"] != now.get("columns")
    return record.get("grading") != now["grading"] or has_other_columns


def _regrade(spec: EvalSpec, folder: EvalFolder, dependents: Sequence[Path]) -> None:
    """Grades the stored samples again, and discards the `dependents` that this makes stale.

    The record is written last, so that after a kill the samples are graded once more.
    """
    record = stored_record(folder.record)
    has_other_rules = _has_other_rules(spec, record)
    changed: dict[int, Verdict] = {}
    for number, (row, new) in enumerate(_graded_again(spec, folder, record)):
        # What a newer verifier reads in a sample that stays wrong is not worth a new file.
        reads_otherwise = new.answer != row.answer or new.from_prose != ("from_prose" in row.extra)
        if new.correct != row.correct or (reads_otherwise and (new.correct or has_other_rules)):
            changed[number] = new

    def regraded() -> Iterator[Json]:
        for number, row in enumerate(read_samples(folder.samples)):
            verdict = changed.get(number)
            if verdict:
                row.correct = verdict.correct
                row.answer = verdict.answer
                row.reason = verdict.reason
                row.extra.pop("from_prose", None)
                row.extra |= verdict_notes(verdict, row.finish == "length")
            yield row.to_json()

    if changed or has_other_rules:
        for path in dependents:
            discard(path)
    if changed:
        say(f"The grading has changed for {plural(len(changed), 'sample')} in {folder.samples}.")
        write_rows(folder.samples, regraded())
    now = grading_of(spec) | {"verifiers": [VERSION]}
    record.pop("columns", None)
    write_json(folder.record, record | now | {"task": spec.task.model_dump(mode="json")})


def refresh(
    spec: EvalSpec, partner: EvalFolder | None = None, has_chat_template: bool | None = None
) -> None:
    """Leaves in the folder of `spec` only samples that it would draw and grade just so.

    `partner` is an evaluation whose evidence was measured against this one. Only one rank may
    call it.
    """
    folder = spec.folder
    if not folder.samples.exists():
        return
    dependents = [folder.fair, *evidence_files(folder)]
    if partner:
        dependents += evidence_files(partner)
    changed = changes(spec, has_chat_template)
    if changed:
        if partner:
            for path in evidence_files(partner):
                discard(path)
        move_aside(folder, f"was drawn before a change to {', '.join(changed)}", spec.is_alone)
        return
    stored = stored_record(folder.record)
    if _has_other_rules(spec, stored) or verifiers(stored) != [VERSION]:
        for part in (folder.further_tries, folder.to_max_k):
            if part.samples.exists():
                _regrade(spec, part, ())
        _regrade(spec, folder, dependents)


@on_first_rank
def is_finished(spec: EvalSpec) -> bool:
    """Refreshes the folder of `spec`, and returns whether it then holds all of its samples."""
    refresh(spec)
    return has_all_samples(spec)
