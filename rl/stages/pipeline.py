"""The stages in order, as `rlvr run`, `train` and `eval` take them.

torch and TRL take seconds to import, so they wait until a stage has work for them.
"""

from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial

from rl.backends.choose import check_evaluation
from rl.config.recipe import NEW, Recipe
from rl.config.study import Study, plan
from rl.console import say
from rl.core import UserError, stable_hash
from rl.prompts import shot_problems
from rl.ranks import on_first_rank
from rl.runs.files import atomic, discard
from rl.runs.layout import EvalFolder, RunFolder
from rl.stages.allocate import fitted
from rl.stages.budgets import measure_budgets
from rl.stages.changes import input_digests
from rl.stages.checks import check_strategy, check_study
from rl.stages.collect import collect_stage
from rl.stages.evaluate import Evaluation, evaluate, held_out, in_run
from rl.stages.folder import note, open_folders
from rl.stages.leaks import warn_of_leaks, warn_of_other_prompt
from rl.stages.lock import locked
from rl.stages.measure import Evaluator, backend, fingerprint, finish
from rl.stages.step_labels import label_by_rollouts
from rl.tracking import UNTRACKED, Tracker


@on_first_rank
def _start_new_model(recipe: Recipe, run: RunFolder) -> None:
    if recipe.model == NEW and not run.start.exists():
        from rl.stages.start import save_start

        with atomic(run.start) as draft:
            save_start(recipe, draft)


def _make(recipe: Recipe, run: RunFolder, tracker: Tracker) -> None:
    """The run's product: a model or a data set."""
    if recipe.kind == "eval":
        return
    if on_first_rank(recipe.product.exists)():
        say(f"{'Training' if recipe.makes_model else 'Collecting'} is finished: {recipe.product}")
        return
    note(run, {"input_digests": on_first_rank(input_digests)(recipe)})
    if recipe.makes_model:
        from rl.stages.train import train_stage

        if recipe.kind == "reward-model" and recipe.reward_model.labels == "rollouts":
            label_by_rollouts(recipe, run)
        train_stage(recipe, run, tracker)
    else:
        collect_stage(recipe, run, partial(finish, run=run, tracker=tracker))


@contextmanager
def _open(study: Study) -> Iterator[RunFolder]:
    check_study(study)
    top = RunFolder.at(study.recipe.out)
    with locked(top.root):
        open_folders(study)
        yield top


def train_recipe(recipe: Recipe, tracker: Tracker = UNTRACKED) -> RunFolder:
    study = plan(recipe)
    with _open(study) as top:
        for part in study.runs:
            _start_new_model(part, RunFolder.at(part.out))
            _make(part, RunFolder.at(part.out), tracker)
    return top


def _shares_a_base(study: Study) -> bool:
    def settings(recipe: Recipe) -> int:
        base = in_run(recipe, RunFolder.at(recipe.out), "base")
        return stable_hash(fingerprint(base), recipe.controls.model_dump(), recipe.eval.against)

    return {settings(part) for part in study.compared} == {settings(study.recipe)}


def _run_one(study: Study, run: RunFolder, measure: Evaluator) -> None:
    recipe = study.recipe
    _start_new_model(recipe, run)
    # The base's samples show early whether RL has a chance. SFT has its data to refuse first.
    if recipe.kind in ("grpo", "eval"):
        measure.base(recipe, run)
    _make(recipe, run, measure.tracker)
    if recipe.makes_model and recipe.kind != "grpo":
        measure.base(recipe, run)
    if recipe.kind == "reward-model" and not on_first_rank(run.ratings.exists)():
        from rl.stages.ratings import measure_ratings

        measure_ratings(recipe, run)
    if study.compared:
        measure.trained(recipe, run)


def _run(study: Study, measure: Evaluator) -> None:
    run = RunFolder.at(study.recipe.out)
    if not study.members:
        _run_one(study, run, measure)
    elif _shares_a_base(study) or (study.has_report and not study.compared):
        _start_new_model(study.recipe, run)
        measure.base(study.recipe, run)
    else:  # a member with another base may have joined, and the earlier ones have their copies
        on_first_rank(discard)(run.eval("base").root)
    for member in study.members.values():
        say(f"\n{member.recipe.out}", "bold")
        _run(member, measure)
    measure_budgets(study, measure)


def run_recipe(recipe: Recipe, tracker: Tracker = UNTRACKED) -> RunFolder:
    study = plan(recipe)
    made = {str(part.product) for part in study.runs}
    for part in (*study.runs, *study.spends):
        if part.kind != "collect":
            check_evaluation(part, after_training=part.trains or part.model in made)
            held_out(part)
    with _open(study) as top:
        _run(study, Evaluator(tracker))
    return top


def eval_recipe(recipe: Recipe, tracker: Tracker = UNTRACKED) -> EvalFolder:
    check_evaluation(recipe, after_training=False)
    out = RunFolder.at(recipe.out)
    if out.record.exists():
        raise UserError(f"{out.root} holds a training run. Set out to a new folder.")
    if recipe.model == NEW:
        raise UserError(
            f"model is {NEW}, which has learned nothing. Set it to a run's model folder."
        )
    check_strategy(recipe.strategy)
    # A plan is fitted on the validation problems, which then cannot be among those reported.
    whole = recipe.eval.split == "test" and not recipe.strategy.is_unfitted
    problems = recipe.task.source("test").everything if whole else held_out(recipe)
    shown = {problem.text for problem in shot_problems(recipe)}
    if not (problems := [problem for problem in problems if problem.text not in shown]):
        raise UserError("The task has no problems. Check the recipe's task.")
    job = Evaluation(recipe, recipe.model, problems, "eval", EvalFolder(out.root))
    with locked(out.root), backend(job) as sampler:
        warn_of_leaks(job)
        warn_of_other_prompt(job, sampler.has_chat_template)
        job = fitted(job, out.root / "tuning", partial(evaluate, sampler=sampler))
        evaluate(job, sampler, tracker)
    return job.folder
