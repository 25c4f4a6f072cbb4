"""Brings what earlier releases stored up to today's format. No other code knows older formats.

Records are upgraded in memory, as they are read. A file changes only when its run goes on and
writes it whole, so neither a kill nor a report can damage the only copy.
"""

import hashlib
from collections.abc import Mapping, Sequence
from copy import deepcopy
from pathlib import Path
from typing import Any

from rl.core.store.files import Json
from rl.core.types import stable_hash

FORMAT = 2
FIRST_VERIFIER = 1
ENDS_BYTES = 2**22

# Recipe keys that earlier releases had, with what a recipe that still sets one is told.
REMOVED_KEYS: dict[str, str] = {
    "eval.extra_samples": "Remove it: eval.base_tries does its work.",
    "strategy.answer_tokens": "A forced answer has up to 64 tokens.",
    "strategy.block": "A block is an eighth of sampling.max_tokens, and at least 8 tokens.",
    "train.logged_rollouts": "Up to 16 samples of each step are kept in rollouts.jsonl.",
    "serve.queue": "Up to 256 completions wait in the queue.",
    "serve.max_bytes": "A request may have up to 1 MiB.",
}


def without_removed_keys(recipe: Mapping[str, Any]) -> tuple[Json, list[str]]:
    """Returns a copy of the recipe without the `REMOVED_KEYS`, and those that it had.

    They may be nested or dotted, and at the top or in an arm, a stage or a benchmark.
    """
    found = []

    def cleaned(value: Any, path: str) -> Any:
        if isinstance(value, list):
            return [cleaned(each, path) for each in value]
        if not isinstance(value, Mapping):
            return value
        kept = {}
        for key, inner in value.items():
            dotted = f"{path}.{key}"
            removed = [name for name in REMOVED_KEYS if dotted.endswith(f".{name}")]
            if not removed:
                kept[key] = cleaned(inner, dotted)
            elif inner is not None:
                found.extend(removed)
        return kept

    return cleaned(recipe, ""), list(dict.fromkeys(found))


def upgraded(record: Json, name: str) -> Json:
    """Returns the record in today's format. `name` is that of its file."""
    if record["format"] == FORMAT:
        return record
    record = deepcopy(record) | {"format": FORMAT}
    if name == "run.json":
        _upgrade_run(record)
    elif name == "eval.json":
        _upgrade_evaluation(record)
    return record


def _upgrade_run(record: Json) -> None:
    if not isinstance(record.get("recipe"), dict):
        return
    recipe = record["recipe"] = without_removed_keys(record["recipe"])[0]
    # At first, a response that was cut off was graded by its last number.
    recipe.setdefault("sampling", {}).setdefault("truncated", "graded")
    record.setdefault("groups_near_copies", False)  # its file was split row by row
    # These digests were made in another way, and can be converted only beside their files.
    record["format_1_digests"] = record.pop("input_digests", {}) | record.pop("code_digests", {})
    digest = record.pop("problem_digests", {}).get("train")
    if digest:
        record["inputs"] = {"problems": digest}


def _upgrade_evaluation(record: Json) -> None:
    record.setdefault("verifiers", [FIRST_VERIFIER])
    if isinstance(record.get("grading"), dict):
        record["grading"].setdefault("truncated", "graded")
    if isinstance(record.get("strategy"), dict):
        record["strategy"] = without_removed_keys({"strategy": record["strategy"]})[0]["strategy"]
    if isinstance(record.get("prompt"), dict) and (record.get("asked") or {}).get("truncate"):
        record["prompt"]["truncate"] = True


def _format_1_digest(files: Sequence[Path]) -> str:
    """Returns the digest of format 1, which read only the two ends of a safetensors file."""
    hashes = []
    for file in files:
        with file.open("rb") as handle:
            if file.suffix != ".safetensors":
                hashes.append(hashlib.file_digest(handle, "blake2b").hexdigest())
                continue
            head = handle.read(ENDS_BYTES)
            handle.seek(max(file.stat().st_size - ENDS_BYTES, 0))
            hashes.append(hashlib.blake2b(head + handle.read()).hexdigest())
    return f"{stable_hash(hashes):016x}"


def stored_inputs(
    record: Json, now: Mapping[str, str], files: Mapping[str, Sequence[Path]]
) -> dict[str, str]:
    """Returns the digests of a run's inputs when it began, in today's form.

    `now` has today's digests, and `files` the files that each of them is of.
    """
    inputs = dict(record.get("inputs", {}))
    for name, old in record.get("format_1_digests", {}).items():
        if name in now and files.get(name):
            # An unchanged file takes today's digest. The old one can never equal that.
            inputs.setdefault(name, now[name] if _format_1_digest(files[name]) == old else old)
    return inputs
