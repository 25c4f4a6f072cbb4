"""The key of `strategy` that sets how long a latent model thinks."""

from dataclasses import replace

from pydantic import PositiveInt

from rl.core.types import Decoding, Sampler, UserError
from rl.sampling.settings.strategy import Strategy, Swept


class StepKeys(Strategy):
    steps: Swept[PositiveInt | None] = None
    """A [latent model](latent.md) takes exactly this many steps. Unset, it halts by itself."""

    @property
    def is_plain(self) -> bool:
        return super().is_plain and not self.steps

    def adapt_decoding(self, decoding: Decoding, sampler: Sampler) -> Decoding:
        if self.steps and not sampler.can_recurse:
            raise UserError("strategy.steps is for a latent model, and this is none. Unset it.")
        return replace(super().adapt_decoding(decoding, sampler), steps=self.steps)
