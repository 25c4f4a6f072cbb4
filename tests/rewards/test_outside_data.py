import json

import pytest

from rl.rewards import grade


def read(path):
    return [json.loads(line) for line in path.read_text().splitlines()]


@pytest.mark.parametrize(
    ("name", "floor"),
    [
        ("generations", 0.992),
        ("prose", 0.95),
        ("pairs", 0.995),
        ("reports", 0.97),
        ("policy", 0.97),
    ],
)
def test_labelled_pairs(shared_data, name, floor):
    rows = read(shared_data / "verifier" / f"{name}.jsonl")
    wrong = [row for row in rows if grade(row["response"], row["gold"]).correct != row["correct"]]
    assert not [row["id"] for row in wrong if not row["correct"]]
    assert len(wrong) <= (1 - floor) * len(rows)


def test_benchmark_golds_verify(shared_data):
    for path in (shared_data / "benchmarks").glob("*.jsonl"):
        golds = [row["answer"] for row in read(path)]
        assert sum(grade(rf"\boxed{{{g}}}", g).correct for g in golds) >= 0.995 * len(golds), path
