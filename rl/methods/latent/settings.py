"""The keys of `latent`. Each docstring is that key's entry in the reference."""

from typing import Annotated, Literal

from pydantic import Field, PositiveInt

from rl.core.schema import Config
from rl.training.sft.settings import SupervisedSettings


class Latent(Config):
    network: Literal["trm", "hrm", "flat"] = "trm"
    """What `kind: latent` starts, at the size in `new`. See
    [latent reasoning](reasoning.md#latent-reasoning)."""
    mixing: Literal["mlp", "attention"] = "mlp"
    """How cells see each other. `mlp` suits a small, fixed grid."""
    updates: PositiveInt = 6
    """Updates of the latent state in one cycle. The cycle ends with one of the answer state."""
    cycles: PositiveInt = 3
    """Cycles in a recursion step. Each step ends in an answer, a loss and a choice whether to
    halt."""
    steps: PositiveInt = 16
    """The most recursion steps on one problem."""
    ema: Annotated[float, Field(ge=0, lt=1)] = 0.999
    """The decay of the averaged weights, which are the ones that answer. 0 is off."""


class LatentSettings(SupervisedSettings):
    latent: Latent = Latent()
