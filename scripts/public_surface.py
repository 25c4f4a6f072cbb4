"""Prints what is offered and not yet pinned. tests/release/surface*.txt hold the pins."""

import re
from collections.abc import Iterator
from dataclasses import fields, is_dataclass
from inspect import isfunction, signature
from pathlib import Path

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

PINS = Path(__file__).parents[1] / "tests" / "release"


def python_names() -> Iterator[str]:
    for package in (rl, rewards):
        for name in package.__all__:
            thing = getattr(package, name)
            parts = list(signature(thing).parameters) if isfunction(thing) else []
            parts += [each.name for each in fields(thing)] if is_dataclass(thing) else []
            yield f"python {package.__name__}.{name}"
            if thing is rl.Result:
                yield from (f"python rl.Result.{each}" for each in dir(thing) if each[0] != "_")
            for place, part in enumerate(parts):
                yield f"python {package.__name__}.{name} {place} {part}"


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


def pinned(pattern: str) -> set[str]:
    return {line for file in PINS.glob(pattern) for line in file.read_text().splitlines()}


def surface() -> list[str]:
    """All that is offered, less what later releases pin: it has to be the first release's."""
    later = pinned("surface-*.txt")
    return [line for line in offered() if line not in later]


if __name__ == "__main__":
    known = pinned("surface*.txt")
    print(*(line for line in offered() if line not in known), sep="\n")
