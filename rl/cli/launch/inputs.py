"""Checks a job's inputs on the login node, so that a mistake does not wait in the queue."""

from rl.core.settings import NEW
from rl.evaluation.checks import check_evaluation
from rl.evaluation.spec import problems_of, reported_problems, whole_test_set
from rl.sampling.backends.checkpoints import check_model, with_weights
from rl.study.benchmarks import on_benchmark, studies_in
from rl.study.checks import check_strategy, check_study
from rl.study.comparison import with_models_checked
from rl.study.folders import check_folders
from rl.study.plan import Study, plan
from rl.study.recipes.recipe import Recipe
from rl.study.users_files import check_output


def _check_evaluation(recipe: Recipe) -> None:
    for each in [on_benchmark(recipe, label) for label in recipe.benchmarks] or [recipe]:
        check_evaluation(each, after_training=False)
        if each.eval.split == "test":
            whole_test_set(each)
        else:
            problems_of(each.task, each.eval.split)
    check_strategy(recipe.strategy)
    if recipe.eval.capabilities.holds_weights and recipe.model != NEW:
        check_model(with_weights(recipe.model))


def _on_one_rank(run: Recipe) -> Study:
    """This process is a single rank, and so cannot share a model as the job's ranks will."""
    vllm = run.vllm.model_copy(update={"tensor_parallel": 1})
    return Study(run.model_copy(update={"vllm": vllm}))


def check_job(recipe: Recipe, command: str) -> None:
    """Refuses the models, problems, functions and folder that `command` would refuse."""
    check_output(recipe.folder.root)
    if command == "eval":
        _check_evaluation(recipe)
        return
    study = plan(with_models_checked(recipe))
    studies = studies_in(study)
    runs = [run for each in studies for run in each.runs]
    check_study(study, [_on_one_rank(run) for run in runs])
    for run in runs:
        reported_problems(run)
    check_folders(studies, None if studies[0] is study else study.recipe)
