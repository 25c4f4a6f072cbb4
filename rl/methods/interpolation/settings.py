"""The keys of `interpolate`. Each docstring is that key's entry in the reference."""

from typing import Annotated

from pydantic import Field

from rl.core.schema import Config, Text
from rl.core.settings import Settings


class Interpolate(Config):
    trained: Text | None = None
    """The model, or the earlier stage, whose weights are mixed with those of `model`."""
    weight: Annotated[float, Field(gt=0, le=1)] = 0.5
    """The trained model's share of the mixed weights."""


class InterpolateSettings(Settings):
    interpolate: Interpolate = Interpolate()
