"""The stage kind `latent`."""

from pathlib import Path

from rl.core.types import UserError
from rl.evaluation.evaluator import Evaluator
from rl.evaluation.spec import check_training_problems
from rl.methods.latent.settings import LatentSettings
from rl.training.kinds import Kind


def _validate(settings: LatentSettings) -> None:
    if settings.train.lora or settings.train.sharding != "ddp":
        raise UserError(
            f"{settings.out}: a latent model is small, and is trained whole on each rank. "
            "Unset train.lora and train.sharding."
        )


def _make(settings: LatentSettings, evaluator: Evaluator) -> None:
    from rl.methods.latent.trainer import prepare
    from rl.training.loop import train_model

    train_model(settings, prepare, evaluator.tracker)


def _new_model(settings: LatentSettings, folder: Path) -> None:
    from rl.methods.latent.trainer import save_new_model

    save_new_model(settings, folder)


LATENT = Kind(
    "policy",
    LatentSettings,
    _make,
    validate=_validate,
    check=check_training_problems,
    new_model=_new_model,
    new_model_keys=("new", "latent"),
    model_type="latent",
)
