import pytest

from rl.core.store.files import write_rows
from scripts.coverage_table import by_source, overall, read_study


def store(run, trained):
    folder = run / "eval" / "trained"
    folder.mkdir(parents=True)
    sources = {"a": "addition", "b": "subtraction"}
    problems = [{"problem_id": id, "tags": {"source": name}} for id, name in sources.items()]
    write_rows(folder / "problems.jsonl", problems)
    rows = [
        {"problem_id": id, "base": {"cut": [0.1, 1]}, "trained": {"cut": [chance, 1]}}
        for id, chance in zip(sources, trained, strict=True)
    ]
    write_rows(folder / "exact.jsonl", rows)


@pytest.fixture
def study(tmp_path):
    store(tmp_path / "seed-1" / "grpo", [1.0, 0.0])
    store(tmp_path / "seed-2" / "grpo", [0.6, 0.0])
    return read_study(tmp_path)


def test_seeds_share_a_row(study):
    _, base, grpo = overall(study)
    assert base[1:3] == ("0.100", "1.000")
    assert grpo[1].startswith("0.400 [") and grpo[2].startswith("0.500 [")
    assert grpo[3:] == ("0.500, 0.300", "0.500, 0.500")


def test_a_loss_is_traced_to_its_operation(study):
    assert list(by_source(study))[-1] == ("grpo", "0.800, 1.000", "0.000, 0.000")


def test_a_mixture_keeps_its_share_of_the_bases_chance(study):
    mixture = study["grpo"].mixed(0.25).trained[0]
    assert mixture.tolist() == pytest.approx([0.775, 0.025])
