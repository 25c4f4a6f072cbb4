"""Dotted keys laid over a recipe's own: from the command line, or from an arm or stage."""

from collections.abc import Iterable, Mapping
from copy import deepcopy
from typing import Any

from rl.study.recipes.benchmarks import OWN_SECTIONS, as_suite
from rl.study.recipes.secrets import refuse_secrets
from rl.tasks.base import BENCHMARKS, SOURCE_KEYS, BaseTask, spelled_out

TASK_KEYS = ("task", "validation", "test")


def dotted(keys: Mapping[str, Any]) -> dict[str, Any]:
    """`{train: {lr: 1}}` as `{train.lr: 1}`, so that it leaves the section's other keys alone."""
    flat: dict[str, Any] = {}
    for key, value in keys.items():
        if isinstance(value, dict) and value and "." not in str(key):
            flat |= {f"{key}.{inner}": each for inner, each in value.items()}
        else:
            flat[str(key)] = value
    return flat


def _override(keys: dict[str, Any], name: str, value: Any) -> None:
    *parents, last = name.split(".")
    # A benchmark is a task too, with some keys of the recipe beside its own.
    kinds = ["task", *parents[2:]] if parents[1:] and parents[0] == "benchmarks" else parents
    for parent in parents:
        if parent in TASK_KEYS and isinstance(keys.get(parent), str):
            keys[parent] = spelled_out(keys[parent])
        if not isinstance(keys.get(parent), dict):
            keys[parent] = {}
        keys = keys[parent]
    in_task = bool(kinds) and all(kind in TASK_KEYS for kind in kinds)
    is_mirror = last == "hub" and keys.get("name") in BENCHMARKS
    # A task's new source replaces the old one, and the options that only it understood.
    if in_task and last in SOURCE_KEYS and keys.get(last) != value and not is_mirror:
        kept = keys.keys() if last != "name" and last in keys else BaseTask.model_fields.keys()
        for key in keys.keys() - kept:
            if key.partition(".")[0] not in OWN_SECTIONS:
                del keys[key]
    keys[last] = value


def _precedence(key: str) -> tuple[int, bool, bool]:
    """Whatever replaces other keys goes before them."""
    return key.count("."), not key.endswith(".name"), not key.endswith(SOURCE_KEYS)


def overridden(keys: Mapping[str, Any], changes: Mapping[str, Any]) -> dict[str, Any]:
    result = deepcopy(dict(keys))
    for name in sorted(changes, key=_precedence):
        _override(result, name, deepcopy(changes[name]))
    return result


def _replaces(typed: str, key: str) -> bool:
    section, _, last = typed.rpartition(".")
    new_source = section == "task" and last in SOURCE_KEYS
    own = key.startswith("task.") and key.split(".")[1] not in BaseTask.model_fields
    return f"{key}.".startswith(f"{typed}.") or (new_source and own)


def _members(given: Any, group: str, typed: Mapping[str, Any], general: Iterable[str]) -> Any:
    if not isinstance(given, dict) or not all(isinstance(m, dict | None) for m in given.values()):
        return given  # for validation to explain
    members: dict[str, Any] = {
        str(name): {
            key: value
            for key, value in dotted(member or {}).items()
            if not any(_replaces(each, key) for each in general)
        }
        for name, member in given.items()
    }
    for name in (key for key in typed if key.startswith(f"{group}.")):
        _, member, *key = name.split(".", 2)
        if key:
            own = members.get(member) or {}
            kept = {old: value for old, value in own.items() if not _replaces(key[0], old)}
            members[member] = kept | {key[0]: typed[name]}
        elif typed[name] is None and member in members:
            del members[member]
        else:
            members[member] = typed[name] if typed[name] is not None else "null"
    return members


def _suite(given: Any, general: Mapping[str, Any]) -> Any:
    """Without the keys that typed ones replace, unless the benchmarks were typed out too."""
    suite = as_suite(given)
    if isinstance(general.get("benchmarks"), dict) or not isinstance(suite, dict):
        return suite
    return {
        label: {k: v for k, v in own.items() if k not in general} if isinstance(own, dict) else own
        for label, own in suite.items()
    }


def with_command_line(keys: Mapping[str, Any], typed: Mapping[str, Any]) -> dict[str, Any]:
    """A typed key holds in every arm and stage. `arms.NAME.KEY` is one arm's, `arms.NAME=null`
    drops it, and likewise for stages, budgets and benchmarks."""
    refuse_secrets(keys)
    refuse_secrets(typed)
    of_members = ("arms.", "stages.", "budgets.")
    general = {key: value for key, value in typed.items() if not key.startswith(of_members)}
    if given := general.get("benchmarks", keys.get("benchmarks")):
        general["benchmarks"] = _suite(given, general)
    result = overridden(keys, general)
    # A stage's own model is its link to another stage, so a typed one is only the first's.
    linked = general.keys() - {"model"}
    holds_in = {"arms": general.keys(), "stages": linked, "budgets": linked}
    return result | {
        group: _members(result.get(group) or {}, group, typed, holds_in[group])
        for group in holds_in
    }
