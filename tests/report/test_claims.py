"""What the report claims of controls and the training, and what it must not."""

import pytest

from rl.core.store.files import write_json, write_rows
from rl.core.store.layout import RunFolder
from rl.verdict.report import build_report
from tests.report.studies import N, drawn, evaluation, leaf


def test_a_run_with_no_gradient_is_not_told_to_add_problems(tmp_path):
    run = RunFolder(leaf(tmp_path, gain=0.0))
    assert "To settle that" in build_report([tmp_path]).next_step
    write_rows(run.metrics, [{"step": step, "grad_norm": 0.0} for step in (1, 2, 3)])
    found = build_report([tmp_path]).to_json()
    assert (found["verdict"], found["problems_needed"]) == ("inconclusive", None)
    assert found["next_step"].startswith("There was never a gradient")
    assert "settle" not in found["next_step"]


def test_a_control_that_is_clearly_worse_has_an_opposite_effect(tmp_path):
    run = RunFolder(leaf(tmp_path))
    evaluation(run.eval("again"), drawn(0) // N, control={"label": "worse"})
    (control,) = build_report([tmp_path]).to_json()["controls"]
    assert control["against_base"]["band"]["16"][1] < 0
    assert set(control["gap"].values()) == {"opposite effect"}


def test_before_and_after_are_not_written_as_a_band_and_every_group_has_one(tmp_path):
    report = build_report([leaf(tmp_path)])
    assert "pass@1 is 0.267 for the base and 0.476 after training" in report.sentence
    (table,) = next(each.tables for each in report.sections if each.title == "By difficulty")
    bands = [heading.startswith("change") for heading in table.header]
    assert sum(bands) == 2
    assert all([" to " in cell for cell in row] == bands for row in table.rows)


@pytest.mark.parametrize(
    ("task", "unseen"),
    [
        ({"digits": [1, 2], "test_digits": [2, 3, 4]}, "3 or 4 digits"),
        ({"digits": [1, 2], "test_digits": None}, None),
        ({"digits": [1], "test_digits": None, "test": {"digits": [5], "test_digits": None}}, "5 d"),
    ],
)
def test_the_training_is_stated_with_the_levels_that_it_never_saw(tmp_path, task, unseen):
    recipe = {"train": {"algorithm": "dapo", "lr": 3e-5}, "task": task}
    write_json(RunFolder(leaf(tmp_path)).record, {"format": 1, "recipe": recipe})
    sections = {section.title: section for section in build_report([tmp_path]).sections}
    first, *rest, _resets = sections["Training"].paragraphs
    assert first == "Trained with dapo at a learning rate of 3e-05, for 40 steps."
    assert unseen in rest[0] if unseen else not rest
