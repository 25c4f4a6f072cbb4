import json

import pytest

from rl.core.store.files import read_rows, write_json
from rl.evaluation.spec import EvalSpec
from rl.evidence.controls.measure import controls
from rl.study.recipes.load import load_recipe
from rl.verdict.report import build_report
from tests.running import run_recipe


def stop_of(folder):
    return json.loads(folder.record.read_text())["sampling"]["stop"]


def test_the_sharpened_base_is_added_to_a_finished_run_once(tiny_recipe, evaluated):
    run_recipe(load_recipe(tiny_recipe))
    evaluated.clear()
    for _ in range(2):
        run = run_recipe(load_recipe(tiny_recipe, ["controls.sharpened=true"]))
    assert evaluated == ["run/control-greedy", "run/control-power"]
    counts = [len([*read_rows(run.eval(f"control-{n}").samples)]) for n in ("greedy", "power")]
    assert counts == [6, 6]
    report = build_report([run.root])
    assert len(report.to_json()["sharpened"]["controls"]) == 2
    (table := run.root / "counts.csv").write_text(report.counts_csv)
    assert build_report([table]).to_json()["sharpened"] == report.to_json()["sharpened"]


@pytest.mark.parametrize(
    ("prompt", "stop"),
    [
        ("Q {problem} =", ("\n",)),
        ({"template": "Q {problem} =", "stop": ["."]}, (".",)),
        ({"template": "Q {problem} =", "stop": []}, ()),
        ({"style": "chat"}, None),
        ({"style": "r1-zero"}, None),
    ],
)
def test_a_control_takes_the_bases_stop_unless_it_has_an_ending(tiny_with, prompt, stop):
    keys = {"prompt": {}, "sampling": {"max_tokens": 5}, "controls": {"prompts": [prompt]}}
    base = EvalSpec.of(recipe := tiny_with(keys), "base")
    write_json(base.folder.record, {"format": 1} | base.drawing(has_chat_template=False))
    (control,) = controls(base, recipe.controls)
    assert control.prompt.stop == stop


def test_a_control_that_lost_its_stop_is_drawn_again(tiny_with, evaluated):
    def run_with(prompt):
        keys = {"prompt": {}, "sampling": {"max_tokens": 5}, "controls": {"prompts": [prompt]}}
        return run_recipe(tiny_with(keys))

    run = run_with({"template": "{problem} =", "stop": []})  # as the first release drew it
    evaluated.clear()
    for _ in range(2):
        run_with("{problem} =")
    assert evaluated == ["run/control-prompt-1"]
    assert stop_of(run.eval("control-prompt-1")) == stop_of(run.eval("base")) == ["\n"]
    assert stop_of(run.eval("stale-1-control-prompt-1")) == []
