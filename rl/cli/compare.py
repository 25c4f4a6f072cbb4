"""The words of `rlvr compare`, which `rlvr doctor` and `rlvr launch` take too."""

import os
from collections.abc import Sequence
from itertools import takewhile
from typing import TYPE_CHECKING, Annotated

import typer

from rl.core.types import UserError

if TYPE_CHECKING:
    from rl.study.recipes.recipe import Recipe

RecipeOption = Annotated[
    str | None,
    typer.Option("--recipe", help="For compare: take the task and the settings from this recipe."),
]


def split_models(words: Sequence[str]) -> tuple[list[str], Sequence[str]]:
    """`BASE TRAINED [MORE ...] [KEY=VALUE ...]`. A folder may have `=` in its name."""
    from rl.study.recipes.load import TABLES

    def is_model(word: str) -> bool:
        is_name = not ("=" in word or word.startswith("-") or word.lower().endswith(TABLES))
        return is_name or os.path.isdir(word)  # noqa: PTH112 (never raises)

    models = list(takewhile(is_model, words))
    return models or [""], words[len(models) :]


def recipe_in(words: Sequence[str], recipe: str | None) -> "Recipe":
    """Of `compare BASE TRAINED ...`, or else of `[RECIPE] [KEY=VALUE ...]`."""
    from rl.study.comparison import load_comparison
    from rl.study.recipes.load import load_recipe, parse_overrides, split_words

    if words and words[0] == "compare":
        models, overrides = split_models(words[1:])
        return load_comparison(models, recipe, parse_overrides(overrides))
    if recipe:
        raise UserError(f"--recipe is for compare. Here, write {recipe} before any keys.")
    is_eval = bool(words) and words[0] == "eval"
    return load_recipe(*split_words(words[is_eval:]), trains=not is_eval)
