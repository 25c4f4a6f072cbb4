import json
import shutil
from pathlib import Path

import pytest

from scripts.compare_commits import compare_runs, describe

RUN = Path(__file__).parent / "release" / "format-1" / "rl"
SAMPLES = "eval/trained/samples.jsonl"


@pytest.fixture
def new(tmp_path):
    return shutil.copytree(RUN, tmp_path / "new")


def differing(new):
    return {str(name) for name, outcome in compare_runs(RUN, new) if outcome.differences}


def lines(new):
    return "\n".join(describe(*each) for each in compare_runs(RUN, new))


def edit(path, change):
    """Changes the first line of a table, or the whole of a report."""
    first, *rest = path.read_text().splitlines() if path.suffix == ".jsonl" else [path.read_text()]
    change(row := json.loads(first))
    path.write_text("\n".join([json.dumps(row), *rest]))


def test_one_bit_of_a_weight_is_a_difference(new):
    path = new / "model/model.safetensors"
    data = bytearray(path.read_bytes())
    data[-4] ^= 1
    path.write_bytes(data)
    assert differing(new) == {"model/model.safetensors"}


@pytest.mark.parametrize(
    ("name", "change"),
    [
        (SAMPLES, lambda row: row.update(text="other")),
        ("metrics.jsonl", lambda row: row.update(grad_norm=row["grad_norm"] + 1e-12)),
        ("metrics.jsonl", lambda row: row.pop("loss")),
        ("report.json", lambda report: report["band"]["1"].reverse()),
        ("report.json", lambda report: report["band"]["1"].pop()),
        ("report.json", lambda report: report.update(problems_needed=None)),
        ("report.json", lambda report: report["by_difficulty"]["1 digit"].update(verdict=None)),
        ("report.json", lambda report: report.update(verdict="expanded")),
    ],
)
def test_a_changed_sample_metric_figure_or_verdict_is_a_difference(name, change, new):
    edit(new / name, change)
    assert differing(new) == {name}
    assert f"DIFFERS {name}" in lines(new)


def test_a_lost_row_and_a_lost_or_added_file_are_differences(new):
    (new / SAMPLES).write_text("".join((RUN / SAMPLES).read_text().splitlines(True)[:-1]))
    (new / "metrics.jsonl").rename(new / "other.jsonl")
    assert differing(new) == {SAMPLES, "metrics.jsonl", "other.jsonl"}


def test_time_is_ignored_and_prose_and_one_sided_keys_are_only_listed(new):
    edit(new / "metrics.jsonl", lambda row: row.update(seconds=99))
    edit(new / SAMPLES, lambda row: row.update(extra=row.pop("reason")))
    edit(new / "report.json", lambda report: report.update(sentence="?", warnings=[], more=1))
    assert differing(new) == set()
    for note in ("only new has extra", "only old has reason", "new has more", "text in sentence"):
        assert note in lines(new)
