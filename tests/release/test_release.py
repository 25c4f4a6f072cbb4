"""What has been released keeps working. Mend the code when these fail, and never the fixtures."""

import json
import shutil
from pathlib import Path

import pytest

from rl.core.store.files import read_rows
from rl.core.store.layout import RunFolder
from rl.core.store.migration import FORMAT
from rl.core.types import UserError
from rl.study.recipes.load import load_recipe
from rl.verdict.report import build_report
from tests.running import run_recipe

HERE = Path(__file__).parent
RECIPE = str(HERE / "format-1.yaml")


@pytest.fixture
def released(tmp_path):
    return RunFolder(shutil.copytree(HERE / "format-1", tmp_path / "moved"))


def test_a_run_of_format_1_gives_the_report_that_it_gave(released):
    then, now = json.loads(released.report("json").read_text()), build_report([released.root])
    for old, new in zip(then["comparisons"], now.to_json()["comparisons"], strict=True):
        assert [old[key] for key in ("name", "verdict", "coverage")] == [
            new[key] for key in ("name", "verdict", "coverage")
        ]
        assert new["pass_at_k"]["trained"] == pytest.approx(old["pass_at_k"]["trained"])
    assert now.to_json()["budgets"]["lines"][0]["points"][0]["tokens"] == pytest.approx(
        then["budgets"]["lines"][0]["points"][0]["tokens"]
    )


def test_it_is_finished_as_it_stands_and_trains_on(released, evaluated):
    out, stage = f"out={released.root}", RunFolder(released.root / "rl")
    before = list(read_rows(stage.metrics))
    run_recipe(load_recipe(RECIPE, [out]))
    assert evaluated == []
    run_recipe(load_recipe(RECIPE, [out, "stages.rl.train.steps=3"]))
    *kept, added = read_rows(stage.metrics)
    assert kept == before and (added["step"], added["sampled"]) == (3, 3 * 32)
    assert build_report([released.root]).to_json()["comparisons"][1]["checkpoints"]


@pytest.mark.parametrize("record", ["run.json", "rl/run.json", "rl/eval/trained/eval.json"])
def test_a_newer_format_is_refused(record, released):
    path = released.root / record
    path.write_text(json.dumps(json.loads(path.read_text()) | {"format": FORMAT + 1}))
    with pytest.raises(UserError, match="Upgrade rlvr-lab"):
        build_report([released.root])
    with pytest.raises(UserError, match="Upgrade rlvr-lab"):
        run_recipe(load_recipe(RECIPE, [f"out={released.root}"]))
