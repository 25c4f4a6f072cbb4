"""What a model was trained on is left out of its verdict."""

import json

import pytest

from rl.core.types import UserError
from rl.study.plan import plan
from rl.study.recipes.load import load_recipe
from rl.study.run import run_study
from rl.tasks.base import BaseTask
from rl.verdict.readers.paths import read_results
from rl.verdict.table import comparisons_of

QUICK = {"train.steps": 1, "eval.problems": 99, "eval.samples": 2, "eval.base_tries": 8}
QUICK |= {"eval.reach": False, "eval.fair": False}
SFT = {"kind": "sft", "traces.form": "direct", "train": {"prompts": 64, "steps": 1}}


@pytest.fixture
def jars(tmp_path):
    def write(name, numbers, endings=("?",)):
        rows = [{"problem": f"jar {n}{end}", "answer": n % 7} for n in numbers for end in endings]
        (path := tmp_path / f"{name}.jsonl").write_text("\n".join(map(json.dumps, rows)))
        return str(path)

    return write


@pytest.fixture
def run(tiny_recipe, tmp_path):
    def run(out, keys):
        recipe = load_recipe(tiny_recipe, QUICK | keys | {"out": str(tmp_path / out)})
        return run_study(plan(recipe))

    return run


def left_out(root):
    (comparison,) = comparisons_of(read_results([root]), 0.03).values()
    return len(comparison.trained_on)


def test_a_model_is_judged_only_on_what_it_has_not_seen(run, jars):
    tested = jars("tested", range(4, 12), "!")
    task = {"path": jars("other", range(50, 60)), "test": {"path": tested}}
    taught = run("taught", SFT | {"task": task, "sft.data": jars("sft", range(7))})
    assert left_out(taught.root) == 3
    assert "jar" not in (taught.model / "training.json").read_text()
    later = {"kind": "eval", "task": {"path": tested}}
    assert left_out(run("compared", later | {"trained": str(taught.model)}).root) == 3
    for name, keys in {"on": {"model": taught.model}, "vs": {"eval.against": taught.root}}.items():
        keys = {key: str(path) for key, path in keys.items()}
        assert left_out(run(name, SFT | {"task": task} | keys).root) == 3

    seen = task | {"test": {"path": jars("seen", range(7))}}
    with pytest.raises(UserError, match="All 7 test problems are copies"):
        run("refused", SFT | {"task": seen, "model": str(taught.model)})


def test_a_benchmark_leaves_out_near_copies_of_the_task(run, jars, adder):
    keys = {"kind": "eval", "trained": str(adder("qwen2")), "task": {"path": jars("a", range(5))}}
    folder = run("r", keys | {"benchmarks": {"B": jars("b", range(3, 9), ".")}})
    assert left_out(folder.benchmark("B").root) == 2


def test_training_on_near_copies_of_every_test_problem_is_refused(run, jars, tmp_path):
    task = {"path": jars("a", range(9)), "test": {"path": jars("b", range(5), ".")}}
    task["validation"] = {"path": jars("c", range(20, 22))}
    with pytest.raises(UserError, match="All 5 test problems are copies"):
        run("r", {"task": task})
    assert not (tmp_path / "r").exists()


def test_a_folder_that_was_split_row_by_row_resumes(run, jars, monkeypatch, evaluated):
    keys = SFT | {"task": {"path": jars("a", range(15), "?!.:")}}
    assert left_out(run("new", keys).root) == 0
    with monkeypatch.context() as patch:
        patch.setattr(BaseTask, "groups_near_copies", False)
        old = run("old", keys)
    count = left_out(old.root)
    for path, key in (old.record, "groups_near_copies"), (old.model / "training.json", "sketches"):
        record = json.loads(path.read_text())
        del record[key]
        record["format"] = 1
        path.write_text(json.dumps(record))
    old.eval("trained").trained_on.unlink()
    evaluated.clear()
    for _ in range(2):
        assert left_out(run("old", keys).root) == count > 0
    assert not evaluated
