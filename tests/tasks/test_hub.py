"""Through the real `datasets`, on folders in the hub's layout with invented rows."""

import json

import datasets
import pyarrow
import pyarrow.parquet
import pytest

from rl.core.types import UserError
from rl.study.recipes.load import load_recipe
from rl.study.recipes.recipe import Recipe
from rl.tasks.base import BENCHMARKS
from rl.tasks.hub import PRESETS

CARD = """---
configs:
- config_name: main
  data_files: [{split: train, path: main/train-*}, {split: test, path: main/test-*}]
---
"""
SHARDS = ["data/train-00000-of-00001.parquet", "data/test-00000-of-00001.parquet"]
# Each set's files, and a row for the problem `q` with the answer `n`.
LAYOUTS = {
    "gsm8k": (
        [shard.replace("data", "main") for shard in SHARDS],
        lambda q, n: {"question": q, "answer": f"It is <<{n}={n}>>{n}\n#### {n}"},
    ),
    "svamp": (SHARDS, lambda q, n: {"ID": f"c-{n}", "Body": q, "Question": "?", "Answer": f"{n}"}),
    "math": (
        SHARDS,
        lambda q, n: {"problem": q, "level": "Level 1", "solution": rf"\boxed{{{n}}}"},
    ),
    "math-500": (["test.jsonl"], lambda q, n: {"problem": q, "answer": f"{n}", "unique_id": q}),
    "aime": (SHARDS[:1], lambda q, n: {"id": n, "problem": q, "solution": "", "answer": f"{n:03}"}),
    "amc": (["test-00000-of-00001.parquet"], lambda q, n: {"question": q, "answer": float(n)}),
    "minerva": (["test.jsonl"], lambda q, n: {"question": q, "answer": f"{n}"}),
    "olympiadbench": (["test.parquet"], lambda q, n: {"question": q, "final_answer": [f"${n}$"]}),
}


@pytest.fixture
def mirror(tmp_path, monkeypatch):
    monkeypatch.setattr(datasets.config, "HF_DATASETS_CACHE", tmp_path / "cache")
    monkeypatch.setattr(datasets.config, "HF_HUB_OFFLINE", True)

    def folder(name):
        files, row = LAYOUTS[name]
        for file in files:
            numbers = range(60, 64) if file == files[-1] else range(61)
            rows = [row(f"Count to {n}.", n) for n in numbers]
            path = tmp_path / name / file
            path.parent.mkdir(parents=True, exist_ok=True)
            if path.suffix == ".parquet":
                pyarrow.parquet.write_table(pyarrow.Table.from_pylist(rows), path)
            else:
                path.write_text("".join(json.dumps(row) + "\n" for row in rows))
        if name == "gsm8k":
            (tmp_path / name / "README.md").write_text(CARD)
        return tmp_path / name

    return folder


def task(*overrides):
    recipe = load_recipe(None, ["model=m", *overrides])
    assert Recipe(**recipe.model_dump(mode="json")).model_dump() == recipe.model_dump()
    return recipe.task


def test_each_benchmark_has_a_preset():
    assert set(BENCHMARKS) == set(PRESETS) == set(LAYOUTS)


@pytest.mark.parametrize("name", BENCHMARKS)
def test_a_benchmark_tests_on_its_official_split(name, mirror):
    named = task(f"task.hub={mirror(name)}", f"task.name={name}")
    problems = {int(problem.gold): problem for problem in named.problems("test")}
    assert sorted(problems) == [60, 61, 62, 63]
    verdict = named.source("test").grade(r"\boxed{2^{6}-1}", problems[63])
    assert verdict.correct == (name not in ("gsm8k", "svamp"))
    if "train" in PRESETS[name].splits:
        rest = [*named.problems("train"), *named.problems("validation")]
        assert sorted(int(problem.gold) for problem in rest) == list(range(60))
    else:
        with pytest.raises(UserError, match="is a test set"):
            named.problems("train")


def test_any_data_set_keeps_its_splits_unless_one_is_named(mirror):
    hub = f"task.hub={mirror('math')}"
    assert len(task(hub).problems("test")) == 4
    assert 4 < len(task(hub, "task.split=train").problems("test")) < 30
    with pytest.raises(UserError, match="Did you mean train"):
        task(hub, "task.split=trian").problems("train")
    with pytest.raises(UserError, match=r"Cannot load.*task\.subset"):
        task(hub, "task.subset=absent").problems("train")


def test_a_benchmark_as_the_test_source_is_its_test_split_with_its_own_grading(mirror):
    gsm8k = f"task.test={{name: gsm8k, hub: '{mirror('gsm8k')}'}}"
    named = task("task=math", f"task.hub={mirror('math')}", gsm8k)
    assert len(named.problems("test")) == 4
    assert named.allow_expressions
    assert not named.source("test").allow_expressions
