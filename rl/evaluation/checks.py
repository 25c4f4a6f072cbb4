"""Refuses an evaluation that its backend cannot do, before any work is spent."""

import os
from collections.abc import Container
from pathlib import Path

from rl.core.store.layout import grid_record
from rl.core.types import UserError
from rl.evaluation.evidence import asked_for
from rl.evaluation.settings import EvaluationSettings


def check_power_sampling(settings: EvaluationSettings, latent_models: Container[str] = ()) -> None:
    """`latent_models` are the paths of those that are yet to be trained."""
    if settings.strategy.name != "power":
        return
    why = "strategy.name is power, which weighs samples by the probability of their tokens"
    if not settings.eval.capabilities.can_score:
        raise UserError(
            f"{why}, and eval.backend is {settings.eval.backend}, which cannot score text. "
            "Set eval.backend=local, or choose another strategy."
        )
    has_grid = os.path.isfile(grid_record(Path(settings.model)))  # noqa: PTH113 (never raises)
    if settings.kind == "latent" or settings.model in latent_models or has_grid:
        raise UserError(f"{why}, and a latent model writes none. Use the strategy single or vote.")


def check_evaluation(settings: EvaluationSettings, *, after_training: bool) -> None:
    check_power_sampling(settings)
    keys = settings.eval
    temperatures = {"eval.temperature": keys.temperature}
    if keys.fair:
        temperatures["eval.fair_temperatures"] = max(keys.fair_temperatures, default=0)
    keys.capabilities.check("eval.backend", keys.backend, temperatures)
    for evidence in asked_for(settings).values():
        evidence.check(settings)
    if after_training and not keys.capabilities.holds_weights:
        raise UserError(
            f"eval.backend is {keys.backend}, but a server cannot hold the model that this run "
            "trains. Set eval.backend to local or vllm. For a server's own model, use `rlvr eval`."
        )
    if keys.capabilities.needs_url and not settings.openai.url:
        raise UserError(
            f"eval.backend is {keys.backend}, but openai.url is not set. "
            "Set it to the server's address, as in openai.url=http://HOST:PORT/v1."
        )
