import json
import os
import tomllib
from pathlib import Path

import pytest


def test_run_then_run_again_then_report(rlvr, tiny_recipe, tmp_path):
    first = rlvr("run", tiny_recipe)
    assert first.returncode == 0, first.stderr
    assert "Verdict: " in first.stdout
    assert "Prompt:" in first.stderr
    assert "Prompt:" not in first.stdout
    metrics = (tmp_path / "run/metrics.jsonl").read_text()
    assert {
        "step",
        "reward",
        "seconds",
        "all_wrong",
        "all_right",
        "truncated",
        "entropy",
        "length",
        "tokens_saved",
    } <= json.loads(metrics.splitlines()[0]).keys()

    again = rlvr("run", tiny_recipe)
    assert again.stdout == first.stdout
    assert (tmp_path / "run/metrics.jsonl").read_text() == metrics

    report = json.loads(rlvr("report", "run", "--json").stdout)
    assert report == json.loads((tmp_path / "run/report.json").read_text())
    assert report["k"] == 16
    assert sum(report["coverage"].values()) == report["problems"] == 6
    assert "image/svg+xml" in (tmp_path / "run/report.html").read_text()


@pytest.mark.parametrize(
    ("words", "status"),
    [
        (["--help"], 0),
        (["recipes"], 0),
        (["run", "quickstart", "train.stpes=1"], 2),
        (["run", "quickstrat"], 2),
        (["eval", "model=x"], 2),
        (["run", "my-problems", "task.path=absent.jsonl"], 2),
        (["report", "absent"], 2),
    ],
)
def test_help_and_refusals_need_no_torch_and_show_no_traceback(words, status, rlvr):
    result = rlvr(*words, env=os.environ | {"PYTHONPROFILEIMPORTTIME": "1"})
    assert result.returncode == status
    assert "rl.cli.main" in result.stderr
    assert "torch" not in result.stderr
    assert "Traceback" not in result.stderr


def test_the_version_is_the_packages(rlvr):
    declared = tomllib.loads((Path(__file__).parents[2] / "pyproject.toml").read_text())
    assert rlvr("--version").stdout == f"rlvr-lab {declared['project']['version']}\n"
