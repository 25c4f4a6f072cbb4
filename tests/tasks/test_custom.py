import sys

import pytest

from rl.core.plugins import load_plugin
from rl.core.types import UserError
from rl.study.recipes.load import load_recipe

MODULE = """
from rl import Problem

def problems():
    yield Problem("a", "Spell 2.", "two", {"difficulty": "easy"})
    yield {"question": "Double 2.", "answer": 4}

def grader(response, problem):
    return {"exact": True, "half": 0.5, "none": None}[response]
"""


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    (tmp_path / "package").mkdir()
    for name in ("mine.py", "json.py", "package/mine.py"):
        (tmp_path / name).write_text(MODULE)
    (tmp_path / "broken.py").write_text("\nimport absent_library\n")
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "path", list(sys.path))
    yield
    for name in ("mine", "package", "package.mine"):
        sys.modules.pop(name, None)


@pytest.mark.parametrize("module", ["mine", "package/mine.py", "package.mine", "json.py"])
def test_a_function_gives_the_problems(module):
    task = load_recipe(None, ["model=m", f"task={module}:problems"]).task
    first, second = task.load()
    assert (first.id, first.tags, second.gold) == ("a", {"difficulty": "easy"}, "4")
    assert task.grade("It is 4.", second).correct


def test_a_function_grades():
    task = load_recipe(None, ["model=m", "task=mine:problems", "task.grader=mine:grader"]).task
    problem = task.everything[0]
    assert task.grade("exact", problem).correct
    half = task.grade("half", problem)
    assert (half.correct, half.score) == (False, 0.5)
    with pytest.raises(UserError, match="returned None"):
        task.grade("none", problem)
    with pytest.raises(UserError, match=r"KeyError.*mine\.py, line 9"):
        task.grade("other", problem)


def test_a_cut_off_response_is_wrong_whatever_the_grader_would_say():
    task = load_recipe(None, ["model=m", "task=mine:problems", "task.grader=mine:grader"]).task
    verdict = task.grade_truncated("exact", task.everything[0])
    assert (verdict.correct, verdict.reason) == (False, "truncated")


@pytest.mark.parametrize(
    ("spec", "expected"),
    [
        ("mine", "Write module:function"),
        ("mine:problem", "It has problems, grader"),
        ("json:problems", "hides your json.py"),
        ("absent:problems", "There is no module absent"),
        ("absent.py:problems", "There is no file"),
        ("broken:problems", r"absent_library.*broken\.py, line 2"),
    ],
)
def test_a_mistake_is_explained(spec, expected):
    with pytest.raises(UserError, match=expected):
        load_plugin(spec)
