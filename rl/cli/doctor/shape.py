"""A model's sizes, from its config alone."""

import torch
import transformers
from transformers import AutoConfig

from rl.core.faults import model_error
from rl.core.settings import NEW
from rl.sampling.backends.checkpoints import adapter_base
from rl.sampling.backends.loading import auto_class
from rl.study.recipes.recipe import Recipe
from rl.training.memory import Shape, shape_of_model
from rl.training.sft.new_model import new_config


def shape_of(recipe: Recipe) -> Shape:
    transformers.logging.set_verbosity_error()
    try:
        if recipe.model == NEW:
            whole = new_config(recipe.new)
        else:
            whole = AutoConfig.from_pretrained(
                adapter_base(recipe.model) or recipe.model, trust_remote_code=False
            )
        with torch.device("meta"):
            model = auto_class(whole).from_config(whole, trust_remote_code=False)
    except (OSError, ValueError) as error:
        needs = "the config.json of a causal language model"
        raise model_error("read the config of", recipe.model, error, needs) from None
    return shape_of_model(model, recipe.train.lora)
