"""Only the name `rl` is installed, so a user's own `rewards` module is theirs."""

import os
import subprocess
import sys
import tomllib
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[1]
REWARDS = """
def problems():
    return [{"problem": f"{n} + 1", "answer": n + 1} for n in range(30)]
"""
SCRIPT = """
import rl
from rl.core.plugins import load_plugin

assert rl.rewards.grade(r"\\boxed{(x + 1)^2}", "x^2 + 2x + 1").correct  # in a worker process
for spec in ("rewards:problems", "rewards.py:problems"):
    assert len(load_plugin(spec)()) == 30
"""


@pytest.fixture
def python(tmp_path):
    """Writes a user's files, and runs Python among them with what an editable install exposes."""
    project = tomllib.loads((ROOT / "pyproject.toml").read_text(encoding="utf-8"))
    (exposed,) = project["tool"]["hatch"]["build"]["targets"]["wheel"]["dev-mode-dirs"]
    assert [entry.name for entry in (ROOT / exposed).iterdir()] == ["rl"]

    def run(files, *words):
        for name, text in files.items():
            (tmp_path / name).parent.mkdir(exist_ok=True)
            (tmp_path / name).write_text(text)
        environment = os.environ | {"PYTHONPATH": str(ROOT / exposed)}
        command = [sys.executable, *words]
        return subprocess.run(
            command, cwd=tmp_path, env=environment, capture_output=True, text=True
        )

    return run


def test_rewards_beside_a_script(python):
    done = python({"rewards.py": REWARDS, "script.py": SCRIPT}, "script.py")
    assert done.returncode == 0, done.stderr


@pytest.mark.parametrize(
    ("files", "plugin"),
    [
        ({"rewards.py": REWARDS, "typer.py": "1 / 0"}, "rewards"),
        ({"a/rewards.py": REWARDS, "a/mine.py": "from rewards import problems"}, "a/mine.py"),
        ({"rewards/__init__.py": "", "rewards/mine.py": REWARDS}, "rewards.mine"),
    ],
)
def test_rewards_as_a_plugin_or_its_sibling(python, files, plugin):
    """The refusal lists the user's function, which shows that their module was imported."""
    files = {name: text + "\ndef theirs(): ...\n" for name, text in files.items()}
    done = python(files, "-m", "rl", "eval", "model=m", f"task={plugin}:absent")
    assert "theirs" in done.stderr and "Traceback" not in done.stderr
