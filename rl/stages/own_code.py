"""Notices that a user's function was edited while a run folder held work that it had shaped."""

from collections.abc import Iterator
from typing import Any

from rl.config.recipe import Recipe
from rl.console import warn
from rl.plugins import files_of
from rl.runs.layout import RunFolder
from rl.stages.changes import file_digests


def _graders(task: Any) -> Iterator[str]:
    if isinstance(task, dict) and task.get("grader"):
        yield task["grader"]
    for part in task.values() if isinstance(task, dict) else task:
        if isinstance(part, dict | list):
            yield from _graders(part)


def code_digests(recipe: Recipe) -> dict[str, str]:
    """Of each function's whole file. A task's is left out, as its problems are compared."""
    strategy = recipe.strategy
    named = [*recipe.reward.custom, recipe.train.advantage, strategy.name, *strategy.tools]
    named += _graders(recipe.task.model_dump(mode="json"))
    return file_digests({spec: files_of(spec) for spec in named if spec and ":" in spec})


def warn_of_edits(run: RunFolder, old: dict[str, str], new: dict[str, str]) -> None:
    """No refusal, or a function that crashed in mid-run could never be fixed."""
    if edited := [spec for spec, digest in new.items() if old.get(spec, digest) != digest]:
        warn(
            f"The file of {' and '.join(edited)} has changed since {run.root} was started, and "
            "the work so far is kept. If the function now gives other values, set out to a new "
            "folder."
        )
