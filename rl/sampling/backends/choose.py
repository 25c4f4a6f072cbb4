"""Which backend a recipe asks for, and whether it can be had."""

from collections.abc import Mapping
from contextlib import AbstractContextManager, closing, nullcontext
from dataclasses import dataclass
from importlib.util import find_spec
from typing import TYPE_CHECKING

from rl.core.store.layout import RunFolder
from rl.core.store.records import note
from rl.core.types import Sampler, UserError
from rl.sampling.backends.vllm import MAX_TEMPERATURE, open_vllm
from rl.sampling.settings.backends import Server, Vllm

if TYPE_CHECKING:
    from rl.sampling.backends.local import LocalSampler


def need_vllm(key: str, value: str, temperatures: Mapping[str, float]) -> None:
    if not find_spec("vllm"):
        raise UserError(
            f"{key} is {value}, but vLLM is not installed. It needs Linux and a GPU: "
            f"pip install 'rlvr-lab[vllm]'. Or set {key}=local."
        )
    for name, temperature in temperatures.items():
        if temperature > MAX_TEMPERATURE:
            raise UserError(
                f"{name} has {temperature:g}, and vLLM takes no temperature above "
                f"{MAX_TEMPERATURE}. Lower it, or set {key}=local."
            )


@dataclass(frozen=True)
class Backend:
    """What samples in an evaluation."""

    name: str
    tree: bool
    batch_tokens: int | None
    server: Server
    vllm: Vllm

    def local(self, model: str, run: RunFolder | None = None) -> "LocalSampler":
        """On our own engine, which can score. `run` is where to note the revision and kernels."""
        from rl.sampling.backends.loading import load_model

        loaded = load_model(model, tree=self.tree, unmerged=True)
        if run:
            note(run, loaded.describe())
        return loaded.frozen_sampler(self.batch_tokens)

    def open(self, model: str, run: RunFolder | None = None) -> AbstractContextManager[Sampler]:
        """What it holds is let go on leaving."""
        if self.name == "openai":
            from rl.sampling.backends.openai import ServerSampler

            return closing(ServerSampler(model, self.server))
        if self.name == "vllm":
            return open_vllm(model, self.vllm)
        return nullcontext(self.local(model, run))
