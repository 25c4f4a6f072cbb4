"""`rlvr solve` and `rlvr serve`."""

import sys
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from rl.core.console import say
from rl.core.faults import Stopped, exit_after
from rl.core.types import UserError

if TYPE_CHECKING:
    from rl.study.recipes.recipe import Recipe

Words = Annotated[
    list[str],
    typer.Argument(
        metavar="[RECIPE] [KEY=VALUE]...", help="A recipe that has been run, or at least a model."
    ),
]


def _recipe(words: Sequence[str]) -> "Recipe":
    from rl.cli.serving.model import NO_TASK, trained_by
    from rl.study.recipes.load import load_recipe, split_words

    name, overrides = split_words(words)
    recipe = load_recipe(name, overrides, defaults=NO_TASK)
    has_own_model = any(word.startswith("model=") for word in overrides)
    return trained_by(recipe) if name and not has_own_model else recipe


def solve(
    problem: Annotated[str, typer.Argument(metavar="PROBLEM", help="Its text, or - to read it.")],
    words: Words,
    context: Annotated[
        Path | None, typer.Option(metavar="FILE", help="A long text that the problem is about.")
    ] = None,
) -> None:
    """Answer one problem: the reasoning, then the answer and the tokens that they took."""
    recipe = _recipe(words)
    text = sys.stdin.buffer.read() if problem == "-" else problem.encode(errors="replace")
    if not (problem := text.decode("utf-8-sig", "replace").strip()):
        raise UserError('The problem is empty. Give it first, as in rlvr solve "48 + 75" r1.')
    from rl.cli.serving.solve import solve
    from rl.core.streams import with_context
    from rl.tasks.tables import read_text

    solve(recipe, with_context(read_text(context), problem) if context else problem)


def serve(
    words: Words,
    port: Annotated[int, typer.Option(min=0, max=65535, help="0 takes a free one.")] = 8000,
) -> None:
    """Offer a model through OpenAI's API, and print its address."""
    recipe = _recipe(words)
    from rl.cli.serving.server import serve

    try:
        serve(recipe, port)
    except Stopped as stop:  # there is nothing to resume
        say("Stopped.")
        exit_after(stop)
