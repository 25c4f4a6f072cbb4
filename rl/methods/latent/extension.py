"""What this folder adds to the core."""

from typing import Any

from rl.core.key_rules import COUNT_LIMITS, NEEDS, Need
from rl.core.schema import ADDED_KEYS
from rl.core.settings import NEW
from rl.methods.latent.grid import GRID_FILE
from rl.methods.latent.stage import LATENT
from rl.methods.latent.strategy_keys import StepKeys
from rl.methods.latent.sudoku import Sudoku
from rl.sampling.backends.model_types import MODEL_TYPES, ModelType
from rl.tasks.base import NAMED
from rl.training.kinds import KINDS
from rl.verdict.readers.hooks import SAMPLE_METRICS, SampleMetric


def _load(folder: str, device: Any) -> Any:
    from rl.methods.latent.loading import load_latent_model  # it imports torch

    return load_latent_model(folder, device)


def register() -> None:
    ADDED_KEYS.append(StepKeys)
    KINDS["latent"] = LATENT
    NAMED["sudoku"] = Sudoku
    MODEL_TYPES["latent"] = ModelType(GRID_FILE, _load)
    NEEDS.append(Need("latent", "model=new", lambda recipe: recipe.model == NEW))
    COUNT_LIMITS.update(dict.fromkeys(["cycles", "latent.steps", "strategy.steps"], 10**4))
    COUNT_LIMITS["shuffles"] = 10**5
    SAMPLE_METRICS["steps"] = SampleMetric("steps", "recursion steps", "{:.2f}")
