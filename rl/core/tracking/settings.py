"""The keys of `wandb`. Each docstring is that key's entry in the reference."""

from typing import Literal

from rl.core.schema import Config, Text
from rl.core.settings import Settings


class Wandb(Config):
    mode: Literal["auto", "online", "offline", "disabled"] = "auto"
    """`auto` follows `WANDB_MODE`, and [uploads only if you ask](runs.md#modes)."""
    project: Text | None = None
    """The wandb project. Unset, it is `WANDB_PROJECT` or `rlvr-lab`."""
    entity: Text | None = None
    """The team or user. Unset, it is `WANDB_ENTITY` or your default."""
    name: Text | None = None
    """The run's name. Unset, it is `WANDB_NAME` or the run folder's."""


class TrackedSettings(Settings):
    wandb: Wandb = Wandb()
