"""The table of backends: what each can do, and how it is opened.

Other code asks a backend's `Capabilities`, and never compares its name.
"""

import math
from collections.abc import Callable, Mapping
from contextlib import AbstractContextManager, closing, nullcontext
from dataclasses import dataclass
from importlib.util import find_spec
from typing import TYPE_CHECKING

from rl.core.extras import how_to_install
from rl.core.store.layout import RunFolder
from rl.core.store.records import note
from rl.core.types import Sampler, UserError
from rl.sampling.backends.vllm import MAX_TEMPERATURE, open_vllm
from rl.sampling.settings.backends import Server, Vllm

if TYPE_CHECKING:
    from rl.sampling.backends.local import LocalSampler

OpenSampler = AbstractContextManager[Sampler]


@dataclass(frozen=True)
class Capabilities:
    """What is known of a backend before it is opened."""

    holds_weights: bool
    """It loads the model on this machine, so `model` is a folder or a name on the hub."""
    can_score: bool
    """It gives the probability of a text that it did not sample."""
    needs_url: bool = False
    """It sends its requests to `openai.url`."""
    max_temperature: float = math.inf
    extra: str | None = None
    """The optional package that it needs, which our extra of the same name installs."""

    def check(self, key: str, value: str, temperatures: Mapping[str, float]) -> None:
        """Refuse the choice `key=value` if its package is missing or a temperature is too high."""
        if self.extra and not find_spec(self.extra):
            raise UserError(
                f"{key} is {value}, but {self.extra} is not installed. It needs Linux and a GPU. "
                f"{how_to_install(self.extra)}, or set {key}=local."
            )
        for name, temperature in temperatures.items():
            if temperature > self.max_temperature:
                raise UserError(
                    f"{name} has {temperature:g}, and {value} takes no temperature above "
                    f"{self.max_temperature}. Lower it, or set {key}=local."
                )


@dataclass(frozen=True)
class Backend:
    """The backend that samples in an evaluation, with the settings that it is opened with."""

    name: str
    tree: bool
    batch_tokens: int | None
    server: Server
    vllm: Vllm

    @property
    def capabilities(self) -> Capabilities:
        return BACKENDS[self.name].capabilities

    def open(self, model: str, run: RunFolder | None = None) -> OpenSampler:
        """Open a sampler of the model. Its memory or connections are released on leaving."""
        return BACKENDS[self.name].open(self, model, run)

    def local(self, model: str, run: RunFolder | None = None) -> "LocalSampler":
        """Load the model on our own engine, whichever backend this is, so as to score text.

        The model's revision and the kernels in use are noted in `run`.
        """
        from rl.sampling.backends.loading import load_model

        loaded = load_model(model, tree=self.tree, unmerged=True)
        if run:
            note(run, loaded.describe())
        return loaded.frozen_sampler(self.batch_tokens)


def _open_local(backend: Backend, model: str, run: RunFolder | None) -> OpenSampler:
    return nullcontext(backend.local(model, run))


def _open_vllm(backend: Backend, model: str, run: RunFolder | None) -> OpenSampler:
    return open_vllm(model, backend.vllm)


def _open_server(backend: Backend, model: str, run: RunFolder | None) -> OpenSampler:
    from rl.sampling.backends.openai import ServerSampler

    return closing(ServerSampler(model, backend.server))


@dataclass(frozen=True)
class BackendKind:
    """One row of `BACKENDS`."""

    open: Callable[[Backend, str, RunFolder | None], OpenSampler]
    capabilities: Capabilities


VLLM = Capabilities(
    holds_weights=True, can_score=False, max_temperature=MAX_TEMPERATURE, extra="vllm"
)
BACKENDS = {
    "local": BackendKind(_open_local, Capabilities(holds_weights=True, can_score=True)),
    "vllm": BackendKind(_open_vllm, VLLM),
    "openai": BackendKind(
        _open_server, Capabilities(holds_weights=False, can_score=False, needs_url=True)
    ),
}
