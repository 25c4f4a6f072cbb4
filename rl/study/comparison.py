"""The recipe of `rlvr compare`: all the evidence is on, and the models get one prompt."""

import os
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from rl.core.ranks import on_first_rank
from rl.core.store.digests import weight_files
from rl.core.store.layout import training_record
from rl.core.store.records import stored_record
from rl.core.store.trainer_folders import place_of, series_in, whole_checkpoints
from rl.core.types import UserError
from rl.evaluation.checks import check_evaluation
from rl.evaluation.evidence import EVIDENCE
from rl.sampling.backends.checkpoints import (
    check_model,
    is_incomplete,
    load_tokenizer,
    with_weights,
)
from rl.sampling.backends.model_types import is_language_model
from rl.study.benchmarks import studies_in
from rl.study.plan import changed, plan
from rl.study.recipes.benchmarks import folder_name
from rl.study.recipes.load import load_recipe
from rl.study.recipes.recipe import Recipe
from rl.verdict.readers.labels import short_names


def load_comparison(
    models: Sequence[str], source: str | Mapping[str, Any] | None, overrides: Mapping[str, Any]
) -> Recipe:
    """Returns the recipe that compares `models`, the first of which is the base."""
    if len(models) < 2 or overrides.keys() & {"model", "trained"}:
        raise UserError(
            "Name the base and then at least one trained model, before any keys, as in "
            "`rlvr compare BASE TRAINED task.path=problems.jsonl`."
        )
    if not source and not any(key.startswith(("task", "benchmarks")) for key in overrides):
        raise UserError(
            "Say which problems to compare on: task.path=FILE, task.name=gsm8k, "
            "benchmarks=math-suite, or --recipe with a recipe that has a task."
        )
    keys = {**overrides, "model": models[0], "trained": models[1:]}
    recipe = load_recipe(source, {"out": _default_out(models), **keys})
    if series := _series(recipe):
        out = _default_out([models[0], *series["trained"]])
        recipe = changed(load_recipe(source, {"out": out, **keys}), series, "The comparison")
    given = set(recipe.keys_set())
    defaults: dict[str, bool] = {}
    for evidence in EVIDENCE.values():
        defaults |= {key: True for key in evidence.on_in_compare if key not in given}
    recipe = changed(recipe, defaults, "The comparison")
    if "eval.backend" in given:
        return recipe
    return changed(recipe, {"eval.backend": _default_backend(recipe)}, "The comparison")


def _default_out(models: Sequence[str]) -> str:
    """It is named after the first two, so that the same command with more models adds to it."""
    return f"runs/{'-vs-'.join(map(folder_name, short_names(models[:2])))}"


@on_first_rank
def _series(recipe: Recipe) -> dict[str, Any]:
    """Returns the keys for a trainer's folder of checkpoints, if that is what `trained` names."""
    if recipe.checkpoints or not recipe.eval.capabilities.holds_weights:
        return {}
    found = series_in(recipe.trained)
    earlier = stored_record(recipe.folder.record).get("recipe", {})
    if not found:
        if earlier.get("checkpoints") and earlier["trained"] == list(recipe.trained):
            raise UserError(
                f"{recipe.trained[0]} holds no checkpoints any more. Restore them, or read the "
                f"results with `rlvr report {recipe.out}`."
            )
        return {}
    if len(recipe.trained) > 1 and len(recipe.report.labels) == 1 + len(recipe.trained):
        return {}  # a label for each makes them separate models
    folder, steps = found
    checkpoints = whole_checkpoints(folder, steps)
    before = set(earlier.get("trained", ()))
    if before in ({str(folder)}, set(checkpoints.values())) and not earlier.get("checkpoints"):
        return {}  # a comparison resumes in the form that it began in
    base = place_of(Path(recipe.model).expanduser())
    if base and base[0] == folder and base[1] >= min(checkpoints):
        raise UserError(
            f"The base, {recipe.model}, is not earlier than the other checkpoints. Name the model "
            "that training began from first, as in `rlvr compare BASE FOLDER`."
        )
    return {"trained": [str(folder)], "checkpoints": checkpoints}


def _default_backend(recipe: Recipe) -> str:
    """Returns the backend for a comparison that names none.

    A folder keeps its backend. A new one takes vLLM, if that is installed and can do the work.
    """
    earlier = stored_record(recipe.folder.record)
    if earlier:
        return earlier["recipe"]["eval"].get("backend", "local")
    fastest = changed(recipe, {"eval.backend": "auto"}, "The comparison")
    models = (recipe.model, *recipe.compared_models)
    if not all(map(is_language_model, models)):
        return "local"
    if fastest.eval.capabilities.can_score:  # it then does all that our own engine does
        return fastest.eval.backend
    try:
        for study in studies_in(plan(fastest)):
            for run in (*study.runs, *study.budget_runs):
                if run.strategy.is_custom:  # it may ask for scores, which only our engine gives
                    return "local"
                check_evaluation(run, after_training=False)
    except UserError:  # a fault that is not vLLM's is raised again when the study is planned
        return "local"
    return fastest.eval.backend


def _can_chat(model: str, base: str) -> bool:
    if not is_language_model(model):
        return False
    return bool(load_tokenizer(base if is_incomplete(model) else model).chat_template)


@on_first_rank
def _changes(recipe: Recipe) -> dict[str, Any]:
    """Checks the local models, and returns the keys that the comparison must change for them."""
    for model in recipe.trained if len(recipe.trained) > 1 else ():
        if series_in([model]) and not weight_files(model):
            raise UserError(
                f"{model} is a folder of checkpoints, which is compared alone. Give it a command "
                "of its own, or name one of its checkpoints."
            )
    base, *trained = map(with_weights, (recipe.model, *recipe.compared_models))
    # Hub models are checked later, as the doctor calls this too and must download nothing.
    for model in filter(os.path.isdir, (base, *trained)):
        check_model(model, base, put_on_base=recipe.adapters_on_base and model != base)
    can_chat = {_can_chat(model, base) for model in (base, *trained)}
    # A model of ours should get its chance under the prompt that it was trained with.
    prompts = [each.model_dump(mode="json") for each in recipe.eval.fair_prompts]
    for model in trained:
        prompt = stored_record(training_record(Path(model))).get("prompt")
        if prompt and prompt not in prompts and (prompt["style"] != "chat" or all(can_chat)):
            prompts.append(prompt)
    changes: dict[str, Any] = {"model": base}
    if not recipe.checkpoints:
        changes["trained"] = trained
    if recipe.eval.fair:
        changes["eval.fair_prompts"] = prompts
    if len(can_chat) > 1 and recipe.prompt.style == "auto":  # which would be chat for one alone
        changes["prompt.style"] = "few-shot"
    return changes


def with_models_checked(recipe: Recipe) -> Recipe:
    """Returns the recipe with each model's own folder, and a prompt that all of them can take."""
    if not recipe.trained or not recipe.eval.capabilities.holds_weights:
        return recipe
    recipe = changed(recipe, _series(recipe), "The comparison")
    return changed(recipe, _changes(recipe), "The comparison")
