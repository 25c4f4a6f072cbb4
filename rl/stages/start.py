"""The random weights that `model: new` stands for."""

from pathlib import Path
from typing import get_args

import torch
import transformers

from rl.backends.new import save_new_model
from rl.config.recipe import Recipe
from rl.core import Split
from rl.latent.grid import Grid
from rl.latent.network import LatentModel, latent_config
from rl.prompts import choose_format


def save_start(recipe: Recipe, folder: Path) -> None:
    transformers.logging.disable_progress_bar()
    if recipe.kind != "latent":
        save_new_model(recipe.new, recipe.seed, folder)
        return
    # Held-out problems give only their lengths and characters, so that they too will fit.
    problems = [each for split in get_args(Split) for each in recipe.task.problems(split)]
    prompt_format = choose_format(recipe, has_chat_template=False)
    grid = Grid.fit(
        [str(prompt_format.render(each)) for each in problems], [p.gold for p in problems]
    )
    torch.manual_seed(recipe.seed)
    LatentModel(latent_config(recipe.new, recipe.latent, grid)).save_pretrained(folder)
    grid.save_pretrained(folder)
