"""The key of `strategy` that sets how long a latent model thinks."""

from dataclasses import dataclass
from typing import Any

from pydantic import PositiveInt

from rl.core.types import Decoding, Sampler, UserError
from rl.sampling.settings.strategy import Strategy, Swept


@dataclass(frozen=True)
class LatentDecoding(Decoding):
    steps: int | None = None  # of the recursion. None leaves the model to halt by itself


class RecursingSampler(Sampler):
    """A sampler that obeys `LatentDecoding.steps`."""


class StepKeys(Strategy):
    steps: Swept[PositiveInt | None] = None
    """A [latent model](reasoning.md#latent-reasoning) takes exactly this many steps.
    Unset, it halts by itself."""

    @property
    def is_plain(self) -> bool:
        return super().is_plain and not self.steps

    def adapt_decoding(self, decoding: Decoding, sampler: Sampler) -> Decoding:
        if self.steps and not isinstance(sampler, RecursingSampler):
            raise UserError("strategy.steps is for a latent model, and this is none. Unset it.")
        decoding = super().adapt_decoding(decoding, sampler)
        if isinstance(sampler, RecursingSampler):
            keys: dict[str, Any] = vars(decoding) | {"steps": self.steps}
            return LatentDecoding(**keys)
        return decoding
