"""The recipe of `rlvr compare`: all the evidence is on, and the models get one prompt."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from rl.backends.checkpoints import check_loadable, is_incomplete, load_tokenizer, with_weights
from rl.config.benchmarks import folder_name
from rl.config.load import load_recipe
from rl.config.recipe import Recipe
from rl.core import UserError
from rl.pipeline.plan import changed
from rl.ranks import on_first_rank
from rl.results.labels import short_names
from rl.runs.layout import grid_record, training_record
from rl.runs.records import stored_record

DEFAULTS = dict.fromkeys(("eval.exact", "eval.divergence", "controls.sharpened"), True)


def load_comparison(
    models: Sequence[str], source: str | Mapping[str, Any] | None, overrides: Mapping[str, Any]
) -> Recipe:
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
    # Named after the first two, so that the same command with more models adds to it.
    out = f"runs/{'-vs-'.join(map(folder_name, short_names(models[:2])))}"
    recipe = load_recipe(
        source, {"out": out, **overrides, "model": models[0], "trained": models[1:]}
    )
    given = set(recipe.keys_set())
    return changed(
        recipe, {k: on for k, on in DEFAULTS.items() if k not in given}, "The comparison"
    )


def _can_chat(model: str, base: str) -> bool:
    if grid_record(Path(model)).exists():
        return False
    return bool(load_tokenizer(base if is_incomplete(model) else model).chat_template)


@on_first_rank
def _changes(recipe: Recipe) -> dict[str, Any]:
    base, *trained = map(with_weights, (recipe.model, *recipe.trained))
    for model in (base, *trained):
        check_loadable(model, base)
    can_chat = {_can_chat(model, base) for model in (base, *trained)}
    # A model of ours should get its chance under the prompt that it was trained with.
    learned = (stored_record(training_record(Path(model))).get("prompt") for model in trained)
    prompts = [each.model_dump(mode="json") for each in recipe.eval.fair_prompts]
    for prompt in filter(None, learned):
        if prompt not in prompts and (prompt["style"] != "chat" or all(can_chat)):
            prompts.append(prompt)
    changes: dict[str, Any] = {"model": base, "trained": trained}
    if recipe.eval.fair:
        changes["eval.fair_prompts"] = prompts
    if len(can_chat) > 1 and recipe.prompt.style == "auto":  # which would be chat for one alone
        changes["prompt.style"] = "few-shot"
    return changes


def with_models_checked(recipe: Recipe) -> Recipe:
    """With each model's own folder, and a prompt that all of them can take."""
    if not recipe.trained or recipe.eval.backend == "openai":
        return recipe
    return changed(recipe, _changes(recipe), "The comparison")
