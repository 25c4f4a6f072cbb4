"""Models in memory are evaluated through copies in the run folder, like any others.

A copy lies in `.rlvr-weights/DIGEST/NAME`, so that another model never has the same path.
"""

import os
import sys
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import TYPE_CHECKING, Any

from rl.core.ranks import on_first_rank
from rl.core.store.files import discard
from rl.core.store.layout import FROM_MEMORY
from rl.core.types import UserError

if TYPE_CHECKING:
    from rl.study.recipes.recipe import Recipe


def is_model(value: object) -> bool:
    torch = sys.modules.get("torch")  # a program that has not imported it holds no model
    return torch is not None and isinstance(value, torch.nn.Module)


def stand_in(name: str) -> str:
    """Returns what a recipe calls a model in memory, until its copy is written."""
    return f"<python>/{name}"


@on_first_rank
def write_copy(model: Any, tokenizer: Any, home: Path, name: str) -> str:
    """Writes a copy of the model below `home`, and returns its path."""
    from rl.sampling.backends.in_memory import save_in_memory

    home.mkdir(parents=True, exist_ok=True)
    with TemporaryDirectory(dir=home) as scratch:
        draft = Path(scratch, name)
        path = home / save_in_memory(model, tokenizer, draft) / name
        discard(path)
        path.parent.mkdir(exist_ok=True)
        draft.rename(path)
    return str(path)


@on_first_rank
def remove_copies(home: Path, but_for: str = "") -> None:
    """Removes the copies below `home`, and so any that a killed run has left."""
    for folder in list(filter(Path.is_dir, home.glob("*"))):
        if folder.name != Path(but_for).parent.name:
            discard(folder)


@contextmanager
def with_copies(recipe: "Recipe", models: Mapping[str, Any], tokenizer: Any) -> Iterator["Recipe"]:
    """Yields the recipe with a copy in place of each stand-in. They last as long as the block."""
    if not models:
        if tokenizer is not None:
            raise UserError("tokenizer= is for a model in memory, and none is given. Remove it.")
        yield recipe
        return
    from rl.sampling.backends.checkpoints import load_tokenizer
    from rl.sampling.backends.in_memory import check_in_memory
    from rl.study.lock import locked
    from rl.study.users_files import check_output

    if not recipe.eval.capabilities.holds_weights:
        raise UserError(
            f"eval.backend is {recipe.eval.backend}, and a server cannot hold a model that is in "
            "memory. Set it to local or vllm."
        )
    if isinstance(tokenizer, str | os.PathLike):
        tokenizer = load_tokenizer(os.fspath(tokenizer))
    for name, model in models.items():
        check_in_memory(model)
        if name != "base" and models.get("base") in model.modules():
            raise UserError(
                "The base and the trained model are one object, as training and PEFT change a "
                "model in place. Give the base by its name or folder."
            )
    on_first_rank(check_output)(recipe.folder.root)
    home = recipe.folder.root / FROM_MEMORY
    with locked(home):  # so that no other call on this folder removes the copies
        try:
            paths = {}
            for name, model in models.items():
                paths[stand_in(name)] = write_copy(model, tokenizer, home, name)
            base, *trained = (paths.get(each, each) for each in (recipe.model, *recipe.trained))
            others = {"trained": tuple(trained)} if trained else {}
            yield recipe.model_copy(update={"model": base, **others})
        finally:
            remove_copies(home)
        on_first_rank(discard)(home)
