"""Tags that differ only in letter case or spacing are one group, wherever they come from."""

import shutil
from pathlib import Path

import pytest

import rl
from rl.core.store.files import read_rows, write_rows

TAGS = ["Number theory", "NUMBER  THEORY", "Number theory", "c", "C", "C++", "Number theory."]
GROUPS = {"Number theory": 4, "c": 2, "C++": 1}


def groups(*paths, **options):
    by_source = rl.load(*paths, **options).to_json()["by_source"]
    return {name: group["problems"] for name, group in by_source.items()}


@pytest.mark.parametrize("order", [1, -1])
@pytest.mark.parametrize("cells", [{"n": 2, "c": 1}, {"correct": True}])
def test_in_a_table(cells, order, tmp_path):
    rows = [{"id": at, "source": tag, **cells} for at, tag in enumerate(TAGS)]
    write_rows(path := tmp_path / "a.jsonl", rows[::order])
    assert groups(path) == GROUPS


def test_from_several_files(tmp_path):
    for name, tags in (("base", ["Sets", "Sets", ""]), ("rl", ["", "", "SETS"])):
        rows = ({"id": at, "n": 2, "c": 1, "source": tag} for at, tag in enumerate(tags))
        write_rows(tmp_path / f"{name}.jsonl", rows)
    write_rows(given := tmp_path / "given.jsonl", [{"id": 0, "answer": 1, "source": "sets"}])
    assert list(
        groups(tmp_path / "base.jsonl", tmp_path / "rl.jsonl", problems=given).values()
    ) == [3]


def test_in_a_run(tmp_path):
    shutil.copytree(Path(__file__).parents[1] / "release/format-1/rl", run := tmp_path / "rl")
    for path in run.glob("eval/*/problems.jsonl"):
        rows = list(read_rows(path))
        for at, row in enumerate(rows):
            row["tags"]["source"] = "SUMS" if at == 0 else "sums"
        write_rows(path, rows)
    assert list(groups(run)) == ["sums"]
