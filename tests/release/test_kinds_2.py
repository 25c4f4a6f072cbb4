"""What the second release added to run folders still opens, resumes and reports.

`kinds-2/` holds recipes and what they left, less pages, figures and most checkpoints. It and
`defaults-2.json` are never edited or made again: mend the code.
"""

import json
import shutil
from contextlib import suppress
from pathlib import Path

import pytest
from matplotlib.figure import Figure

from rl.cli.main import app
from rl.config.load import load_recipe
from tests.release.test_defaults import as_now, flat
from tests.release.test_kinds import (
    OUT,
    FirstFigure,
    assert_goes_on,
    assert_reports,
    assert_whole,
    changed_since,
    evaluations,
    move,
    report,
    report_keys,
    rows,
)

HERE = Path(__file__).parent
DEFAULTS = json.loads((HERE / "defaults-2.json").read_text())
COMMANDS = {
    "staged": ["run", "staged.yaml"],
    "compared": ["compare", "base", "trained", "--recipe", "compared.yaml"],
}


@pytest.fixture(autouse=True)
def elsewhere(tmp_path, monkeypatch):
    monkeypatch.chdir(shutil.copytree(HERE / "kinds-2", tmp_path / "copy"))
    shutil.copytree("staged/teach/model", "base")
    shutil.copytree("staged/rl/model", "trained")


def run(name, *overrides):
    def stop(*_, **__):
        raise FirstFigure

    with pytest.MonkeyPatch.context() as patch, suppress(FirstFigure):
        patch.setattr(Figure, "__init__", stop)
        assert not app([*COMMANDS[name], f"out={OUT}", *overrides], standalone_mode=False)


@pytest.mark.parametrize("name", COMMANDS)
def test_a_finished_folder_reports_as_it_did_and_resumes_with_nothing_redone(name):
    before, folders = move(name), evaluations()
    stored = json.loads((OUT / "report.json").read_text())
    assert_reports(stored)
    run(name)
    assert changed_since(before) == set()
    assert evaluations() == folders
    if name == "compared":  # resuming finds that the model was trained on half of this benchmark
        mine = report(OUT)["benchmarks"]["Mine"]
        assert (mine["problems"], mine["trained_on"]) == (3, 3)
        del stored["benchmarks"]["Mine"], stored["table"]
    assert_reports(stored)


def test_a_curriculum_with_a_forward_kl_trains_on():
    before = move("staged")
    run("staged", "stages.rl.train.steps=3", "stages.mixed=null", "stages.on-policy=null")
    for name in ("rl/metrics.jsonl", "rl/rollouts.jsonl"):
        assert_goes_on(before, name)
        assert rows(OUT / name)[-1]["step"] == 3


def test_a_benchmark_tops_up():
    before, samples = move("compared"), "benchmarks/Mine/eval/trained/samples.jsonl"
    run("compared", "benchmarks.Mine.eval.samples=11")
    assert_goes_on(before, samples)
    assert_whole(samples, 6, 11)


def keys_in(folder):
    """Of the report, and of each kind of file that the second release added to."""
    yield from (("report.json", key) for key in report_keys(report(folder)))
    for name in ("metrics", "rollouts", "exact", "exact-fair", "divergence"):
        for path in folder.rglob(f"{name}.jsonl"):
            yield from ((name, key) for row in rows(path) for key in row)
    for path in folder.rglob("fair.json"):
        yield from (("fair", key) for key in json.loads(path.read_text()))


def test_fresh_output_has_every_key_that_it_had():
    run("staged")
    assert set(keys_in(Path("staged"))) - set(keys_in(OUT)) == set()


@pytest.mark.parametrize("given", DEFAULTS)
def test_defaults_are_as_they_were(given):
    Path("recipe.yaml").write_text("model: owner/name\ntask: {name: arithmetic}\n")
    recipe = load_recipe("recipe.yaml", [] if given == "nothing" else given.split(", "))
    now = flat(recipe.model_dump(mode="json"))
    assert {key: now.get(key, "absent") for key in DEFAULTS[given]} == as_now(DEFAULTS[given])
