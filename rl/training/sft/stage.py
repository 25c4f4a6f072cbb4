"""The stage kind `sft`."""

from collections.abc import Sequence
from pathlib import Path

from rl.core.ranks import on_first_rank
from rl.evaluation.evaluator import Evaluator
from rl.training.kinds import Kind
from rl.training.sft.data import check_grader
from rl.training.sft.settings import SftSettings


@on_first_rank
def _check(runs: Sequence[SftSettings]) -> None:
    for run in runs:
        check_grader(run)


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
    check=_check,
    new_model=new_language_model,
    writes_for=lambda settings: [source.strategy.name for source in settings.sft.data],
)
