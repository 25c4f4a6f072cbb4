"""`eval.max_k` carries the curves on, and samples each problem only until its eighth success."""

from collections import Counter

import pytest

import rl
from rl.core.store.files import read_rows
from rl.core.store.layout import EvalFolder


def test_it_stops_at_the_eighth_success_and_agrees_with_full_sampling(tiny_recipe, tmp_path):
    keys = {"eval.problems": 12, "eval.samples": 8, "eval.max_k": 128}
    stopped = rl.evaluate(tiny_recipe, keys, out=tmp_path / "stopped").pass_at_k["base"]
    keys = {"eval.problems": 12, "eval.samples": 128}
    full = rl.evaluate(tiny_recipe, keys, out=tmp_path / "full").pass_at_k["base"]
    assert stopped.keys() == full.keys()
    assert all(stopped[k] == pytest.approx(full[k], abs=0.1) for k in (1, 8, 32))

    folder = EvalFolder(tmp_path / "stopped")
    first, further = list(read_rows(folder.samples)), list(read_rows(folder.to_max_k.samples))
    assert set(Counter(row["problem_id"] for row in first).values()) == {8}
    for id_ in {row["problem_id"] for row in first}:
        grades = [row["correct"] for row in (*first, *further) if row["problem_id"] == id_]
        assert sum(grades) >= 8 or len(grades) == 128
        assert sum(grades[: len(grades) // 2]) < 8  # or its last batch was not needed
    with pytest.raises(rl.UserError, match="wrong pass@k"):
        rl.load(folder.to_max_k.root)


def test_an_unfinished_long_curve_is_left_out_and_resumes(tiny_recipe, tmp_path):
    keys = {"eval.samples": 4, "eval.max_k": 32, "train.steps": 1, "eval.base_tries": 0}
    whole = rl.run(tiny_recipe, keys, out=tmp_path / "out").pass_at_k
    assert max(whole["base"]) == 32
    path = EvalFolder(tmp_path / "out" / "eval" / "base").to_max_k.samples
    path.write_bytes(path.read_bytes()[:2000])
    assert max(rl.load(tmp_path / "out").pass_at_k["base"]) == 4
    assert rl.run(tiny_recipe, keys, out=tmp_path / "out").pass_at_k == whole
