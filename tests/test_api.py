import json
import subprocess
import sys
from math import comb
from pathlib import Path

import nbformat
import numpy as np
import pandas as pd
import pytest
from datasets import Dataset, DatasetDict
from nbclient import NotebookClient

import rl
from rl.core.store.files import read_rows

ROWS = [{"problem": f"{a} + {b}", "answer": a + b} for a in range(1, 10) for b in range(1, 10)]

# In a new process, as this one's libraries are imported and its settings changed already.
HOST = """
import ctypes, logging, os, signal, sys
import rl
assert "torch" not in sys.modules
import datasets, peft, transformers, trl
from trl import GRPOTrainer

def state():
    loggers = map(logging.getLogger, ("", "transformers", "trl", GRPOTrainer.__module__))
    return (
        [(each.level, each.handlers[:], each.filters[:]) for each in loggers],
        transformers.logging.is_progress_bar_enabled(),
        signal.getsignal(signal.SIGINT),
        dict(os.environ),
    )

def maps_large_blocks():
    libc = ctypes.CDLL(None)
    libc.malloc.restype, libc.sbrk.restype = ctypes.c_void_p, ctypes.c_void_p
    return libc.malloc(ctypes.c_size_t(2**31)) > libc.sbrk(0)

before = state()
rl.train(sys.argv[1], {"train.steps": 1})
assert state() == before
assert sys.platform != "linux" or maps_large_blocks()
"""


def test_a_call_leaves_the_host_process_as_it_found_it(tiny_recipe):
    done = subprocess.run([sys.executable, "-c", HOST, tiny_recipe], capture_output=True, text=True)
    assert done.returncode == 0, done.stderr


def test_a_run_from_objects_gives_the_result_that_loads_again(tiny_recipe, tmp_path):
    def even(response, problem):
        return response.strip().endswith(tuple("02468"))

    overrides = {"task": Dataset.from_list(ROWS), "reward.custom": [even], "train": {"steps": 2}}
    result = rl.run(Path(tiny_recipe), overrides, out=tmp_path / "a")
    stored = json.loads((tmp_path / "a" / "report.json").read_text())
    assert result.verdict == stored["verdict"] is not None
    assert result.pass_at_k["trained"][16] == stored["pass_at_k"]["trained"]["16"]
    metrics = list(read_rows(tmp_path / "a" / "metrics.jsonl"))
    assert [row["learning_rate"] for row in metrics] == [1e-3] * 2
    assert 0 < metrics[0]["rewards/<python>:even"] < 1

    frame = pd.DataFrame(rl.load(tmp_path / "a").samples("base"))
    assert frame.correct.mean() == pytest.approx(result.pass_at_k["base"][1])
    assert (frame.problem.map(eval).astype(str) == frame.gold).all()
    assert result.verdict.capitalize() in result._repr_html_()
    with pytest.raises(rl.UserError, match="Choose from base, trained"):
        result.samples("other")

    with pytest.raises(rl.UserError, match="problems have changed"):
        rl.run(tiny_recipe, overrides | {"task": ROWS[:60]}, out=tmp_path / "a")


@pytest.mark.parametrize(
    "task",
    [
        ROWS[:5],
        pd.DataFrame(ROWS[:5]),
        [rl.Problem(row["problem"], row["problem"], str(row["answer"])) for row in ROWS[:5]],
        DatasetDict(train=Dataset.from_list(ROWS[5:]), test=Dataset.from_list(ROWS[:5])),
        {"problems": ROWS[:5], "grader": lambda response, problem: problem.gold in response},
    ],
)
def test_problems_in_any_container_are_evaluated(task, adder, tmp_path, monkeypatch):
    monkeypatch.setattr(rl.Result, "save", lambda *_: None)  # figures are slow to draw
    recipe = {"model": adder(), "task": task, "prompt": {"template": "{problem} ="}}
    result = rl.evaluate(recipe, {"eval.samples": 2, "sampling.max_tokens": 3}, out=tmp_path)
    assert result.verdict is None
    assert {row["problem"] for row in result.samples()} == {row["problem"] for row in ROWS[:5]}


def test_pass_at_k_takes_numbers_and_arrays():
    rng = np.random.default_rng(0)
    n = rng.integers(1, 300, 200)
    c, k = rng.integers(0, n + 1), rng.integers(1, n + 1)
    exact = [1 - comb(a - b, j) / comb(a, j) for a, b, j in zip(n, c, k, strict=True)]
    assert rl.pass_at_k(n, c, k) == pytest.approx(exact)
    assert rl.pass_at_k(4, 1, 2) == 0.5 and isinstance(rl.pass_at_k(4, 1, 2), float)
    assert rl.pass_at_k(4, [[0], [4]], [1, 2]).tolist() == [[0, 0], [1, 1]]


@pytest.mark.parametrize("counts", [(4, 5, 1), (4, 1, 5), (4, 1, 0), (4, 0.5, 1), (4, -1, 1)])
def test_impossible_counts_are_refused(counts):
    with pytest.raises(rl.UserError, match="whole numbers"):
        rl.pass_at_k(*counts)


@pytest.mark.slow
def test_the_notebook_trains_evaluates_plots_and_loads_samples(tmp_path):
    notebook = nbformat.read(Path(__file__).parents[1] / "docs" / "tutorial.ipynb", as_version=4)
    NotebookClient(notebook, timeout=600, resources={"metadata": {"path": tmp_path}}).execute()
    shown = [out.get("data", {}) for cell in notebook.cells for out in cell.get("outputs", ())]
    assert any("image/png" in each for each in shown)
    summary, table = (each["text/html"] for each in shown if "text/html" in each)
    assert "under one prompt" in summary and "pass@8" in table
