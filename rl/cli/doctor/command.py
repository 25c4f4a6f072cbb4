"""`rlvr doctor`."""

from typing import Annotated

import typer

from rl.cli.compare import RecipeOption, recipe_in
from rl.core.console import printable, results_only_on_stdout


def doctor(
    words: Annotated[
        list[str] | None,
        typer.Argument(
            metavar="[RECIPE] [KEY=VALUE]...",
            help="The run to check for, or `compare` and its words.",
        ),
    ] = None,
    ranks: Annotated[
        int | None, typer.Option(min=1, help="Processes on each node. [default: its GPUs]")
    ] = None,
    nodes: Annotated[int, typer.Option(min=1, help="Nodes in all.")] = 1,
    recipe: RecipeOption = None,
) -> None:
    """Check devices, libraries, keys and disk, and estimate a run's memory."""
    from rl.cli.doctor import examine

    settings = recipe_in(words or (), recipe) if words or recipe else None
    with results_only_on_stdout():
        checks = examine(settings, ranks, nodes)
    for check in checks:
        lines = "\n".join(filter(None, [check.finding, check.fix])).replace("\n", "\n" + " " * 17)
        print(printable(f"{check.status:<5} {check.topic:<10} {lines}"))
    raise typer.Exit(int(any(check.status == "FAIL" for check in checks)))
