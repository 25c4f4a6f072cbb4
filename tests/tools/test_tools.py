"""Real programs, in the real sandbox. They reach only for files and ports that the test made."""

import operator
import socket
from fractions import Fraction

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from rl.core.types import UserError
from rl.methods.tools.functions import load_tool
from rl.methods.tools.sandbox import Repl
from rl.methods.tools.settings import Sandbox
from rl.sampling.strategies.scheduler import run_attempts
from tests.scripted import Scripted

TIGHT = Sandbox(seconds=0.2, megabytes=16, characters=100)
SIGNS = {"+": operator.add, "-": operator.sub, "*": operator.mul, "/": operator.truediv}


def observe(*programs):
    repl = Repl(TIGHT, seed=0)
    return [run_attempts([repl.run(code)], Scripted([]))[0].observation for code in programs]


@pytest.mark.parametrize(
    ("code", "error"),
    [
        ("while True: pass", "TimeoutError"),
        ("while True:\n try:\n  while True: pass\n except BaseException: pass", "TimeoutError"),
        ("while True: print('y' * 50)", "TimeoutError"),
        ("a = [1]\nfor _ in range(60): a = [a, a]\na", "Error"),
        ("x = 'a' * 10**9", "MemoryError"),
        ("x = []\nwhile True: x.append('a' * 10**5)", "MemoryError"),
        ("9**9**9", "Error"),
        ("def f(): f()\nf()", "RecursionError"),
        ("while True:\n try: unknown()\n except NameError: pass", "Error"),
        ("1 +", "SyntaxError"),
        ("print('\ud800')", "Error"),
    ],
)
def test_a_runaway_or_broken_program_is_an_observation_and_the_variables_last(code, error):
    _, observation, after = observe("kept = 7", code, "kept")
    assert error in observation.splitlines()[-1] and len(observation) < 300
    assert after == "7"


def test_there_are_no_files_network_or_environment(tmp_path, monkeypatch):
    (secret := tmp_path / "secret").write_text("hush")
    monkeypatch.setenv("KEPT_OUT", "hush")
    with socket.create_server(("127.0.0.1", 0)) as own:
        observations = observe(
            f"open({str(secret)!r}).read()",
            f"from pathlib import Path\nPath({str(secret)!r}).read_text()",
            f"open({str(tmp_path / 'made')!r}, 'w').write('x')",
            "import os\nos.environ['KEPT_OUT']",
            "import os\nos.getenv('KEPT_OUT')",
            f"import socket\nsocket.create_connection({own.getsockname()})",
            "import subprocess",
        )
    assert all("Error" in each and "hush" not in each for each in observations)
    assert list(tmp_path.iterdir()) == [secret]


def test_a_program_does_the_same_on_every_run_and_never_sleeps():
    code = "import random, time\ntime.sleep(3600)\nprint(random.random(), time.time())"
    assert observe(code) == observe(code) and "Error" not in observe(code)[0]


@settings(max_examples=100, derandomize=True)
@given(st.integers(0, 10**30), st.sampled_from(list(SIGNS)), st.integers(1, 10**30))
def test_the_calculator_is_exact(left, sign, right):
    exact = SIGNS[sign](Fraction(left, 10), right)
    assert load_tool("calculator")(f"{left // 10}.{left % 10} {sign} {right}") == str(exact)


@pytest.mark.parametrize(
    ("expression", "result"),
    [
        ("1,000 x (2^3 - -1)", "9000"),
        ("7 // 2 + 7 % 2", "4"),
        ("1 / 0", "ValueError: division by zero"),
        ("9^9^9", "ValueError: the result is too large"),
        ("2^0.5", "ValueError: an exponent has to be whole"),
        ("__import__('os')", "ValueError: write numbers"),
        ("(2)(3)", "ValueError: write numbers"),
    ],
)
def test_what_the_calculator_reads_and_refuses(expression, result):
    assert load_tool("calculator")(expression).startswith(result)


def test_a_typed_function_is_a_tool(tmp_path):
    (file := tmp_path / "mine.py").write_text(
        'def repeat(word: str, times: int = 2) -> str:\n    """Says it again."""\n'
        "    return word * times\n\ndef untyped(word):\n    return word\n"
    )
    tool = load_tool(f"{file}:repeat")
    assert tool.usage == "repeat[word: str, times: int = 2] Says it again."
    assert (tool("'ab'"), tool("'a', times=3")) == ("abab", "aaa")
    assert "valid integer" in tool("'a', 'b'") and "literals" in tool("open('x')")
    with pytest.raises(UserError, match="needs a plain type"):
        load_tool(f"{file}:untyped")
