"""The names that models go by in tables and figures."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import PurePath

from rl.core.types import UserError
from rl.verdict.readers.types import RunResults, Side

SAY_NOTHING = ("model", "actor", "huggingface", "lora_adapter", "adapter", "final")


def short_names(models: Sequence[str]) -> list[str]:
    """The ends of names and paths, as long as it takes to tell them apart."""
    parts = [[p for p in PurePath(m).parts if p not in SAY_NOTHING] or [m] for m in models]
    for length in range(1, max(map(len, parts)) + 1):
        if len(set(names := [str(PurePath(*each[-length:])) for each in parts])) == len(models):
            return names
    return [m if m not in models[:at] else f"{m} ({at + 1})" for at, m in enumerate(models)]


def check_labels(labels: Sequence[str], models: int, key: str) -> None:
    if len(labels) != models or len(set(labels)) < models or not all(map(str.strip, labels)):
        fix = "Repeat it for each." if key[0] == "-" else "Put a name in quotes if it has a comma."
        raise UserError(
            f"{key} needs {models} different names, one for each model with the base first, and "
            f"has {', '.join(map(repr, labels))}. {fix}"
        )


def _planned(results: RunResults) -> list[str]:
    """Unfinished members keep their place in the order."""
    return list(results.run.get("members") or results.members)


def count_models(results: RunResults) -> int:
    if results.members and results.members_are == "seeds":
        return count_models(next(iter(results.members.values())))
    if results.base or results.members:
        return 1 + (len(_planned(results)) or bool(results.trained))
    return max(map(count_models, results.benchmarks.values()), default=1)


def labels_in_recipe(results: RunResults) -> list[str]:
    """Those of `report.labels`, or else the short names of the models that were compared."""
    recipe = results.run.get("recipe", {})
    given, trained = recipe.get("report", {}).get("labels"), recipe.get("trained")
    if given or not trained:
        return given or []
    names = short_names([recipe["model"], *trained])
    for run in (results, *results.benchmarks.values()):
        if run.choice:
            return [names[0], f"{names[1]} at step {run.choice['step']}"]
    return names


def with_labels(results: RunResults, labels: Sequence[str], owns_base: bool = True) -> RunResults:
    """A member with a base of its own, such as an earlier stage, leaves that unnamed."""
    if not labels:
        return results
    own: dict[Side, str] = {"base": labels[0]} if owns_base else {}
    members, shares = dict(results.members), owns_base and results.base is not None
    if results.members_are == "seeds" or not members:
        own |= {"trained": labels[1]} if len(labels) > 1 else {}
        members = {name: with_labels(each, labels, shares) for name, each in members.items()}
    elif len(named := dict(zip(_planned(results), labels[1:], strict=False))) == len(
        _planned(results)
    ):
        members = {
            named[name]: replace(with_labels(each, [labels[0], named[name]], shares), folder=name)
            for name, each in members.items()
        }
    benchmarks = {name: with_labels(each, labels) for name, each in results.benchmarks.items()}
    return replace(results, labels=own, members=members, benchmarks=benchmarks)
