"""A user's function that exits, hangs, or returns more than training can hold."""

import signal
import subprocess
import sys

import pytest

from rl.core import watchdog
from rl.core.types import UserError
from rl.methods.tools.functions import load_tool
from rl.study.recipes.load import load_recipe
from tests.running import run_recipe

CODE = """
import os, re, sys, time

def quits(one=None, other=None):
    sys.exit()

def quits_later(one=None, other=None):
    raise SystemExit(3)
    yield

def tool(text: str):
    sys.exit(text)

def vast(one, other):
    return 1e30

def sums():
    return [{"problem": f"{n} + 1", "answer": n + 1} for n in range(30)]

def waits(one=None, other=None):
    for _ in range(6000):
        time.sleep(0.01)
        if os.path.exists("noticed"):
            break
    sys.exit()

def sleeps(response, problem):
    time.sleep(600)

def is_signalled_first(response, problem):
    os.kill(os.getpid(), 15)
    time.sleep(600)

def backtracks(response, problem):
    re.fullmatch("(a+)+b", "a" * 99)

def catches_all(response, problem):
    while True:
        try:
            time.sleep(600)
        except BaseException:
            pass
"""
PLACES = [
    "reward.custom=own.py:%s",
    "train.advantage=own.py:%s",
    "strategy.name=own.py:%s",
    "task.name=own.py:%s",
    "task={name: own.py:sums, grader: own.py:%s}",
]
IMPATIENT = "from rl.core import faults, watchdog; watchdog.PATIENCE_SECONDS = 0.3; "
IMPATIENT += "faults.SECONDS_TO_UNWIND = 0.5; "
COMMAND = IMPATIENT + "from rl.cli.main import main; main()"
# The command's handling of signals around a step, with no model to load.
STEP = f"""{IMPATIENT}
import sys
from rl.core.plugins import call_plugin, load_plugin
faults.stop_on_signals()
try:
    with faults.signals_deferred():
        call_plugin(sys.argv[1], load_plugin(sys.argv[1]), "", None, on="a response")
except faults.Stopped as stop:
    faults.exit_after(stop)
"""


@pytest.fixture(autouse=True)
def own_file(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "own.py").write_text(CODE)


def run(tiny_recipe, word):
    run_recipe(load_recipe(tiny_recipe, [word, "eval.samples=1", "eval.problems=1"]))


@pytest.mark.parametrize("function", ["quits", "quits_later"])
@pytest.mark.parametrize("place", PLACES)
def test_an_exit_is_an_error_that_names_the_function_and_line(place, function, tiny_recipe):
    with pytest.raises(UserError, match=rf"own\.py:{function}.* sys\.exit\(3?\) .*own\.py, line"):
        run(tiny_recipe, place % function)


def test_so_is_one_on_import_and_a_tools_is_the_models_to_read(tiny_recipe, tmp_path):
    (tmp_path / "script.py").write_text("import sys\nsys.exit(0)\n")
    with pytest.raises(UserError, match=r"Importing script\.py .* sys\.exit\(0\)"):
        run(tiny_recipe, "reward.custom=script.py:reward")
    assert load_tool(f"{tmp_path}/own.py:tool")("bye") == "SystemExit: bye"


def test_a_reward_that_would_overflow_is_named(tiny_recipe):
    with pytest.raises(UserError, match=r"own\.py:vast returned 1e\+30"):
        run(tiny_recipe, "reward.custom=own.py:vast")


@pytest.mark.parametrize("place", PLACES)
def test_a_function_that_takes_long_is_named(place, tiny_recipe, tmp_path, monkeypatch):
    name = f"waits_{PLACES.index(place)}"  # as a name that has had its notice gets the next later
    (tmp_path / "own.py").write_text(f"{CODE}\n{name} = waits\n")

    def notice(text, style):
        if f"own.py:{name} has run for" in text:
            (tmp_path / "noticed").touch()

    monkeypatch.setattr(watchdog, "PATIENCE_SECONDS", 0.05)
    monkeypatch.setattr("rl.core.console.say_on_any_rank", notice)
    with pytest.raises(UserError, match=r"sys\.exit"):
        run(tiny_recipe, place % name)
    assert (tmp_path / "noticed").exists()


def terminated_at_notice(name, *words):
    with subprocess.Popen([sys.executable, "-c", *words], stderr=subprocess.PIPE, text=True) as up:
        try:
            assert any(f"{name} has run for" in line for line in up.stderr)
            up.terminate()
            assert up.wait(60) == 128 + signal.SIGTERM
        finally:
            up.kill()
        said = up.stderr.read()
    assert name in said and "Traceback" not in said


@pytest.mark.parametrize("name", ["own.py:sleeps", "own.py:backtracks", "own.py:catches_all"])
def test_sigterm_ends_a_step_that_hangs(name):
    terminated_at_notice(name, STEP, name)


def test_so_does_one_that_came_before_the_hang():
    command = [sys.executable, "-c", STEP, "own.py:is_signalled_first"]
    ended = subprocess.run(command, capture_output=True, text=True, timeout=60)
    assert ended.returncode == 128 + signal.SIGTERM
    assert "Finishing this step" in ended.stderr and "stuck in own.py:is_" in ended.stderr


@pytest.mark.slow
def test_sigterm_ends_a_run_whose_reward_hangs(tiny_recipe):
    name = "own.py:sleeps"
    terminated_at_notice(name, COMMAND, "train", tiny_recipe, f"reward.custom={name}")
