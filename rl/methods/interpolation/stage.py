"""The stage kind `interpolate`: a mix of a base's weights and a trained model's (WiSE-FT)."""

import shutil
from pathlib import Path

from rl.core.ranks import on_first_rank
from rl.core.store.files import atomic
from rl.core.store.layout import training_record
from rl.core.types import UserError
from rl.evaluation.evaluator import Evaluator
from rl.methods.interpolation.settings import InterpolateSettings
from rl.training.kinds import Kind


def _validate(settings: InterpolateSettings) -> None:
    if settings.interpolate.trained in (None, settings.model):
        raise UserError(
            f"{settings.out}: the kind interpolate mixes two models. Name the base in model and "
            "the other in interpolate.trained, as in {model: base, interpolate.trained: rl}."
        )


@on_first_rank
def _mix(settings: InterpolateSettings) -> None:
    from rl.sampling.backends.loading import load_model, quiet_transformers

    other = str(settings.interpolate.trained)
    base, trained = (load_model(name, tree=False, fp32=True) for name in (settings.start, other))
    ours, theirs = (dict(each.model.named_parameters()) for each in (base, trained))
    if {k: w.shape for k, w in ours.items()} != {k: w.shape for k, w in theirs.items()}:
        raise UserError(
            f"{other} and {settings.start} have different weights by name or shape. "
            "Set model to the one that it was trained from."
        )
    for name, weight in theirs.items():
        weight.data.lerp_(ours[name].data, 1 - settings.interpolate.weight)
    with atomic(settings.folder.model) as draft, quiet_transformers():
        trained.model.save_pretrained(draft)
        trained.tokenizer.save_pretrained(draft)
        if (record := training_record(Path(other))).exists():  # it has seen the same problems
            shutil.copyfile(record, training_record(draft))


def _make(settings: InterpolateSettings, _: Evaluator) -> None:
    _mix(settings)


INTERPOLATE = Kind(
    "policy", InterpolateSettings, _make, models=("interpolate.trained",), validate=_validate
)
