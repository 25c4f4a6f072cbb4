"""The stage kind `sft`."""

from pathlib import Path

from rl.evaluation.evaluator import Evaluator
from rl.study.kinds import Kind
from rl.study.recipes.recipe import Recipe
from rl.training.settings import SUPERVISED_KEYS


def _make(recipe: Recipe, evaluator: Evaluator) -> None:
    from rl.training.loop import train_model
    from rl.training.sft.trainer import prepare

    train_model(recipe, prepare, evaluator.tracker)


def new_language_model(recipe: Recipe, folder: Path) -> None:
    from rl.training.sft.new_model import save_new_model

    save_new_model(recipe.new, recipe.seed, folder)


SFT = Kind(
    "policy",
    _make,
    reads=(*SUPERVISED_KEYS, "sft"),
    inputs=("sft.data",),
    new_model=new_language_model,
)
