"""Tables of counts with a column of training steps."""

import pytest

import rl

RIGHT = {100: 4, 0: 2, 20: 8}  # of 8, by step. The best is not the last


def load(tmp_path, header, *lines):
    rows = [f"p{number},{line}" for line in lines for number in range(20)]
    (path := tmp_path / "steps.csv").write_text("\n".join([f"id,{header}", *rows]))
    return rl.load(path)


def curve(result):
    return [(each["step"], each["pass_at_k"]["1"]) for each in result.to_json()["checkpoints"]]


@pytest.mark.parametrize(
    "table",
    [
        ["step,n,c", *(f"{step},8,{c}" for step, c in RIGHT.items())],
        ["checkpoint,n,c", "checkpoint-100,8,4", "base,8,2", "checkpoint-20,4,4"],
        ["model,step,n,c", "rl,100.0,8,4", "rl,20,8,8", "base,,8,2"],
        ["step,n,base_correct,rl_correct", "100,8,2,4", "20,8,2,8"],
    ],
)
def test_steps_make_one_curve_and_the_last_has_the_verdict(table, tmp_path):
    result = load(tmp_path, *table)
    assert curve(result) == [(step, pytest.approx(RIGHT[step] / 8)) for step in (0, 20, 100)]
    assert result.to_json()["chosen_step"] == 100
    assert result.pass_at_k["trained"][1] == pytest.approx(0.5)
    page = result.save(tmp_path / "out")
    assert "step 100, the last, as there are no validation problems" in page.read_text()
    assert (tmp_path / "out/figures/checkpoints.svg").exists()


def test_with_no_base_the_earliest_step_stands_in_at_its_own_place(tmp_path, capsys):
    assert curve(load(tmp_path, "step,n,c", "100,8,4", "20,8,2")) == [(20, 0.25), (100, 0.5)]
    assert "its first, step 20, is taken as the base" in capsys.readouterr().err


def test_each_model_has_its_own_curve(tmp_path):
    lines = ["base,0,8,2", "a,10,8,8", "a,20,8,4", "b,10,8,0", "b,30,8,2"]
    result = load(tmp_path, "model,step,n,c", *lines)
    assert [each.to_json()["chosen_step"] for each in result.members.values()] == [20, 30]
    assert curve(result.members["b"]) == [(0, 0.25), (10, 0), (30, 0.25)]
    result.save(tmp_path / "out")
    assert (tmp_path / "out/figures/checkpoints-1.svg").exists()


def test_one_step_for_each_model_makes_no_curve(tmp_path):
    found = load(tmp_path, "model,step,n,c", "base,none,8,2", "rl,final,8,4").to_json()
    assert found["verdict"] and found["chosen_step"] is None and "checkpoints" not in found


@pytest.mark.parametrize(
    ("table", "says"),
    [
        (["step,n,c", "0,8,2", "final,8,4"], "line 22: `step` is final"),
        (["step,n,c", "0,8,2", "5,8,4", "5.0,8,4"], "line 42.*p0"),
        (["model,step,n,c", "base,,8,2", "rl,5,8,4", "rl,,8,4"], "some none"),
        (["step,n,base_correct,rl_correct", "5,8,2,4", "9,8,3,8"], "the base has other counts"),
    ],
)
def test_steps_that_cannot_be_placed_are_refused(table, says, tmp_path):
    with pytest.raises(rl.UserError, match=says):
        load(tmp_path, *table)
