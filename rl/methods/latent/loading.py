"""Loads a latent model, with its grid in the place of a tokenizer."""

import torch

from rl.core.types import ScoreRequest
from rl.methods.latent.grid import Grid
from rl.methods.latent.network import LatentModel
from rl.methods.latent.sampler import LatentSampler
from rl.sampling.backends.loading import Loaded


class LoadedLatent(Loaded):
    @property
    def trial_request(self) -> ScoreRequest:
        return ScoreRequest((0,) * self.model.config.cells, (0,))

    def sampler(self, batch_tokens: int | None) -> LatentSampler:
        return LatentSampler(self.model, self.tokenizer)


def load_latent_model(folder: str, device: torch.device) -> LoadedLatent:
    model = LatentModel.from_pretrained(folder).to(device)
    return LoadedLatent(model, Grid.from_pretrained(folder), on_tree=False)
