"""Brings stored samples up to date: they are kept, graded again, or set aside to be redrawn."""

from collections.abc import Iterator, Sequence
from pathlib import Path

from rl.core.console import plural, say
from rl.core.markup import opening_in_markup
from rl.core.ranks import on_first_rank
from rl.core.store.evaluations import move_aside
from rl.core.store.files import Json, discard, write_json, write_rows
from rl.core.store.layout import EvalFolder
from rl.core.store.records import stored_record, verifiers
from rl.core.store.samples import SampleRow, read_samples
from rl.core.types import Problem
from rl.evaluation.evidence import evidence_files
from rl.evaluation.identity import changes, has_all_samples
from rl.evaluation.spec import EvalSpec
from rl.rewards import Verdict
from rl.rewards.thinking import as_graded
from rl.rewards.verdict import VERSION
from rl.sampling.prompts import is_templated
from rl.tasks.base import VerdictWithNotes


def verdict_notes(verdict: Verdict, is_cut_off: bool) -> Json:
    """Returns what a grade adds to its sample's row."""
    notes: Json = {"from_prose": True} if verdict.from_prose else {}
    if isinstance(verdict, VerdictWithNotes):
        notes |= verdict.notes(is_cut_off)
    return notes


def _grade(spec: EvalSpec, record: Json, problem: Problem, row: SampleRow) -> Verdict:
    """Grades as the harness does, but takes the end of the prompt from the record."""
    thinking = record.get("thinking", {})
    if is_templated(problem):
        prompt, opening = problem.text, opening_in_markup(problem.text)
    else:
        opened = thinking.get("opened", record.get("opened_tag", ""))
        prompt, opening = problem.opening or opened, problem.opening
    markers = tuple(spec.sampling.thinking or thinking.get("markers", ()))
    response = as_graded(prompt, row.text, markers, opening)
    if row.finish == "length" and spec.sampling.truncated == "wrong":
        return spec.grader.grade_truncated(response, problem)
    return spec.grader.grade(response, problem)


def _regrade(spec: EvalSpec, folder: EvalFolder, dependents: Sequence[Path]) -> None:
    """Grades the stored samples again, and discards the `dependents` that this makes stale.

    The record is written last, so that after a kill the samples are graded once more.
    """
    record = stored_record(folder.record)
    problems = {problem.id: problem for problem in spec.problems}
    has_other_rules = record.get("grading") != spec.grading()
    changed: dict[int, Verdict] = {}
    verdicts: dict[tuple[str, str, str], Verdict] = {}
    for number, row in enumerate(read_samples(folder.samples)):
        key = row.problem_id, row.text, row.finish
        if key not in verdicts:
            verdicts[key] = _grade(spec, record, problems[row.problem_id], row)
        new = verdicts[key]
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
    now = {"grading": spec.grading(), "verifiers": [VERSION]}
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
    if stored.get("grading") != spec.grading() or verifiers(stored) != [VERSION]:
        for part in (folder.further_tries, folder.to_max_k):
            if part.samples.exists():
                _regrade(spec, part, ())
        _regrade(spec, folder, dependents)


@on_first_rank
def is_finished(spec: EvalSpec) -> bool:
    """Refreshes the folder of `spec`, and returns whether it then holds all of its samples."""
    refresh(spec)
    return has_all_samples(spec)
