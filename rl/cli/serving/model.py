"""The model that a recipe means, ready to answer under the prompt that it was trained with."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path

from rl.core.settings import NEW
from rl.core.store.layout import read_record, training_record
from rl.core.types import UserError
from rl.evaluation.checks import check_evaluation
from rl.sampling.harness import Harness, make_harness, with_strategy
from rl.sampling.prompts import PromptFormat
from rl.sampling.settings.strategy import Strategy
from rl.study.checks import check_strategy
from rl.study.recipes.recipe import Recipe

# No problem is read from it. It gives a base model with no other prompt its few-shot examples.
NO_TASK = {"task": "gsm8k"}


def trained_by(recipe: Recipe) -> Recipe:
    """With the model that its run has trained, if it has, and that run's reward model."""
    run, strategy = recipe.folder, recipe.strategy
    if strategy.reward_model in recipe.stages:
        folder = str(run.root / str(strategy.reward_model))
        strategy = strategy.model_copy(update={"reward_model": folder})
    model = str(run.final_model() or recipe.model)
    return recipe.model_copy(update={"model": model, "strategy": strategy})


def _as_trained(harness: Harness, recipe: Recipe) -> Harness:
    """Where the recipe has no say of its own."""
    if not (path := training_record(Path(recipe.model))).exists():
        return harness
    record, prompt_format, decoding = read_record(path), harness.prompt_format, harness.decoding
    if not recipe.prompt.model_fields_set:
        stop = record["prompt"]["stop"] if recipe.sampling.stop is None else recipe.sampling.stop
        prompt_format = PromptFormat(**record["prompt"] | {"stop": tuple(stop)})
    if "max_tokens" not in recipe.sampling.model_fields_set:
        decoding = replace(decoding, max_tokens=record.get("max_tokens", decoding.max_tokens))
    tag = record.get("tag", harness.tag) if recipe.response_format.has_default_tag else harness.tag
    decoding = replace(decoding, stop=prompt_format.stop)
    return replace(harness, prompt_format=prompt_format, tag=tag, decoding=decoding)


def _trained_strategy(recipe: Recipe) -> Strategy:
    """Without its tools, a model that was trained with them would make up their observations."""
    path, own = training_record(Path(recipe.model)), recipe.strategy.model_dump(exclude_unset=True)
    stored = read_record(path).get("strategy") if path.exists() else None
    if not stored or "name" in own:
        return recipe.strategy
    strategy = Strategy.extended()(**stored | own)
    # A model's folder may come from anyone, and so never names code to import.
    for function, key in strategy.user_code().items():
        if function not in recipe.strategy.user_code():
            raise UserError(f"{path} names {function}. To use it, set {key} yourself.")
    return strategy


@contextmanager
def open_model(recipe: Recipe) -> Iterator[Harness]:
    check_evaluation(recipe, after_training=False)
    if recipe.model == NEW:
        raise UserError(
            f"model is {NEW}, and {recipe.out} holds no trained one. "
            "Train it with `rlvr run`, or set model to a finished run."
        )
    if recipe.strategy.is_unfitted:
        raise UserError(
            f"strategy.name is {recipe.strategy.name}, with no plan. Fit one with `rlvr eval`, and "
            "give the fitted.yaml that it writes as the recipe."
        )
    check_strategy(recipe.strategy)
    with recipe.backend.open(recipe.model) as sampler:
        task = recipe.task.source(recipe.eval.split)
        harness = _as_trained(make_harness(recipe, task, recipe.eval_decoding, sampler), recipe)
        yield with_strategy(harness, _trained_strategy(recipe))
