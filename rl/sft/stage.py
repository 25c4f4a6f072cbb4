"""The stage kind `sft`."""

from pathlib import Path

from rl.config.kinds import Kind
from rl.config.recipe import Recipe
from rl.config.train import SUPERVISED_KEYS
from rl.evaluation.evaluator import Evaluator


def _make(recipe: Recipe, evaluator: Evaluator) -> None:
    from rl.sft.trainer import prepare
    from rl.training.loop import train_model

    train_model(recipe, prepare, evaluator.tracker)


def new_language_model(recipe: Recipe, folder: Path) -> None:
    from rl.sft.new_model import save_new_model

    save_new_model(recipe.new, recipe.seed, folder)


SFT = Kind(
    "policy",
    _make,
    reads=(*SUPERVISED_KEYS, "sft"),
    inputs=("sft.data",),
    new_model=new_language_model,
)
