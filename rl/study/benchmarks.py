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
    out = recipe.folder.benchmark(folder_name(label)).root
    keys = as_changes(recipe.benchmarks[label]) | {"out": str(out), "benchmarks": {}}
    return changed(recipe, keys, f"The benchmark {label}")


def training_problems(recipe: Recipe, is_tested: bool = True) -> Sequence[Problem]:
    """Beside a comparison's benchmarks, a task that is not tested can only be the training set."""
    if not recipe.trained or recipe.task.has_training_split:
        return recipe.task.problems("train")
    return () if is_tested else recipe.task.everything


def known_training(study: Study) -> Sequence[Problem]:
    """Return what a finished model is said to have been trained on. A run's own has a record."""
    if study.trained_on:
        return study.trained_on()
    return training_problems(study.recipe) if study.recipe.trained else ()


def _models_of(study: Study) -> tuple[str, ...]:
    made = (run.trained or [str(run.product)] * run.trains for run in study.runs)
    return tuple(model for models in made for model in models)


def _mirror(
    study: Study, tested: Recipe, keys: Mapping[str, Any], route: Path, is_task_tested: bool
) -> Study:
    """`study`'s arms, seeds and stages, each with its finished model on the task of `tested`."""
    source = study.recipe
    own = changed(source, {**keys, "eval.against": None, "eval.every": None}, tested.out)
    models = {"model": source.start, "trained": _models_of(study)}
    place = {"task": tested.task, "out": str(tested.out / route), "benchmarks": {}}
    members = {
        name: _mirror(member, tested, keys, route / name, is_task_tested)
        for name, member in study.members.items()
        if _models_of(member)
    }
    return Study(
        own.model_copy(update=NO_TRAINING | models | place),
        members,
        study.members_are,
        depth=2 + len(route.parts),
        trained_on=partial(training_problems, source, is_task_tested),
    )


def plan_benchmarks(study: Study) -> list[Study]:
    recipe = study.recipe
    if recipe.benchmarks and not _models_of(study):
        raise UserError("benchmarks are for models, and this run trains none. Use `rlvr eval`.")
    tested = [on_benchmark(recipe, label) for label in recipe.benchmarks]
    is_task_tested = any(each.task.model_dump() == recipe.task.model_dump() for each in tested)
    own_keys = (
        {key: value for key, value in as_changes(keys).items() if key != "task"}
        for keys in recipe.benchmarks.values()
    )
    return [
        _mirror(study, each, keys, Path(), is_task_tested)
        for each, keys in zip(tested, own_keys, strict=True)
    ]


def studies_in(study: Study) -> list[Study]:
    """All that a command runs, in order. A comparison on benchmarks has no test of its own."""
    is_suite = study.recipe.trained and study.recipe.benchmarks
    return [*([] if is_suite else [study]), *plan_benchmarks(study)]
