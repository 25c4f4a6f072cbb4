"""The folders of release 0.3.0, in format 2, still open, resume and report.

`kinds-4/` holds recipes and what `make_kinds_4.py` left of them, less pages, figures and the
finished run's checkpoints. It is never edited or made again: mend the code.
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
    assert_reports,
    assert_whole,
    changed_since,
    move,
    report,
    rows,
    work,
)

COMMANDS = {
    "whole": ["run"],
    "steps": ["compare", "base", "trainer", "--recipe"],
    "killed": ["run"],
}


@pytest.fixture(autouse=True)
def elsewhere(tmp_path, monkeypatch):
    monkeypatch.chdir(shutil.copytree(Path(__file__).parent / "kinds-4", tmp_path / "copy"))


def run(name):
    def stop(*_, **__):
        raise FirstFigure

    with pytest.MonkeyPatch.context() as patch, suppress(FirstFigure):
        patch.setattr(Figure, "__init__", stop)
        assert not app([*COMMANDS[name], f"{name}.yaml", f"out={OUT}"], standalone_mode=False)


def assert_resumes_as_it_was(name, copied=()):
    """Returns the report, which is the stored one both before and after the command.

    The `copied` files may be written again, with the same bytes.
    """
    before = move(name)
    record = json.loads((OUT / "run.json").read_text())
    assert (record["format"], record["versions"]["rlvr-lab"]) == (2, "0.3.0")
    stored = json.loads((OUT / "report.json").read_text())
    assert_reports(stored)
    run(name)
    after = work()
    for path in copied:
        assert after.pop(path)[0] == before.pop(path)[0]
    assert after == before
    assert_reports(stored)
    found = report(OUT)
    assert found["verdict"] == stored["verdict"]
    return found


def test_a_search_and_further_tries_are_not_drawn_again():
    found = assert_resumes_as_it_was("whole")
    assert found["new"]["drawn"] == len(rows(OUT / "eval/base/further-tries/samples.jsonl")) == 4688
    assert found["fair"]["chosen"]["base"]["prompt"] == "few-shot questions"


def test_a_folder_of_checkpoints_keeps_its_curve_and_its_choice(capsys):
    found = assert_resumes_as_it_was("steps", copied=["eval/trained/samples.jsonl"])
    assert found["chosen_step"] == 120
    assert "Sampling" not in capsys.readouterr().err


def test_a_killed_run_reports_its_base_and_goes_on_from_its_checkpoint():
    before = move("killed")
    assert report(OUT)["pass_at_k"]["base"]["1"] == 0.25
    first, second, unsaved = rows(OUT / "metrics.jsonl")
    run("killed")
    metrics = rows(OUT / "metrics.jsonl")
    assert [row["step"] for row in metrics] == [1, 2, 3, 4]
    assert metrics[:2] == [first, second]  # a step that was taken again has other `seconds`
    assert metrics[2]["reward"] == pytest.approx(unsaved["reward"])
    assert "eval/base/samples.jsonl" not in changed_since(before)
    assert_whole("eval/trained/samples.jsonl", 4, 8)
