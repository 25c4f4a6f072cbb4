"""Each benchmark is a study of its own, which compares the models of another on its problems."""

from collections.abc import Mapping, Sequence
from functools import partial
from pathlib import Path
from typing import Any

from rl.core.types import Problem, UserError
from rl.study.plan import NO_TRAINING, Study, changed
from rl.study.recipes.benchmarks import as_changes, folder_name
from rl.study.recipes.recipe import Recipe


def on_benchmark(recipe: Recipe, label: str) -> Recipe:
    """Returns the recipe with the task, the keys and the folder of one of its benchmarks."""
    out = recipe.folder.benchmark(folder_name(label)).root
    keys = as_changes(recipe.benchmarks[label]) | {"out": str(out), "benchmarks": {}}
    return changed(recipe, keys, f"The benchmark {label}")


def training_problems(recipe: Recipe, is_tested: bool = True) -> Sequence[Problem]:
    """Returns the problems that the recipe's models are taken to have been trained on.

    Beside a comparison's benchmarks, a task that is not tested can only be the training set.
    """
    if not recipe.trained or recipe.task.has_training_split:
        return recipe.task.problems("train")
    return () if is_tested else recipe.task.everything


def known_training(study: Study) -> Sequence[Problem]:
    """Returns what a finished model is said to have been trained on.

    A model that the run trains itself has a record of that, and so needs none here.
    """
    if study.trained_on:
        return study.trained_on()
    return training_problems(study.recipe) if study.recipe.trained else ()


def _models_of(study: Study) -> tuple[str, ...]:
    """Returns the models that a study compares with its base, whether given or trained."""
    models: list[str] = []
    for run in study.runs:
        if run.trained:
            models.extend(run.trained)
        elif run.trains:
            models.append(str(run.product))
    return tuple(models)


def _mirror(
    study: Study, tested: Recipe, keys: Mapping[str, Any], route: Path, is_task_tested: bool
) -> Study:
    """Returns a study of the same members, which tests their models on the task of `tested`.

    `route` is the path of `study` below the top of its own study.
    """
    source = study.recipe
    own = changed(source, {**keys, "eval.against": None, "eval.every": None}, tested.out)
    models = {"model": source.start, "trained": _models_of(study)}
    place = {"task": tested.task, "out": str(tested.out / route), "benchmarks": {}}
    members = {}
    for name, member in study.members.items():
        if _models_of(member):
            members[name] = _mirror(member, tested, keys, route / name, is_task_tested)
    return Study(
        own.model_copy(update=NO_TRAINING | models | place),
        members,
        study.members_are,
        depth=2 + len(route.parts),  # the two are benchmarks/ and the benchmark's own folder
        trained_on=partial(training_problems, source, is_task_tested),
    )


def plan_benchmarks(study: Study) -> list[Study]:
    """Returns one study for each of the recipe's benchmarks."""
    recipe = study.recipe
    if recipe.benchmarks and not _models_of(study):
        raise UserError("benchmarks are for models, and this run trains none. Use `rlvr eval`.")
    tested = [on_benchmark(recipe, label) for label in recipe.benchmarks]
    is_task_tested = any(each.task.model_dump() == recipe.task.model_dump() for each in tested)
    studies = []
    for benchmark, keys in zip(tested, recipe.benchmarks.values(), strict=True):
        own_keys = {key: value for key, value in as_changes(keys).items() if key != "task"}
        studies.append(_mirror(study, benchmark, own_keys, Path(), is_task_tested))
    return studies


def studies_in(study: Study) -> list[Study]:
    """Returns the studies that a command runs, in order."""
    if study.recipe.trained and study.recipe.benchmarks:
        return plan_benchmarks(study)  # a comparison on benchmarks has no test set of its own
    return [study, *plan_benchmarks(study)]
