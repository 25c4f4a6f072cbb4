import json
import random

import pytest

from rl.core.store.files import write_json, write_rows
from rl.core.store.layout import EvalFolder, RunFolder
from rl.core.store.samples import SampleRow
from rl.core.types import UserError
from rl.verdict.report import build_report, print_report, write_report


def evaluation(root, correct, n=16, *, model="tiny", temperature=0.6, finish="stop", **problem):
    folder = EvalFolder(root)
    samples = [
        SampleRow(f"p{i}", s, "7", s < c, 1, finish, None).to_json()
        for i, c in enumerate(correct)
        for s in range(n)
    ]
    random.Random(root.name).shuffle(samples)
    write_rows(folder.samples, samples)
    write_rows(
        folder.problems,
        (
            {"problem_id": f"p{i}", "problem": f"{i} + 0", "gold": str(i)}
            | {"tags": {"difficulty": f"{2 + i % 2 * 8} digits"}}
            | problem
            for i in range(len(correct))
        ),
    )
    sampling = {"temperature": temperature}
    write_json(folder.record, {"format": 1, "model": model, "samples": n, "sampling": sampling})
    return root


@pytest.fixture
def run(tmp_path):
    folder = RunFolder(tmp_path / "run")
    write_json(folder.record, {"format": 1, "recipe": {"report": {"margin": 0.05}}})
    write_rows(folder.metrics, ({"step": s, "reward": s / 50} for s in range(1, 51)))
    evaluation(folder.eval("base").root, [4, 0] * 40)
    evaluation(folder.eval("trained").root, [16, 0] * 40)
    return folder


def test_a_run_is_reported(run):
    page = write_report(build_report([run.root]), run.root).read_text()
    found = json.loads(run.report("json").read_text())
    assert (found["verdict"], found["k"], found["problems"]) == ("reweighted", 16, 80)
    assert found["pass_at_k"]["base"]["1"] == 0.125
    assert found["pass_at_k"]["trained"]["16"] == 0.5
    assert list(found["band"]) == [str(k) for k in range(1, 17)]
    assert found["coverage"] == {"both": 40, "base_only": 0, "trained_only": 0, "neither": 40}
    assert list(found["by_difficulty"]) == ["2 digits", "10 digits"]
    assert found["warnings"] == []
    assert "temperature 0.6" in found["scope"]
    assert page.count("<img") >= 3
    assert "<h1>Reweighted<small> under one prompt, on one seed</small></h1>" in page


def test_margin_and_k_can_be_set(run):
    assert build_report([run.root]).to_json()["margin"] == 0.05
    found = build_report([run.root], margin=0.1, k=2).to_json()
    assert (found["margin"], found["k"], found["verdict"]) == (0.1, 2, "reweighted")


@pytest.mark.parametrize(
    ("base", "trained", "headline"),
    [
        ([0] * 40, [8] * 40, "inconclusive"),
        ([8] * 40, [0] * 40, "narrowed"),
        ([2] * 60, [9] * 60, "reweighted"),
        ([2, 9] * 30, [9, 2] * 30, "not expanded"),
        ([2] * 120, [2] * 120, "unchanged"),
    ],
)
def test_the_terminal_gives_the_verdict(tmp_path, capsys, base, trained, headline):
    paths = [evaluation(tmp_path / "a", base), evaluation(tmp_path / "b", trained)]
    print_report(build_report(paths))
    assert f"Verdict: {headline} under one prompt, on one seed\n" in capsys.readouterr().out


def test_a_bare_file_alone_has_no_verdict(tmp_path):
    write_rows(tmp_path / "mine.jsonl", [{"problem_id": 7, "correct": 1}])
    report = build_report([tmp_path / "mine.jsonl"])
    assert report.to_json()["verdict"] is None
    assert report.to_json()["pass_at_k"] == {"base": {"1": 1.0}}
    print_report(report)
    assert write_report(report, tmp_path / "out").exists()


def test_an_unfinished_run_shows_its_base(run):
    run.eval("trained").samples.unlink()
    found = build_report([run.root]).to_json()
    assert found["verdict"] is None
    assert "no samples yet" in found["warnings"][0]


def test_what_cannot_change_the_verdict_is_only_a_note(tmp_path):
    base = evaluation(tmp_path / "a", [4] * 12, 8, gold="yes", finish="length")
    trained = evaluation(tmp_path / "b", [2] * 10, 4, gold="yes", model="other", temperature=1.0)
    report = build_report([base, trained])
    left_out, differs = report.warnings
    assert left_out.startswith("Left out: 2 problems") and "sampling.temperature differs" in differs
    for expected in (
        "50.0% of the samples of the base were truncated",
        "unequal, from 4 to 8",
        "answer space is small",
        "no room to expand",
    ):
        assert expected in "\n".join(report.notes)
    assert "at least 8 samples" in report.next_step


@pytest.mark.parametrize(("base", "trained", "is_warning"), [(2, 9, True), (9, 2, False)])
def test_truncation_is_a_warning_only_if_it_could_change_the_verdict(
    tmp_path, base, trained, is_warning
):
    paths = [
        evaluation(tmp_path / "a", [base] * 60, finish="length"),
        evaluation(tmp_path / "b", [trained] * 60),
    ]
    report = build_report(paths)
    said = report.warnings if is_warning else report.notes
    assert any("truncated" in text for text in said)
    assert bool(report.warnings) == is_warning


def test_users_text_stays_text(tmp_path, capsys):
    text = "<script>x</script>[/bold]\x1b[2J"
    paths = [evaluation(tmp_path / name, [1, 2], model=text) for name in "ab"]
    report = build_report(paths)
    print_report(report)
    assert "<script>x</script>[/bold]\\x1b[2J" in capsys.readouterr().out
    assert "<script>x" not in write_report(report, tmp_path).read_text()


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("", "holds no samples"),
        ("[1]\n", "row 1 is not a row"),
        ('{"problem_id": "a"}\n', "`correct` is missing"),
        ('{"problem_id": "a", "correct": "maybe"}\n', "true or false"),
        ('{"problem_id": "a", "correct": true, "sample": -1}\n', "`sample` is -1"),
        ('{"problem_id": "a", "correct": true, "sample": 0}\n' * 2, "line 2: sample 0 .* twice"),
        ('{"problem_id": "other", "correct": true}\n', "share no problem id"),
    ],
)
def test_bad_samples_are_refused(tmp_path, content, message):
    (tmp_path / "bad.jsonl").write_text(content)
    with pytest.raises(UserError, match=message):
        build_report([evaluation(tmp_path / "a", [1]), tmp_path / "bad.jsonl"])


def test_bad_arguments_are_refused(run, tmp_path):
    other = evaluation(tmp_path / "other", [1], problem="something else")
    for paths, options, message in (
        ([], {}, "0 paths"),
        ([tmp_path / "missing"], {}, "does not exist"),
        ([tmp_path], {}, "neither a run"),
        ([run.root, other], {}, "whole run"),
        ([run.eval("base").root, other], {}, "one text or gold answer"),
        ([run.root], {"k": 17}, "from 1 to 16"),
        ([run.root], {"margin": 3}, "margin is 3"),
    ):
        with pytest.raises(UserError, match=message):
            build_report(paths, **options)
    with pytest.raises(UserError, match="Cannot write"):
        write_report(build_report([other]), run.record)
