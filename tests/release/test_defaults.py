"""A recipe means what it meant: each key that it leaves out has the default that the manual showed.

Keys may be added to recipes. No default changes unless `CHANGED` lists it, and no key is lost
unless `REMOVED_KEYS` does.
"""

import json
from pathlib import Path

import pytest

from rl.core.store.migration import REMOVED_KEYS
from rl.study.recipes.load import load_recipe

CASES = json.loads((Path(__file__).parent / "defaults-1.json").read_text())
# Defaults that were changed or removed on purpose. CHANGELOG.md has the upgrade step for each.
CHANGED = {"sampling.max_tokens": 1024, "eval.fair": True} | dict.fromkeys(REMOVED_KEYS, "absent")


def as_now(pinned):
    return {key: CHANGED.get(key, value) for key, value in pinned.items()}


def flat(value, path=""):
    if isinstance(value, list) and value and isinstance(value[0], dict):
        value = dict(enumerate(value))
    if not (isinstance(value, dict) and value):
        return {path: value}
    parts = (flat(each, f"{path}.{key}".lstrip(".")) for key, each in value.items())
    return {key: each for part in parts for key, each in part.items()}


@pytest.mark.parametrize("given", CASES)
def test_defaults_are_as_they_were(given, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("recipe.yaml").write_text("model: owner/name\ntask: {name: arithmetic}\n")
    Path("problems.jsonl").write_text('{"problem": "1 + 1", "answer": "2"}\n')
    Path("own.py").write_text("def problems():\n    return []\n")
    recipe = load_recipe("recipe.yaml", [] if given == "nothing" else [given])
    now = flat(recipe.model_dump(mode="json"))
    assert {key: now.get(key, "absent") for key in CASES[given]} == as_now(CASES[given])
