"""Libraries, extras and keys. A key is only ever said to be there or not."""

import os
import tomllib
from collections.abc import Iterator
from importlib import metadata
from pathlib import Path
from typing import Any

from packaging.requirements import Requirement

from rl.cli.doctor.check import Check
from rl.core.extras import how_to_install
from rl.core.tracking.mode import asked_mode, choose_mode
from rl.core.tracking.settings import Wandb
from rl.study.recipes.recipe import Recipe

NAME = "rlvr-lab"
SHOWN = ("torch", "transformers", "trl")


def declared(extra: str = "") -> list[Requirement]:
    """A checkout's own list comes first, as the installed one may be older than its code."""
    project: dict[str, Any] = {}
    if (path := Path(__file__).resolve().parents[3] / "pyproject.toml").is_file():
        project = tomllib.loads(path.read_text(encoding="utf-8")).get("project", {})
    if project.get("name") == NAME:
        lines = project["optional-dependencies"][extra] if extra else project["dependencies"]
    else:
        lines = [each for each in metadata.requires(NAME) or [] if ("extra" in each) == bool(extra)]
    wanted = map(Requirement, lines)
    return [each for each in wanted if not each.marker or each.marker.evaluate({"extra": extra})]


def _unmet(topic: str, extra: str = "", why: str = "") -> Iterator[Check]:
    """Another version may work, but for TRL, whose private methods we override."""
    for each in declared(extra):
        fix = f"Run: pip install '{each.name}{each.specifier}'"
        try:
            found = metadata.version(each.name)
        except metadata.PackageNotFoundError:
            harmless = each.name == "wandb"
            fix = f"{how_to_install(extra)}." if extra else fix
            yield Check("warn" if harmless else "FAIL", topic, f"{each.name} is missing{why}.", fix)
            continue
        if not each.specifier.contains(found, prereleases=True):
            finding = f"{each.name} is {found}, outside {each.specifier}."
            yield Check("FAIL" if each.name == "trl" else "warn", topic, finding, fix)


def libraries() -> list[Check]:
    if unmet := list(_unmet("libraries")):
        return unmet
    shown = ", ".join(f"{name} {metadata.version(name)}" for name in SHOWN)
    return [Check("ok", "libraries", f"{shown} and the rest are in their ranges.")]


def _names_gym(keys: Any) -> bool:
    if isinstance(keys, dict):
        return keys.get("name") == "reasoning-gym" or _names_gym(list(keys.values()))
    return isinstance(keys, list) and any(map(_names_gym, keys))


def extras(recipe: Recipe, launched: bool) -> Iterator[Check]:
    train = recipe.train
    needed_by = {}  # each extra, and the key that needs it
    if launched and train.sharding != "ddp":
        needed_by["deepspeed"] = "train.sharding"
    if train.rollout_backend.uses_vllm:
        needed_by["vllm"] = "train.rollouts"
    if recipe.eval.capabilities.extra:
        needed_by[recipe.eval.capabilities.extra] = "eval.backend"
    if _names_gym(recipe.task.model_dump(mode="json")):
        needed_by["reasoning-gym"] = "the task"
    for extra, key in needed_by.items():
        unmet = list(_unmet("extras", extra, f", and {key} needs it"))
        yield from unmet or [Check("ok", "extras", f"{extra} is installed, for {key}.")]


def keys(recipe: Recipe | None) -> Iterator[Check]:
    from huggingface_hub import get_token

    if get_token():
        yield Check("ok", "keys", "A Hugging Face token is present.")
    else:
        yield Check("note", "keys", "No Hugging Face token. Gated models need `hf auth login`.")
    settings = recipe.wandb if recipe else Wandb()
    asked, mode = asked_mode(settings), choose_mode(settings)
    if (asked, mode) == ("online", "offline"):
        yield Check("warn", "keys", "No wandb key, so it logs offline.", "Run `wandb login`.")
    elif asked == "auto":
        yield Check("note", "keys", "wandb logs offline. To upload, set wandb.mode=online.")
    else:
        yield Check("ok", "keys", f"wandb is {mode}{', with a key' * (mode == 'online')}.")
    if recipe and recipe.eval.capabilities.needs_url and (name := recipe.openai.key_env):
        if os.environ.get(name):
            yield Check("ok", "keys", f"{name} is set.")
        else:
            fix = "Export it, or unset openai.key_env."
            yield Check("FAIL", "keys", f"{name} is not set.", fix)
