"""A model's sizes, from its config alone."""

from rl.study.empty_model import empty_model
from rl.study.recipes.recipe import Recipe
from rl.training.lora import check_lora_modules
from rl.training.memory import Shape, shape_of_model


def shape_of(recipe: Recipe) -> Shape:
    model = empty_model(recipe)
    shape = shape_of_model(model, recipe.train)
    check_lora_modules(model, recipe.train)
    return shape
