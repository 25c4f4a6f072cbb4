"""Python's own objects in a recipe: functions, paths, and problems in a list or a data set."""

import os
from collections.abc import Callable, Mapping
from typing import Any

from rl.core.schema import Config
from rl.study.recipes.overrides import TASK_KEYS
from rl.study.recipes.recipe import Recipe

Register = Callable[[str, Callable[..., Any]], str]  # gives a function the name that recipes use


def merging_sections(overrides: Mapping[str, Any]) -> dict[str, Any]:
    """`{"train": {"steps": 20}}` changes one key, and leaves the section's others alone."""
    flat: dict[str, Any] = {}
    for key, value in overrides.items():
        field = Recipe.model_fields.get(key)
        if field and isinstance(field.default, Config) and isinstance(value, Mapping):
            flat |= {f"{key}.{inner}": each for inner, each in value.items()}
        else:
            flat[key] = value
    return flat


def _task(value: Any, key: str, register: Register) -> Any:
    """Rows, or a function that gives them, become a task of the form `{name: function}`."""
    if isinstance(value, str | os.PathLike | Config | None):
        return value
    has_keys = isinstance(value, Mapping) and "train" not in value
    keys = dict(value) if has_keys else {"problems": value}
    if isinstance(splits := keys.get("problems"), Mapping) and "train" in splits:  # `DatasetDict`
        held_out = {split: splits[split] for split in ("validation", "test") if split in splits}
        keys = held_out | keys | {"problems": splits["train"]}
    if (rows := keys.pop("problems", None)) is not None:
        is_frame = hasattr(rows, "columns") and hasattr(rows, "iloc")
        rows = rows.to_dict("records") if is_frame else rows
        keys["name"] = rows if callable(rows) else register(key, lambda: rows)
    return keys


def _holds_a_task(key: str) -> bool:
    """A section's own key named `test` or `validation` is no task."""
    parent, _, last = key.rpartition(".")
    field = Recipe.model_fields.get(parent.rpartition(".")[2])
    if field and isinstance(field.default, Config) and last in type(field.default).model_fields:
        return False
    return last in TASK_KEYS


def as_recipe_keys(value: Any, register: Register, key: str = "") -> Any:
    """Only what YAML could hold, so that the recipe can be stored and compared."""
    last = key.rpartition(".")[2]
    if _holds_a_task(key):
        value = _task(value, last, register)
    if key.endswith("reward.custom") and isinstance(value, list | tuple):
        value = {as_recipe_keys(each, register): 1.0 for each in value}
    if isinstance(value, Mapping):
        return {
            as_recipe_keys(name, register): as_recipe_keys(
                each, register, "task" if last == "benchmarks" else f"{key}.{name}"
            )
            for name, each in value.items()
        }
    if isinstance(value, list | tuple | range):
        inner = "task" if last == "mix" else ""
        return [as_recipe_keys(each, register, inner) for each in value]
    if isinstance(value, os.PathLike):
        return os.fspath(value)
    return register(getattr(value, "__name__", ""), value) if callable(value) else value
