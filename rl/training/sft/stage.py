"""The stage kind `sft`."""

from pathlib import Path

from rl.evaluation.evaluator import Evaluator
from rl.training.kinds import Kind
from rl.training.sft.settings import SftSettings


def _make(settings: SftSettings, evaluator: Evaluator) -> None:
    from rl.training.loop import train_model
    from rl.training.sft.trainer import prepare

    train_model(settings, prepare, evaluator.tracker)


def new_language_model(settings: SftSettings, folder: Path) -> None:
    from rl.training.sft.new_model import save_new_model

    save_new_model(settings.new, settings.seed, folder)


SFT = Kind(
    "policy",
    SftSettings,
    _make,
    inputs=("sft.data",),
    new_model=new_language_model,
    writes_for=lambda settings: [source.strategy.name for source in settings.sft.data],
)
