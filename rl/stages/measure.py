"""A run's evaluations, each on its backend and none of them twice."""

from contextlib import AbstractContextManager, nullcontext
from dataclasses import asdict, dataclass, field, replace
from pathlib import Path
from typing import TYPE_CHECKING

from rl.backends.choose import open_backend
from rl.config.recipe import NEW, Recipe
from rl.core import Sampler, UserError, stable_hash
from rl.prompts import choose_format
from rl.ranks import on_first_rank
from rl.runs.files import copy_folder
from rl.runs.layout import EvalFolder, RunFolder, read_record
from rl.stages import reach
from rl.stages.changes import weight_digests
from rl.stages.controls import controls
from rl.stages.evaluate import Evaluation, evaluate, in_run
from rl.stages.folder import note
from rl.stages.leaks import warn_of_leaks
from rl.tasks.base import GRADING_KEYS
from rl.tracking import UNTRACKED, Tracker

if TYPE_CHECKING:
    from rl.backends.local import LocalSampler


def _local(job: Evaluation, run: RunFolder | None = None) -> "LocalSampler":
    """The job's model, on the local engine. `run` is where to note its revision and kernels."""
    from rl.backends.loading import load_model

    loaded = load_model(job.model, tree=job.recipe.train.engine == "tree", unmerged=True)
    if run:
        note(run, loaded.describe())
    return loaded.frozen_sampler(job.recipe.sampling.batch_tokens)


def backend(job: Evaluation, run: RunFolder | None = None) -> AbstractContextManager[Sampler]:
    if job.recipe.eval.backend == "local":
        return nullcontext(_local(job, run))
    return open_backend(job.recipe, job.model)


def finish(job: Evaluation, run: RunFolder | None = None, tracker: Tracker = UNTRACKED) -> None:
    if not job.is_finished():
        with backend(job, run) as sampler:
            evaluate(job, sampler, tracker)


def fingerprint(job: Evaluation) -> int:
    """Evaluations that agree in this sample one distribution, so one can stand for the other."""
    recipe = job.recipe
    is_new = recipe.model == NEW and job.model == recipe.start
    model = recipe.new_model if is_new else job.model
    task = recipe.task.source(recipe.eval.split)
    return stable_hash(
        model,
        job.control and job.purpose,
        recipe.model_dump(mode="json", include={"prompt", "sampling", "strategy"}),
        asdict(choose_format(recipe, has_chat_template=False)),  # with its shots and stops
        recipe.eval.model_dump(exclude={"reach", "every", "probe", "against", "repeats"}),
        [(p.id, p.text, p.gold) for p in job.problems],
        [getattr(task, key) for key in GRADING_KEYS],
    )


def named_after_settings(job: Evaluation, home: Path) -> Evaluation:
    """With a folder of its own, so that changed settings or weights start another."""
    recipe = job.recipe.model_copy(update={"model": job.model})
    weights = on_first_rank(weight_digests)(recipe)
    # Without the paths that the digests stand for, or a study could not be moved.
    strategy = recipe.strategy.model_copy(update={"reward_model": None})
    nameless = replace(
        job,
        recipe=recipe.model_copy(update={"strategy": strategy}),
        model=weights.get("model", job.model),
    )
    digest = stable_hash(fingerprint(nameless), weights, recipe.seed) % 16**10
    return replace(job, folder=EvalFolder(home / f"{job.purpose}-{digest:010x}"))


def result_of(against: str) -> EvalFolder:
    """The evaluation of what a run or stage ended with."""
    other = RunFolder.at(against)
    recipe = read_record(other.record)["recipe"] if other.record.exists() else None
    is_lone = recipe and recipe.get("kind") == "eval" and not recipe["eval"]["against"]
    folder = other.eval("base" if is_lone else "trained") if recipe else EvalFolder(other.root)
    if not folder.samples.exists():
        raise UserError(
            f"eval.against is {against}, and there is no {folder.samples}. "
            "Name an earlier stage, or the folder of one finished run."
        )
    return folder


@on_first_rank
def _copy(source: EvalFolder, target: EvalFolder) -> None:
    """So that each member is a whole run, which can be moved alone. Reach belongs to one pair."""
    copy_folder(source.root, target.root, but_for=source.reach.name)


@dataclass
class Evaluator:
    tracker: Tracker
    finished: dict[int, EvalFolder] = field(default_factory=dict)  # by fingerprint

    def finish(self, job: Evaluation) -> None:
        finish(job, tracker=self.tracker)

    def measure(self, job: Evaluation, run: RunFolder | None = None) -> None:
        source = self.finished.setdefault(fingerprint(job), job.folder)
        if source == job.folder:
            finish(job, run, self.tracker)
        else:
            _copy(source, job.folder)

    def base(self, recipe: Recipe, run: RunFolder) -> None:
        """What the run is compared with, and the controls."""
        if recipe.eval.against:
            _copy(on_first_rank(result_of)(recipe.eval.against), run.eval("base"))
            return
        self.measure(in_run(recipe, run, "base"), run)
        names = []
        for job in controls(recipe, run):
            self.measure(job)
            names += [job.purpose] if job.control else []
        note(run, {"controls": names})

    def trained(self, recipe: Recipe, run: RunFolder) -> None:
        job = in_run(recipe, run, "trained", model=run.model if recipe.trains else None)
        warn_of_leaks(job)
        self.measure(job)
        if recipe.eval.probe and not on_first_rank(job.folder.probe.exists)():
            from rl.stages.probe import measure_probe

            measure_probe(job, _local(job))
        wants_reach = recipe.eval.reach and recipe.strategy.is_plain and not recipe.eval.against
        if wants_reach and not reach.is_measured(job.folder, recipe.eval.samples):
            base = in_run(recipe, run, "base")
            reach.measure_reach(base, job.folder, _local(base))
        for step in on_first_rank(run.snapshot_steps)():
            finish(in_run(recipe, run, f"step-{step}", model=run.snapshot(step)))
