"""The stage kind `latent`."""

from pathlib import Path

from rl.core.types import UserError
from rl.evaluation.evaluator import Evaluator
from rl.evaluation.spec import check_training_problems
from rl.study.kinds import Kind
from rl.study.recipes.recipe import Recipe
from rl.training.settings import SUPERVISED_KEYS


def _validate(recipe: Recipe) -> None:
    if recipe.train.lora or recipe.train.sharding != "ddp":
        raise UserError(
            f"{recipe.out}: a latent model is small, and is trained whole on each rank. "
            "Unset train.lora and train.sharding."
        )


def _make(recipe: Recipe, evaluator: Evaluator) -> None:
    from rl.methods.latent.trainer import prepare
    from rl.training.loop import train_model

    train_model(recipe, prepare, evaluator.tracker, latent=True)


def _new_model(recipe: Recipe, folder: Path) -> None:
    from rl.methods.latent.trainer import save_new_model

    save_new_model(recipe, folder)


LATENT = Kind(
    "policy",
    _make,
    reads=(*SUPERVISED_KEYS, "latent"),
    validate=_validate,
    check=check_training_problems,
    new_model=_new_model,
    new_model_keys=("new", "latent"),
)
