"""The comparisons, suites and killed runs of release 0.2.0 still open, resume and report.

`kinds-3/` holds recipes and what `make_kinds_3.py` left of them, less pages and figures. It is
never edited or made again: mend the code. These tests pin samples, weights, counts and pass@k,
and leave the verdict and the page free to change.
"""

import json
import shutil
from contextlib import suppress
from pathlib import Path

import pytest
from matplotlib.figure import Figure

from rl.cli.main import app
from tests.release.test_kinds import (
    OUT,
    FirstFigure,
    assert_goes_on,
    assert_whole,
    changed_since,
    move,
    report,
    rows,
)

COMPARE = ["compare", "base", "trained", "--recipe"]
FINISHED = {"short": COMPARE, "long": COMPARE, "suite": COMPARE, "lone-suite": ["eval"]}
COMMANDS = FINISHED | {"killed": ["run"], "torn": ["run"]}


@pytest.fixture(autouse=True)
def elsewhere(tmp_path, monkeypatch):
    monkeypatch.chdir(shutil.copytree(Path(__file__).parent / "kinds-3", tmp_path / "copy"))


def run(name, *overrides):
    def stop(*_, **__):
        raise FirstFigure

    words = [*COMMANDS[name], f"{name}.yaml", f"out={OUT}", *overrides]
    with pytest.MonkeyPatch.context() as patch, suppress(FirstFigure):
        patch.setattr(Figure, "__init__", stop)
        assert not app(words, standalone_mode=False)


def measured(built):
    """The counts and pass@k of a report, for each of its benchmarks if it has several."""
    found = {}
    for name, part in (built["benchmarks"] or {"the task": built}).items():
        found[name, "problems"] = part["problems"]
        for kind, problems in (part["coverage"] or {}).items():
            found[name, "coverage", kind] = problems
        for model, curve in part["pass_at_k"].items():
            for k, value in curve.items():
                found[name, model, k] = value
    return found


@pytest.mark.parametrize("name", FINISHED)
def test_a_finished_folder_keeps_its_figures_and_resumes_with_nothing_redone(name):
    before = move(name)
    stored = measured(json.loads((OUT / "report.json").read_text()))
    assert measured(report(OUT)) == pytest.approx(stored)
    run(name)
    assert changed_since(before) == set()
    assert measured(report(OUT)) == pytest.approx(stored)


def test_a_killed_training_goes_back_to_its_checkpoint_and_no_further():
    before = move("killed")
    first, second, unsaved = rows(OUT / "metrics.jsonl")
    run("killed")
    metrics = rows(OUT / "metrics.jsonl")
    assert [row["step"] for row in metrics] == [1, 2, 3, 4]
    assert metrics[:2] == [first, second]  # a step that was taken again has other `seconds`
    assert metrics[2]["reward"] == pytest.approx(unsaved["reward"])
    assert "eval/base/samples.jsonl" not in changed_since(before)
    assert (OUT / "model/model.safetensors").exists()
    assert_whole("eval/trained/samples.jsonl", 4, 8)
    assert report(OUT)["k"] == 8


def test_a_half_written_evaluation_is_finished():
    before, samples = move("torn"), "eval/trained/samples.jsonl"
    assert not before[samples][0].endswith(b"\n")
    run("torn")
    assert_goes_on(before, samples)
    assert_whole(samples, 4, 8)
    assert changed_since(before) & before.keys() == {samples}
    right = [row["correct"] for row in rows(OUT / samples)]
    assert report(OUT)["pass_at_k"]["trained"]["1"] == pytest.approx(sum(right) / len(right))
