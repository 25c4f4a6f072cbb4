"""TRM (Jolicoeur-Martineau), HRM (Wang et al.), and the same network with no recursion.

x is the embedded problem, y the answer state (HRM's slow one) and z the latent (fast) one.
"""

from copy import deepcopy
from typing import Any, NamedTuple

import torch
import torch.nn.functional as F
from torch import Tensor, nn
from transformers import PreTrainedConfig, PreTrainedModel

from rl.evaluation.settings import NewModel
from rl.methods.latent.grid import Grid
from rl.methods.latent.settings import Latent


class LatentConfig(PreTrainedConfig):
    """It holds the keys of `new` and `latent`, and the grid's sizes."""

    model_type = "rlvr-latent"


class Step(NamedTuple):
    state: Tensor  # [rows, 2, cells, width]: y and z, detached
    logits: Tensor  # [rows, answer cells, characters]
    halting: Tensor  # [rows, 2]: the logits of halting and of going on. Only HRM learns the second

    @property
    def halts(self) -> Tensor:
        return self.halting[:, 0] > self.halting[:, 1]


def _linear(inputs: int, outputs: int) -> nn.Linear:
    layer = nn.Linear(inputs, outputs, bias=False)
    nn.init.normal_(layer.weight, std=inputs**-0.5)
    return layer


class Gated(nn.Module):
    def __init__(self, size: int):
        super().__init__()
        self.gate, self.up = _linear(size, 2 * size), _linear(size, 2 * size)
        self.down = _linear(2 * size, size)

    def forward(self, h: Tensor) -> Tensor:
        return self.down(F.silu(self.gate(h)) * self.up(h))


class Attention(nn.Module):
    def __init__(self, width: int, heads: int):
        super().__init__()
        self.heads, self.qkv, self.out = heads, _linear(width, 3 * width), _linear(width, width)

    def forward(self, h: Tensor) -> Tensor:
        q, k, v = self.qkv(h).unflatten(2, (3, self.heads, -1)).permute(2, 0, 3, 1, 4)
        return self.out(F.scaled_dot_product_attention(q, k, v).transpose(1, 2).flatten(2))


class Block(nn.Module):
    """The norms come after the sums, so a state keeps its size however often it goes round."""

    def __init__(self, config: Any):
        super().__init__()
        self.attends = config.mixing == "attention"
        self.mix = Attention(config.width, config.heads) if self.attends else Gated(config.cells)
        self.think = Gated(config.width)

    def forward(self, h: Tensor) -> Tensor:
        mixed = self.mix(h) if self.attends else self.mix(h.mT.contiguous()).mT
        h = F.layer_norm(h + mixed, h.shape[-1:])
        return F.layer_norm(h + self.think(h), h.shape[-1:])


class Recursion(nn.Module):
    def __init__(self, config: Any):
        super().__init__()
        self.config, width = config, config.width
        self.embedding = nn.Embedding(config.characters, width)
        self.places = nn.Parameter(torch.randn(1, config.cells, width) / 2)
        modules = range(2 if config.network == "hrm" else 1)
        self.nets = nn.ModuleList(
            nn.Sequential(*(Block(config) for _ in range(config.layers))) for _ in modules
        )
        self.head, self.halt = _linear(width, config.characters), nn.Linear(width, 2)
        nn.init.zeros_(self.halt.weight)
        nn.init.constant_(self.halt.bias, -3.0)  # an untrained network is never right

    def _recurse(self, x: Tensor, y: Tensor, z: Tensor) -> tuple[Tensor, Tensor]:
        """TRM's gradient takes in the last cycle, and HRM's each module's last update."""
        config, fast, slow = self.config, self.nets[0], self.nets[-1]
        cycle = ["z"] * config.updates + ["y"]
        updates, with_gradient = cycle * config.cycles, 2 if config.network == "hrm" else len(cycle)

        def run(part: list[str], y: Tensor, z: Tensor) -> tuple[Tensor, Tensor]:
            for state in part:
                y, z = (y, fast(z + y + x)) if state == "z" else (slow(y + z), z)
            return y, z

        with torch.no_grad():
            y, z = run(updates[:-with_gradient], y, z)
        torch.clear_autocast_cache()  # its copies of the weights were made with no gradient
        return run(updates[-with_gradient:], y, z)

    def forward(self, cells: Tensor, state: Tensor) -> Step:
        x, (y, z) = self.embedding(cells) + self.places, state.unbind(1)
        y, z = (self.nets[0](x), z) if self.config.network == "flat" else self._recurse(x, y, z)
        halting = self.halt(y.mean(1)).float()
        if self.config.network != "hrm":
            halting = F.pad(halting[:, :1], (0, 1))
        logits = self.head(y[:, y.size(1) - self.config.answer_cells :]).float()
        return Step(torch.stack([y, z], 1).detach().float(), logits, halting)


class LatentModel(PreTrainedModel):
    """The averaged weights are a part of it, and so are saved and resumed with the rest."""

    config_class = LatentConfig

    def __init__(self, config: LatentConfig):
        super().__init__(config)
        self.learner = Recursion(config)
        self.average = deepcopy(self.learner)
        self.register_buffer("first_state", torch.randn(2, 1, config.width))
        self.post_init()

    def _init_weights(self, module: nn.Module) -> None:
        """Each module has set its own."""

    def get_input_embeddings(self) -> nn.Module:
        return self.learner.embedding

    def get_output_embeddings(self) -> nn.Module:
        return self.learner.head

    def start(self, rows: int) -> Tensor:
        return self.first_state.expand(rows, -1, self.config.cells, -1).clone()

    def forward(self, cells: Tensor, state: Tensor) -> Step:
        return self.learner(cells, state)

    @torch.no_grad()
    def update_average(self, step: int) -> None:
        """It starts with a short memory, or the random weights would linger in it."""
        decay = min(self.config.ema, step / (step + 9))
        for mean, own in zip(self.average.parameters(), self.learner.parameters(), strict=True):
            mean.lerp_(own, 1 - decay)


def latent_config(size: NewModel, latent: Latent, grid: Grid) -> LatentConfig:
    keys = size.model_dump(include={"layers", "width", "heads"}) | latent.model_dump()
    keys["steps"] = 1 if latent.network == "flat" else latent.steps
    cells = {"cells": sum(grid.widths), "answer_cells": sum(grid.answer_widths)}
    return LatentConfig(**keys, **cells, characters=len(grid.alphabet))
