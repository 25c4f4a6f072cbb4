"""Prints the public names, commands and recipe keys, which tests/release/surface.txt pins."""

import re
from collections.abc import Iterator
from dataclasses import fields, is_dataclass
from inspect import Parameter, isfunction, signature
from typing import Any

import typer.main

import rl
from rl import rewards
from rl.cli.main import app
from rl.cli.serving.api import make_app
from rl.sampling.settings.strategy import STRATEGIES
from rl.study.recipes.load import shipped_recipes
from rl.tasks.base import NAMED
from rl.training.grpo.algorithms import ALGORITHMS
from rl.training.kinds import KINDS
from scripts.recipe_reference import page

VARIADIC = (Parameter.VAR_POSITIONAL, Parameter.VAR_KEYWORD)


def names_within(thing: Any) -> list[str]:
    """A function's parameters or a dataclass's fields, where a caller can write their names."""
    if isfunction(thing):
        parameters = signature(thing).parameters.values()
        return [each.name for each in parameters if each.kind not in VARIADIC]
    return [each.name for each in fields(thing)] if is_dataclass(thing) else []


def python_names() -> Iterator[str]:
    for package in (rl, rewards):
        for name in package.__all__:
            yield f"python {package.__name__}.{name}"
            for part in names_within(getattr(package, name)):
                yield f"python {package.__name__}.{name} {part}"
    for name in dir(rl.Result):
        if not name.startswith("_"):
            yield f"python rl.Result.{name}"


def commands() -> Iterator[str]:
    group = typer.main.get_command(app)
    yield from (f"command {flag}" for each in group.params for flag in each.opts)
    for name, command in group.commands.items():
        yield f"command {name}"
        flags = (flag for each in command.params for flag in each.opts if flag.startswith("-"))
        yield from (f"command {name} {flag}" for flag in flags)


def recipe_keys() -> Iterator[str]:
    for section in page().split("\n## "):
        title = re.sub(r"[`#]", "", section.partition("\n")[0]).strip()
        yield from (f"key [{title}] {key}" for key in re.findall(r"^\| `(.+?)`", section, re.M))


def offered() -> list[str]:
    names = {
        "recipe": shipped_recipes(),
        "kind": KINDS,
        "task": NAMED,
        "algorithm": ALGORITHMS,
        "strategy": STRATEGIES,
        "route": [route.path for route in make_app(None, None).routes],
    }
    listed = (f"{kind} {name}" for kind, each in names.items() for name in each)
    return [*python_names(), *commands(), *listed, *recipe_keys()]


if __name__ == "__main__":
    print(*sorted(set(offered())), sep="\n")
