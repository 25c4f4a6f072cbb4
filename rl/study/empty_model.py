"""A run's model without its weights, built from its config alone."""

from typing import Any

import torch
from transformers import AutoConfig

from rl.core.faults import model_error
from rl.core.settings import NEW
from rl.sampling.backends.checkpoints import adapter_base
from rl.sampling.backends.weights import auto_class, quiet_transformers
from rl.study.recipes.recipe import Recipe
from rl.training.sft.new_model import new_config


@quiet_transformers()
def empty_model(recipe: Recipe) -> Any:
    """Returns the model that the run starts from, on the meta device."""
    try:
        if recipe.model == NEW:
            whole = new_config(recipe.new)
        else:
            whole = AutoConfig.from_pretrained(
                adapter_base(recipe.model) or recipe.model, trust_remote_code=False
            )
        with torch.device("meta"):
            return auto_class(whole).from_config(whole, trust_remote_code=False)
    except (OSError, ValueError) as error:
        needs = "the config.json of a causal language model"
        raise model_error("read the config of", recipe.model, error, needs) from None
