"""`run.json` and `eval.json`: what they say of the machine, and how two are compared."""

import os
import platform
from collections.abc import Mapping
from contextlib import suppress
from importlib.metadata import PackageNotFoundError, version
from pathlib import Path
from typing import Any

from rl.core.ranks import on_first_rank
from rl.core.store.files import Json, write_json
from rl.core.store.layout import EvalFolder, RunFolder, read_record

Changes = dict[str, tuple[Any, Any]]  # dotted keys, with their old and new values
LIBRARIES = ("rlvr-lab", "torch", "transformers", "trl", "accelerate", "datasets", "numpy")


def versions() -> dict[str, str]:
    found = {"python": platform.python_version()}
    for library in LIBRARIES:
        with suppress(PackageNotFoundError):
            found[library] = version(library)
    return found


def processor() -> dict[str, Any]:
    name = platform.processor() or platform.machine()
    with suppress(OSError, StopIteration):
        lines = Path("/proc/cpuinfo").read_text().splitlines()
        name = next(line for line in lines if line.startswith("model name")).split(": ", 1)[1]
    return {"platform": platform.platform(), "cpu": name, "cores": os.cpu_count()}


def stored_record(path: Path) -> Json:
    return read_record(path) if path.exists() else {}


def truncation_rule(root: Path) -> str | None:
    """Returns `sampling.truncated` of the run or evaluation in this folder, if there is one."""
    run = stored_record(RunFolder(root).record)
    evaluation = stored_record(EvalFolder(root).record)
    keys = run.get("recipe", {}).get("sampling") or evaluation.get("grading")
    return keys["truncated"] if keys else None


def verifiers(record: Json) -> list[int]:
    """Lists the versions of our verifier that graded an evaluation's samples, if any did."""
    return record.get("verifiers", [])


@on_first_rank
def note(run: RunFolder, facts: Json) -> None:
    """Adds to `run.json` what is known only once the work is under way."""
    record = read_record(run.record)
    for key, value in facts.items():
        record[key] = record.get(key, {}) | value if isinstance(value, dict) else value
    write_json(run.record, record)


def flattened(record: Mapping[str, Any], prefix: str = "") -> Json:
    """Returns the values of a nested record by dotted key."""
    flat: Json = {}
    for key, value in record.items():
        if isinstance(value, Mapping):
            flat |= flattened(value, f"{prefix}{key}.")
        else:
            flat[f"{prefix}{key}"] = value
    return flat


def differences(old: Mapping[str, Any], new: Mapping[str, Any]) -> Changes:
    """Returns the dotted keys whose values differ. A missing key counts as None."""
    before, after = flattened(old), flattened(new)
    changes: Changes = {}
    for key in before | after:
        if before.get(key) != after.get(key):
            changes[key] = before.get(key), after.get(key)
    return changes


def describe_differences(changes: Changes) -> str:
    return "".join(f"\n  {key}: was {old!r}, is now {new!r}" for key, (old, new) in changes.items())
