"""The identity of a run's product, a model or a data set, and what becomes of one that is stale.

An evaluation that goes stale is done again, as `rl.evaluation.refresh` decides. A product is too
dear for that, so a change that would replace it is refused. The exception is an edit to the user's
code while training is unfinished, as when a reward has crashed: training then starts again.
"""

from collections.abc import Mapping
from pathlib import Path

from rl.core.console import warn
from rl.core.plugins import code_digests, code_files
from rl.core.steps import Identity
from rl.core.store.digests import base_digest, content_digest, weight_files
from rl.core.store.files import Json
from rl.core.store.layout import RunFolder
from rl.core.store.migration import stored_inputs
from rl.core.store.records import Changes, describe_differences
from rl.core.types import UserError, stable_hash
from rl.study.recipes.recipe import Recipe
from rl.tasks.cells import columns_digest
from rl.tasks.tables.folders import data_files


def has_begun_product(run: RunFolder) -> bool:
    return bool(run.checkpoint_steps()) or run.model.exists() or run.data.exists()


def has_work(run: RunFolder) -> bool:
    return has_begun_product(run) or any(run.evaluations.glob("*/samples.jsonl"))


def _files_by_key(recipe: Recipe) -> dict[str, list[Path]]:
    """Returns the weights and data that the product is made from, by the key that names them."""
    kind = recipe.stage_kind
    files: dict[str, list[Path]] = {}
    for key in ("model", *kind.models):
        files[key] = []
        for name in recipe.paths(key):
            files[key].extend(weight_files(name))
    for key in kind.inputs:
        files[key] = []
        for name in recipe.paths(key):
            files[key].extend(data_files(Path(name).expanduser()))
    return {key: own for key, own in files.items() if own and all(map(Path.is_file, own))}


def _problems_digest(recipe: Recipe) -> str:
    reads_solutions = "sft.data" in recipe.stage_kind.inputs or recipe.prompt.shots > 0
    facts = []
    for problem in recipe.task.problems("train"):
        solution = [problem.solution] if reads_solutions else []
        facts.append([problem.id, problem.text, problem.gold, *solution])
    return f"{stable_hash(facts):016x}"


def product_inputs(recipe: Recipe) -> dict[str, str]:
    """Returns a digest of each input of the product that is on this machine."""
    inputs = {key: content_digest(files) for key, files in _files_by_key(recipe).items()}
    beneath = base_digest(recipe.model)
    if beneath:
        inputs["the base of model"] = beneath
    inputs["problems"] = _problems_digest(recipe)
    problems = recipe.task.problems("train")
    if recipe.stage_settings.user_code() and any(problem.columns for problem in problems):
        inputs["columns"] = columns_digest(problems)
    return inputs | code_digests(recipe.stage_settings.user_code())


def product_identity(recipe: Recipe, inputs: Mapping[str, str]) -> Identity:
    """Returns the keys and inputs on which the run's model or data set depends.

    A path whose content is among `inputs` does not count, so a model or a file may move.
    """
    kind = recipe.stage_kind
    by_content = [key for key in ("model", *kind.models, *kind.inputs) if key in inputs]
    without_paths = recipe.with_paths(by_content, lambda key, _: f"<{key}>")
    return Identity(without_paths.stage_settings.identity(), inputs)


def earlier_inputs(recipe: Recipe, record: Json, now: Mapping[str, str]) -> dict[str, str]:
    """Returns the inputs that the stored run in `record` began with."""
    code = {spec: code_files(spec) for spec in recipe.stage_settings.user_code()}
    return stored_inputs(record, now, _files_by_key(recipe) | code)


def product_changes(recipe: Recipe, stored: Recipe, record: Json) -> tuple[Changes, list[str]]:
    """Returns the keys and the inputs in which the product differs from the stored run's."""
    now = product_inputs(recipe)
    earlier = earlier_inputs(recipe, record, now)
    known = now.keys() & earlier.keys()
    new = product_identity(recipe, {name: now[name] for name in now if name in known})
    old = product_identity(stored, {name: earlier[name] for name in known})
    return new.changed_keys(old), new.changed_inputs(old)


def refuse_stale_product(
    recipe: Recipe, keys: Changes, inputs: list[str], is_built_on: bool
) -> None:
    """Refuses changes that a begun product cannot take.

    `is_built_on` says that a later stage has used this one's model.
    """
    root, settings = recipe.folder.root, recipe.stage_settings
    refused = {}
    for key, (old, new) in keys.items():
        if is_built_on or not settings.can_continue(key, old, new):
            refused[key] = old, new
    if refused:
        raise UserError(
            f"{root} holds a run of another recipe:{describe_differences(refused)}\n"
            "Set out to a new folder, or put these keys back."
        )
    is_finished = recipe.product.exists()
    for name in inputs:
        if name in ("problems", "columns"):
            raise UserError(
                f"The train problems have changed since {root} was started. "
                "Restore them, or set out to a new folder."
            )
        if name not in settings.user_code():
            what = name if " " in name else f"what {name} names"
            raise UserError(
                f"{what[0].upper()}{what[1:]} has changed since {root} was started. "
                "Restore it, or delete that folder to do its work again."
            )
        if is_finished and name in recipe.task.graders() and not keys:
            warn(f"{name} has changed since {recipe.product} was made, which is kept as it is.")
        elif is_finished:
            raise UserError(
                f"The code of {name} has changed since {recipe.product} was made with it. "
                "Restore it, or set out to a new folder."
            )
