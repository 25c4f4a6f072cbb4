"""Which backend a recipe asks for, and whether it can be had."""

import os
from collections.abc import Container, Mapping, Sequence
from contextlib import AbstractContextManager, closing, nullcontext
from dataclasses import dataclass
from importlib.util import find_spec
from pathlib import Path
from typing import TYPE_CHECKING

from rl.core.ranks import WORLD
from rl.core.store.layout import RunFolder, grid_record
from rl.core.store.records import note
from rl.core.types import Sampler, UserError
from rl.sampling.backends.vllm import MAX_TEMPERATURE, open_vllm
from rl.sampling.settings.backends import Server, Vllm
from rl.study.recipes.recipe import Recipe

if TYPE_CHECKING:
    from rl.sampling.backends.local import LocalSampler


def _need_vllm(key: str, value: str, temperatures: Mapping[str, float]) -> None:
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


def check_power_sampling(recipe: Recipe, latent_models: Container[str] = ()) -> None:
    """`latent_models` are the paths of those that are yet to be trained."""
    if recipe.strategy.name != "power":
        return
    why = "strategy.name is power, which weighs samples by the probability of their tokens"
    if recipe.eval.backend != "local":
        raise UserError(
            f"{why}, and eval.backend is {recipe.eval.backend}, which cannot score text. "
            "Set eval.backend=local, or choose another strategy."
        )
    has_grid = os.path.isfile(grid_record(Path(recipe.model)))  # noqa: PTH113 (never raises)
    if recipe.kind == "latent" or recipe.model in latent_models or has_grid:
        raise UserError(f"{why}, and a latent model writes none. Use the strategy single or vote.")


def check_evaluation(recipe: Recipe, *, after_training: bool) -> None:
    check_power_sampling(recipe)
    if recipe.eval.backend == "vllm":
        keys = recipe.eval
        temperatures = {
            "eval.temperature": keys.temperature,
            "eval.fair_temperatures": max(keys.fair_temperatures, default=0) * keys.fair,
            "controls.temperatures": max(recipe.controls.temperatures, default=0),
        }
        _need_vllm("eval.backend", "vllm", temperatures)
    if recipe.eval.backend != "openai":
        return
    if after_training:
        raise UserError(
            "eval.backend is openai, but a server cannot hold the model that this run trains. "
            "Set eval.backend to local or vllm. For a server's own model, use `rlvr eval`."
        )
    if not recipe.openai.url:
        raise UserError(
            "eval.backend is openai, but openai.url is not set. "
            "Set it to the server's address, as in openai.url=http://HOST:PORT/v1."
        )


def _check_rollouts(recipe: Recipe) -> None:
    rollouts, vllm = recipe.train.rollouts, recipe.vllm
    if rollouts == "local":
        return
    if recipe.strategy.uses_tools:
        raise UserError(
            f"train.rollouts is {rollouts}, where all ranks sample in step, and with tools each "
            "takes its own number of turns. Set train.rollouts=local."
        )
    _need_vllm("train.rollouts", rollouts, {"train.temperature": recipe.train.temperature})
    if rollouts == "vllm-server" and not vllm.url:
        raise UserError(
            "train.rollouts is vllm-server, but vllm.url is not set. "
            "Set it to where `vllm serve` listens, as in vllm.url=http://HOST:PORT."
        )
    if rollouts == "vllm-colocate" and WORLD % vllm.tensor_parallel:
        raise UserError(
            f"vllm.tensor_parallel ({vllm.tensor_parallel}) must divide the number of ranks "
            f"({WORLD}). Lower it, or start more ranks with `rlvr launch`."
        )


def check_rollouts(runs: Sequence[Recipe]) -> None:
    for recipe in runs:
        _check_rollouts(recipe)


@dataclass(frozen=True)
class Backend:
    """What samples in an evaluation."""

    name: str
    tree: bool
    batch_tokens: int | None
    server: Server
    vllm: Vllm

    @classmethod
    def of(cls, recipe: Recipe) -> "Backend":
        tree, batch_tokens = recipe.train.engine == "tree", recipe.sampling.batch_tokens
        return cls(recipe.eval.backend, tree, batch_tokens, recipe.openai, recipe.vllm)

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
