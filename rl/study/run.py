"""Takes a study through its stages, as `run`, `train` and `eval` do. Nothing is done twice."""

from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from functools import partial
from typing import Any

from rl.core.console import say
from rl.core.settings import NEW
from rl.core.steps import Step
from rl.core.store.layout import EvalFolder, RunFolder
from rl.core.tracking import UNTRACKED, Tracker
from rl.core.types import UserError
from rl.evaluation.budgets import fitted
from rl.evaluation.checks import check_evaluation, check_scoring
from rl.evaluation.evaluator import Evaluator
from rl.evaluation.leaks import mark_trained_on, warn_of_other_prompt
from rl.evaluation.max_k import carry_on
from rl.evaluation.sampling import evaluate
from rl.evaluation.spec import EvalSpec, problems_of, reported_problems, whole_test_set
from rl.sampling.backends.vllm import one_vllm
from rl.study.benchmarks import on_benchmark, studies_in
from rl.study.checks import check_strategy, check_study, refuse_if_all_trained_on
from rl.study.folders import keep_stored_splits, open_folders
from rl.study.length import Pilot, has_limit, pilots_of, taught_length, with_length
from rl.study.lock import locked
from rl.study.plan import Study, changed, plan
from rl.study.recipes.limits import check_evaluation_size
from rl.study.recipes.recipe import Recipe
from rl.study.steps import Planner, steps_of
from rl.study.users_files import refuse_foreign_files


def _runs_in(study: Study) -> list[Recipe]:
    runs: list[Recipe] = []
    for each in studies_in(study):
        runs.extend(each.runs)
        runs.extend(each.budget_runs)
    return runs


@contextmanager
def _opened(study: Study, pilots: Iterable[Pilot], tracker: Tracker) -> Iterator[Study]:
    """Checks the study and takes its folder. Yields it with the length of a response settled."""
    check_study(study, studies_in(study))
    with locked(study.recipe.folder.root), one_vllm():
        if not has_limit(study.recipe):
            refuse_foreign_files(study)  # before the first batch is spent
            study = plan(with_length(study.recipe, list(pilots), taught_length(study.runs)))
            tracker.set_length(study.recipe.sampling.max_tokens)
        studies = studies_in(study)
        keep_stored_splits(studies)
        open_folders(studies, None if studies[0] is study else study.recipe)
        yield study


def _run_all(steps: Sequence[Step[Any]], top: Recipe) -> None:
    """Runs the steps in order, and names each member of a study as its work begins."""
    named = top.out
    for step in steps:
        if step.name in ("base", "product") and step.settings.out != named:
            named = step.settings.out
            say(f"\n{named}", "bold")
        step.run()


def train_study(study: Study, tracker: Tracker = UNTRACKED) -> RunFolder:
    """Makes the study's models and data sets with no evaluation, as `rlvr train` does."""
    if study.recipe.trained:
        raise UserError("trained names finished models, so nothing is left to train. Unset it.")
    keep_stored_splits([study])
    # Training samples with our own engine, so the length of a response is measured with it too.
    local = [changed(run, {"eval.backend": "local"}, run.out) for run in study.runs]
    planner = Planner(Evaluator(tracker))
    with _opened(study, pilots_of(local), tracker) as settled:
        steps: list[Step[Any]] = []
        for run in settled.runs:
            steps.extend(planner.product_steps(run))
        _run_all(steps, settled.recipe)
    return study.recipe.folder


def run_study(study: Study, tracker: Tracker = UNTRACKED) -> RunFolder:
    """Checks the study and runs all of its steps, as `rlvr run` and `rlvr compare` do."""
    keep_stored_splits([study])
    runs = _runs_in(study)
    made = {str(run.product) for run in study.runs}
    types = {str(run.product): run.stage_kind.model_type for run in study.runs}
    for run in runs:
        if run.makes != "data":
            check_scoring(run, types.get(run.model, run.stage_kind.model_type))
            check_evaluation(run, after_training=run.trains or run.model in made)
            check_evaluation_size(run, len(reported_problems(run)))
    refuse_if_all_trained_on(study.compared)
    with _opened(study, pilots_of(runs), tracker) as settled:
        _run_all(steps_of(settled, Evaluator(tracker)), settled.recipe)
    return study.recipe.folder


def eval_benchmarks(recipe: Recipe, tracker: Tracker = UNTRACKED) -> RunFolder:
    """Evaluates one model on each of the recipe's benchmarks."""
    each = {label: on_benchmark(recipe, label) for label in recipe.benchmarks}
    for benchmark in each.values():  # so that a bad file is refused before any sampling
        whole_test_set(benchmark)
    with locked(recipe.folder.root), one_vllm():
        open_folders([], recipe)
        for label, benchmark in each.items():
            _evaluate(benchmark, tracker, label)
    return recipe.folder


def eval_recipe(recipe: Recipe, tracker: Tracker = UNTRACKED) -> EvalFolder:
    """Evaluates one model on the recipe's task."""
    with one_vllm():
        return _evaluate(recipe, tracker)


def _evaluate(recipe: Recipe, tracker: Tracker, benchmark: str | None = None) -> EvalFolder:
    check_evaluation(recipe, after_training=False)
    out = recipe.folder
    if out.record.exists():
        raise UserError(f"{out.root} holds a training run. Set out to a new folder.")
    if recipe.model == NEW:
        raise UserError(
            f"model is {NEW}, which has learned nothing. Set it to a run's model folder."
        )
    check_strategy(recipe.strategy)
    # A plan is fitted on the validation problems, which then cannot be among those reported.
    split, task = recipe.eval.split, recipe.task
    is_whole = split == "test" and not recipe.strategy.is_unfitted
    problems = whole_test_set(recipe) if is_whole else problems_of(task, split)
    check_evaluation_size(recipe, len(problems))
    with locked(out.root):
        recipe = with_length(recipe, [(EvalSpec.of(recipe, "length", problems=problems), ())])
        tracker.set_length(recipe.sampling.max_tokens, benchmark)
        spec = replace(EvalSpec.of(recipe, "eval", problems=problems), folder=EvalFolder(out.root))
        with spec.backend.open(spec.model) as sampler:
            warn_of_other_prompt(spec, sampler.has_chat_template)
            spec = fitted(spec, recipe, out.root / "tuning", partial(evaluate, sampler=sampler))
            evaluate(spec, sampler, tracker)
            carry_on(spec, lambda: sampler)
        mark_trained_on(spec)
    return spec.folder
