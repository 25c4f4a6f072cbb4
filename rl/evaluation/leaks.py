"""A model carries hashes of what it was trained on, so that a verdict can leave that out."""

from collections.abc import Iterable, Sequence
from dataclasses import replace
from pathlib import Path

from rl.core.console import warn
from rl.core.ranks import on_first_rank
from rl.core.store.files import Json, discard, read_rows, write_json, write_rows
from rl.core.store.layout import EvalFolder, training_record
from rl.core.store.migration import FORMAT
from rl.core.store.records import stored_record
from rl.core.types import Problem, stable_hash
from rl.evaluation.settings import EvaluationSettings
from rl.evaluation.spec import EvalSpec
from rl.sampling.prompts import PromptFormat, choose_format
from rl.tasks.base import BaseTask, plain_identity
from rl.tasks.near_copies import Sketch, near_copies, sketches_of


def _fingerprint(identity: str) -> str:
    return f"{stable_hash(identity):016x}"


def _fingerprints(task: BaseTask, problems: Iterable[Problem]) -> set[str]:
    """Returns the hashes by which these problems are recognised.

    The plain identity is among them, as another kind of task may hold the same problem.
    """
    identities = set()
    for problem in problems:
        identities |= task.identities(problem) | {plain_identity(problem.user_text)}
    return set(map(_fingerprint, identities))


def _is_among(fingerprints: set[str], task: BaseTask, problem: Problem) -> bool:
    identities = {task.identity(problem.user_text), plain_identity(problem.user_text)}
    return not fingerprints.isdisjoint(map(_fingerprint, identities))


def _as_json(prompt: PromptFormat) -> Json:
    texts = {"style": prompt.style, "template": prompt.template, "system": prompt.system}
    return texts | {"stop": list(prompt.stop)}


def _record_of(model: str) -> Json:
    return stored_record(training_record(Path(model)))


def record_training(
    model: Path, settings: EvaluationSettings, has_chat_template: bool, seen: Iterable[Problem]
) -> None:
    """Writes beside a model's weights its prompt and hashes of the problems that it saw.

    They include what the starting model had seen, which this one has not forgotten.
    """
    distinct = {problem.text: problem for problem in seen}.values()
    earlier = _record_of(settings.start)
    task = settings.task
    problems = _fingerprints(task, distinct).union(earlier.get("problems", ()))
    sketches = {sketch.encode() for sketch in sketches_of(distinct)}
    sketches.update(earlier.get("sketches", ()))
    prompt = _as_json(choose_format(settings, has_chat_template))
    about = {"format": FORMAT, "prompt": prompt, "max_tokens": settings.sampling.max_tokens}
    if settings.strategy.uses_tools:
        about["strategy"] = settings.strategy.model_dump(mode="json", exclude_unset=True)
        about["tag"] = settings.response_format.tag
    write_json(
        training_record(model), about | {"problems": sorted(problems), "sketches": sorted(sketches)}
    )


def trained_on(spec: EvalSpec, tested: Sequence[Problem], training: Sequence[Problem]) -> set[str]:
    """Returns the ids of those in `tested` that the model's record or `training` gives away."""
    record = _record_of(spec.model)
    task, grader = spec.task, spec.grader
    recorded = set(record.get("problems", ()))
    seen = recorded | _fingerprints(task, training)
    ids = {problem.id for problem in tested if _is_among(seen, task, problem)}
    # A generator's problems all follow a template, so only exact matches count among them.
    written = [problem for problem in tested if not grader.has_generated(problem)]
    if not (seen and written):
        return ids
    lines = record.get("sketches", ())
    if recorded and not lines:  # an older record, whose problems may be in the task
        at_hand = grader.everything if grader is task else [*task.everything, *grader.everything]
        training = [*training, *(p for p in at_hand if _is_among(recorded, task, p))]
    sketches = [*map(Sketch.decode, lines), *sketches_of(training)]
    return ids | {problem.id for problem in near_copies(written, sketches)}


def _sampled(spec: EvalSpec) -> list[Problem]:
    ids = {row["problem_id"] for row in read_rows(spec.folder.problems)}
    return [problem for problem in spec.problems if problem.id in ids]


def _write(folder: EvalFolder, ids: set[str]) -> None:
    if ids:
        write_rows(folder.trained_on, ({"problem_id": id_} for id_ in sorted(ids)))
    else:
        discard(folder.trained_on)


@on_first_rank
def mark_trained_on(spec: EvalSpec, training: Sequence[Problem] = ()) -> int:
    """Lists in an evaluation's folder the problems that its model has seen, and counts them.

    `training` holds any problems that it is known to have been trained on, apart from its record.
    """
    ids = trained_on(spec, _sampled(spec), training)
    _write(spec.folder, ids)
    return len(ids)


@on_first_rank
def mark_copy(spec: EvalSpec, source: EvalFolder) -> None:
    """Lists the problems seen in training for a copy of another run's evaluation.

    That run's model may be gone, so the list in `source` counts too.
    """
    ids = {row["problem_id"] for row in read_rows(source.trained_on)}
    model = stored_record(source.record).get("model")
    if model:
        ids |= trained_on(replace(spec, model=model), _sampled(spec), ())
    _write(spec.folder, ids)


def mark_and_warn(spec: EvalSpec) -> None:
    """Marks the problems seen in training, and warns that the evaluation's score has them."""
    count = mark_trained_on(spec)
    if count:
        warn(
            f"{spec.model} was trained on {count} of these problems, or on near copies of them, "
            "so its score is not a held-out one."
        )


def warn_of_other_prompt(spec: EvalSpec, has_chat_template: bool) -> None:
    trained_with = _record_of(spec.model).get("prompt")
    if trained_with and _as_json(choose_format(spec, has_chat_template)) != trained_with:
        path = training_record(Path(spec.model))
        warn(f"{spec.model} was trained with another prompt or stop rule, which {path} gives.")
