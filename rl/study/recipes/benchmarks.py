"""The key `benchmarks`: test sets by label, each with its task and any keys of its own."""

import re
from collections.abc import Mapping
from typing import Any

from rl.core.types import stable_hash
from rl.tasks.base import spelled_out

OWN_SECTIONS = ("eval", "sampling", "prompt")
# These have no problems to spare, so the prompt search takes MATH's training set.
_SEARCH_ON_MATH = {"validation": {"name": "math"}}
# The sets and numbers of samples of Yue et al. (arXiv 2504.13837).
SUITES: dict[str, dict[str, dict[str, Any]]] = {
    "math-suite": {
        "GSM8K": {"name": "gsm8k", "eval.problems": 1319},
        "MATH-500": {"name": "math-500", **_SEARCH_ON_MATH},
        "Minerva": {"name": "minerva", **_SEARCH_ON_MATH},
        "OlympiadBench": {"name": "olympiadbench", "eval.problems": 675, **_SEARCH_ON_MATH},
        "AIME24": {"name": "aime", "eval.samples": 1024, **_SEARCH_ON_MATH},
        "AMC23": {"name": "amc", "eval.samples": 1024, **_SEARCH_ON_MATH},
    }
}


def _flat(keys: Any) -> Any:
    if not isinstance(keys, dict):
        return spelled_out(keys) if isinstance(keys, str) else keys
    flat: dict[str, Any] = {}
    for key, value in keys.items():
        is_section = key in OWN_SECTIONS and isinstance(value, dict)
        flat |= {f"{key}.{k}": v for k, v in value.items()} if is_section else {str(key): value}
    return flat


def as_suite(given: Any) -> Any:
    """From a suite's name, a list of tasks or a mapping. Anything else is left for validation."""
    if isinstance(given, str):
        given = SUITES.get(given) or [given]
    if isinstance(given, list | tuple) and all(isinstance(each, str) for each in given):
        given = {each: each for each in given}
    if not isinstance(given, dict):
        return {} if given is None else given
    return {label: _flat(keys) for label, keys in given.items() if keys is not None}


def as_changes(keys: Mapping[str, Any]) -> dict[str, Any]:
    """One benchmark, as changes to the recipe."""
    own = {key: value for key, value in keys.items() if key.partition(".")[0] in OWN_SECTIONS}
    return own | {"task": {key: value for key, value in keys.items() if key not in own}}


def folder_name(label: str) -> str:
    """It depends on nothing but the label, so that adding others renames no folder."""
    plain = re.sub(r"[^A-Za-z0-9_+-]+", "-", label)[-40:].strip("-")
    return plain if plain == label else f"{plain}-{stable_hash(label) % 16**6:06x}".lstrip("-")
