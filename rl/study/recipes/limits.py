"""Limits on a recipe's counts, far above real use, so that a slip is refused before it costs.

They are no part of the keys' types, as a recipe that an older run stored must still be read.
"""

from collections.abc import Callable, Iterator
from typing import Any

from rl.core.key_rules import COUNT_LIMITS
from rl.core.schema import Config
from rl.core.types import UserError
from rl.study.recipes.recipe import Recipe

_KEYS_BY_LIMIT = {
    10**4: "layers heads lora rounds updates shots draws retries tensor_parallel",
    10**5: "samples validate_samples prompts width",
    10**6: "eval.samples max_k epochs",
    10**7: "train.steps size context max_tokens efforts",
}
# By a key's last two parts, or else by its last.
LIMITS = {key: limit for limit, keys in _KEYS_BY_LIMIT.items() for key in keys.split()}
ANY_COUNT = 10**9  # the rest are caps and intervals, where a large number means "no limit"
NO_COUNTS = ("seed", "seeds", "max_target")
SAMPLES_IN_STEP = 10**6
SAMPLES_IN_EVALUATION = 10**9
NEW_PARAMETERS = 10**10
RUNS_IN_STUDY = 10**4


def limit_of(key: str) -> int:
    parts = key.split(".")
    limits = LIMITS | COUNT_LIMITS
    return limits.get(".".join(parts[-2:])) or limits.get(parts[-1], ANY_COUNT)


def _counts(value: Any, key: str) -> Iterator[tuple[str, float]]:
    """Free-form keys are passed over: an arm's are checked once they make a recipe."""
    if isinstance(value, Config):
        for name, field in type(value).model_fields.items():
            is_free_form = any(word in str(field.annotation) for word in ("Any]", "JsonValue"))
            if name in value.model_fields_set and name not in NO_COUNTS and not is_free_form:
                yield from _counts(getattr(value, name), f"{key}.{name}".lstrip("."))
    elif isinstance(value, tuple | dict):
        for each in value.values() if isinstance(value, dict) else value:
            yield from _counts(each, key)
    elif isinstance(value, int) or (key == "sft.epochs" and value):
        yield key, value


def _length(value: Any) -> int:
    return max(len(value), 1) if isinstance(value, list | tuple) else 1


def _runs(recipe: Recipe) -> int:
    seeds = sum(_length(arm.get("seeds", recipe.seeds)) for arm in recipe.arms.values())
    points = sum(max(map(_length, keys.values()), default=1) for keys in recipe.budgets.values())
    return (seeds or _length(recipe.seeds)) * (max(len(recipe.stages), 1) + points)


def _products(recipe: Recipe) -> Iterator[tuple[str, str, int, int]]:
    """Counts that are each within their limit may be too much together."""
    train, new = recipe.train, recipe.new
    if recipe.kind == "grpo":
        keys = "train.prompts and train.samples"
        yield keys, "samples in a step", train.prompts * train.samples, SAMPLES_IN_STEP
    # A layer has four matrices of attention, and three that are three times as large.
    yield "new.width and new.layers", "parameters", 13 * new.layers * new.width**2, NEW_PARAMETERS
    yield "arms, seeds, stages and budgets", "runs", _runs(recipe), RUNS_IN_STUDY


def check_counts(recipe: Recipe, origin_of: Callable[[str], str]) -> None:
    for key, count in _counts(recipe, ""):
        if count > (limit := limit_of(key)):
            raise UserError(f"{origin_of(key)}: {key} is above its limit of {limit:,}. Lower it.")
    for keys, unit, count, limit in _products(recipe):
        if count > limit:
            raise UserError(
                f"{origin_of(keys.split()[0].rstrip(','))}: {keys} make {count:,} {unit}, "
                f"and the limit is {limit:,}. Lower one of them."
            )


def check_evaluation_size(recipe: Recipe, available: int) -> None:
    """`eval.problems` is only a cap, so this waits until the problems are counted."""
    problems, samples = min(available, recipe.eval.problems), recipe.eval.samples
    if problems * samples > SAMPLES_IN_EVALUATION:
        raise UserError(
            f"eval.samples is {samples:,} for each of {problems:,} problems, and an evaluation's "
            f"limit is {SAMPLES_IN_EVALUATION:,} in all. Lower eval.samples or eval.problems."
        )
