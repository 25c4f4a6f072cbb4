"""The rules on imports that `lint-imports` cannot check."""

import ast
import re
import subprocess
import sys
import tomllib
from graphlib import TopologicalSorter
from pathlib import Path

import grimp
import pytest

ROOT = Path(__file__).parents[1]
REGISTRY = "rl.study.registry"
EXTENSIONS = ("methods", "evidence")


def source_of(module):
    path = ROOT.joinpath(*module.split("."))
    return (path / "__init__.py" if path.is_dir() else path.with_suffix(".py")).read_text("utf-8")


@pytest.fixture(scope="module")
def imports():
    """For each module, those that it imports or names in a string, as in "rl.a.b:Class"."""
    graph = grimp.build_graph("rl", cache_dir=None)
    found = {}
    for module in graph.modules:
        found[module] = set(graph.find_modules_directly_imported_by(module))
        for node in ast.walk(ast.parse(source_of(module))):
            if isinstance(node, ast.Constant) and re.fullmatch(r"rl\.[\w.:]+", str(node.value)):
                named = node.value.partition(":")[0]
                while named not in graph.modules:  # an attribute, or the start of an f-string
                    named = named.rpartition(".")[0]
                found[module].add(named)
        found[module].discard(module)
    return found


def test_there_is_no_cycle(imports):
    assert "rl.rewards.grading" in TopologicalSorter(imports).static_order()


def test_strings_point_one_way_too_and_only_the_registry_names_an_extension(imports):
    project = tomllib.loads((ROOT / "pyproject.toml").read_text("utf-8"))
    layers = project["tool"]["importlinter"]["contracts"][0]["layers"]  # from the top down
    wrong = []
    for module in imports.keys() - {"rl", "rl.__main__", REGISTRY}:
        own = module.split(".")[1]
        allowed = set(layers[layers.index(own) :])
        if own not in EXTENSIONS:
            allowed.difference_update(EXTENSIONS)
        for imported in imports[module]:
            if imported == "rl" or imported.split(".")[1] not in allowed:
                wrong.append(f"{module} -> {imported}")
    assert wrong == []


def test_loading_a_recipe_needs_no_torch():
    script = (
        "import sys; from rl.study.recipes.load import load_recipe, shipped_recipes\n"
        "for name in shipped_recipes(): load_recipe(name)\n"
        "assert not {'torch', 'transformers', 'trl'} & sys.modules.keys()"
    )
    subprocess.run([sys.executable, "-c", script], check=True)
