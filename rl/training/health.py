"""Whether the weights are fit to be kept.

A step's loss and gradient are measured before its update, so they cannot vouch for what it left.
"""

import math
from typing import Any

from rl.core.ranks import gather, on_first_rank
from rl.core.store.layout import RunFolder
from rl.core.types import UserError
from rl.sampling.backends.loading import Loaded
from rl.training.validation import sampling_mode

# Sound models stay below a few thousand. Far larger weights need not give NaN: a norm that
# overflows can turn every logit into 0.
LARGEST_WEIGHT = 1e6


def way_on(run: RunFolder, broken_step: int) -> str:
    if saved := [step for step in run.checkpoint_steps() if step < broken_step]:
        return (
            f"The last good checkpoint is {run.checkpoint(saved[-1])}. Start a new run from it, "
            "as `model`, with a lower train.lr."
        )
    return "Lower train.lr, and run again."


def _symptom(loaded: Loaded) -> str:
    trained = (each.detach() for each in loaded.model.parameters() if each.requires_grad)
    if not all(weight.abs().max() < LARGEST_WEIGHT for weight in trained if weight.numel()):
        return f"its weights are not finite, or above {LARGEST_WEIGHT:,.0f}"
    ((logprob,),) = loaded.sampler(None).score([loaded.trial_request])
    return "" if math.isfinite(logprob) else "its outputs are not finite"


@on_first_rank
def _give_up(run: RunFolder, step: int, symptom: str) -> None:
    raise UserError(
        f"Training stopped at step {step}, as the model has diverged: {symptom}. "
        f"It is not saved. {way_on(run, step)}"
    )


def check_health(loaded: Loaded, trainer: Any, run: RunFolder) -> None:
    """Every rank must call it."""
    with sampling_mode(trainer):
        symptom = _symptom(loaded)
    if symptom := max(gather(symptom)):
        _give_up(run, trainer.state.global_step, symptom)
