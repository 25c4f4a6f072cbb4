import json
from dataclasses import replace
from pathlib import Path

import pytest

from rl.core.store.files import write_json, write_rows
from rl.core.store.layout import EvalFolder, RunFolder
from rl.core.store.samples import SampleRow, read_samples
from rl.core.types import UserError
from rl.verdict.readers.options import ReadOptions
from rl.verdict.readers.paths import read_results
from rl.verdict.report import build_report
from rl.verdict.report.write import report_folder

ROW = SampleRow("p", 2, "6", False, 2, "stop", "6").to_json()


def evaluation(root, texts=("5", "6"), **record):
    """Of one problem whose answer is 5. The stored grades know only that spelling."""
    folder = EvalFolder(root)
    rows = (
        {"problem_id": "p", "sample": number, "text": text, "correct": text == "5", "tokens": 2}
        | {"finish": "stop", "answer": text or None, "reason": "timeout" if text == "x" else ""}
        for number, text in enumerate(texts)
    )
    write_rows(folder.samples, rows)
    write_rows(folder.problems, [{"problem_id": "p", "problem": "2 + 3", "gold": "5"}])
    write_json(folder.record, {"format": 1, "samples": len(texts)} | record)
    return root


def tally(path, **options):
    return read_results([path], ReadOptions(**options)).base.tallies["p"]


def test_a_model_that_often_writes_nothing_is_warned_of(tmp_path):
    def warnings(name, texts):
        report = build_report([evaluation(tmp_path / name, texts)]).to_json()
        return "\n".join(report["warnings"])

    assert "50.0% of the samples of the model are empty" in warnings("often", ["5", "6", "", " \n"])
    assert "empty" not in warnings("seldom", ["5", "", *"6" * 200])


def test_what_a_tally_holds(tmp_path):
    long = "head " + "so " * 2000 + "tail"
    found = tally(evaluation(tmp_path, ["5", "5", long, "0.5", "1/2", "-1", "-2", "", "x"]))
    assert (found.samples, found.correct, found.timeouts, found.unparsed) == (9, 2, 1, 1)
    assert (found.tokens, found.distinct_texts) == (18, 8)
    assert found.wrong_votes == (2, 1, 1, 1, 1)
    right, wrong, _ = (example.text for example in found.examples)
    assert (right, wrong[:4], wrong[-4:], len(wrong) < 1600) == ("5", "head", "tail", True)


def test_a_spreadsheet_of_samples_says_only_what_it_has(tmp_path):
    (tmp_path / "a.csv").write_text("Problem ID;Sample;Correct\np;0;TRUE\np;1;0\n")
    found = tally(tmp_path / "a.csv")
    assert (found.samples, found.correct) == (2, 1)
    assert found.tokens is found.wrong_votes is found.distinct_texts is None
    with pytest.raises(UserError, match="no `text` to grade"):
        tally(tmp_path / "a.csv", regrade=True)


@pytest.mark.parametrize("torn", ['{"problem_id": "p", "sam', '{"text": "\\\\boxed{5}'])
def test_a_line_that_is_being_written_is_left_out(tmp_path, torn):
    with EvalFolder(evaluation(tmp_path)).samples.open("a") as file:
        file.write(torn)
    results = read_results([tmp_path])
    assert results.base.tallies["p"].samples == 2
    assert "unfinished line" in results.warnings[0]


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ('{"problem_id": "p", "sam', "is not valid JSON"),
        ("[1]", "is no sample: `problem_id` should be text"),
        (json.dumps(ROW | {"tokens": "2"}), "`tokens` should be a whole number"),
        (json.dumps(ROW | {"correct": "no"}), "`correct` should be true or false"),
        (json.dumps(ROW | {"token_ids": 3}), "is no sample"),
        (json.dumps(ROW | {"sample": -1}), "`sample` is -1"),
        (json.dumps(ROW | {"sample": 0}), "appears twice"),
    ],
)
def test_a_damaged_row_of_ours_is_refused_with_its_line(tmp_path, line, message):
    with EvalFolder(evaluation(tmp_path)).samples.open("a") as file:
        file.write(f"\n{line}\n")
    with pytest.raises(UserError, match=f"samples.jsonl, line 4.*{message}"):
        read_results([tmp_path])


def test_what_a_server_or_a_users_grader_may_have_written_is_read(tmp_path):
    path = tmp_path / "samples.jsonl"
    write_rows(path, [ROW | {"text": "\ud83d", "correct": 1, "answer": 5, "steps": 3}])
    [row] = read_samples(path)
    assert (row.text, row.answer, row.extra) == ("\ud83d", "5", {"steps": 3})
    assert row.correct is True


def test_a_copy_of_our_samples_is_imported_alike(tmp_path):
    folder = EvalFolder(evaluation(tmp_path / "ours"))
    rows = [ROW | {"sample": n, "answer": str(n), "steps": n, "calls": n} for n in range(3)]
    for path in (folder.samples, tmp_path / "copy.jsonl"):
        write_rows(path, rows)
    ours, copy = tally(folder.root), tally(tmp_path / "copy.jsonl")
    assert replace(ours, place="", guess_rate=None) == replace(copy, place="")


@pytest.mark.parametrize(
    ("text", "record", "options", "correct"),
    [
        ("5.0", {}, {}, 0),
        ("5.0", {}, {"regrade": True}, 1),
        ("5.01", {}, {"tolerance": 0.01}, 1),
        ("5.01", {"grading": {"tolerance": 0.01}}, {"regrade": True}, 1),
        ("5.01", {"grading": {"tolerance": 0.01}}, {"tolerance": 0.0}, 0),
        ("5", {"opened_tag": "<think>"}, {"regrade": True}, 0),
        ("\\boxed{2+3}", {}, {"allow_expressions": True}, 1),
    ],
)
def test_regrading(tmp_path, text, record, options, correct):
    assert tally(evaluation(tmp_path, [text], **record), **options).correct == correct


def test_a_task_with_its_own_grader_is_not_regraded(tmp_path):
    run = RunFolder(tmp_path / "run")
    write_json(run.record, {"format": 1, "recipe": {"task": {"mix": [{"name": "countdown"}]}}})
    evaluation(run.eval("base").root)
    alone = evaluation(tmp_path / "alone", task={"name": "mine.py:problems", "grader": "mine.py:f"})
    for path in (run.root, run.eval("base").root, alone):
        with pytest.raises(UserError, match="cannot stand in"):
            tally(path, regrade=True)


def test_a_study_has_members_controls_and_checkpoints(tmp_path):
    top, member = RunFolder(tmp_path), RunFolder(tmp_path / "seed-0")
    write_json(top.record, {"format": 1, "members": ["seed-0", "seed-1"], "controls": ["again"]})
    evaluation(top.eval("base").root)
    evaluation(top.eval("again").root, control={"kind": "resample", "label": "the base again"})
    evaluation(member.eval("trained").root)
    evaluation(member.eval("step-4").root)
    evaluation(member.eval("step-8").root, samples=3)
    write_rows(member.eval("trained").root / "reach.jsonl", [{"problem_id": "p"}])
    results = read_results([tmp_path])
    assert (results.trained, list(results.members)) == (None, ["seed-0"])
    assert "seed-1 is unfinished" in results.warnings[0]
    found = results.members["seed-0"]
    assert [control.label for control in found.controls] == ["the base again"]
    assert (list(found.checkpoints), len(found.trained.evidence["reach.jsonl"])) == ([4], 1)
    assert "step-8 is unfinished" in found.warnings[0]


def test_three_evaluations_are_members_by_path(tmp_path):
    paths = [evaluation(tmp_path / name) for name in "abc"]
    assert list(read_results(paths).members) == [str(path) for path in paths[1:]]


def test_where_the_report_goes(tmp_path, monkeypatch):
    ours = evaluation(tmp_path / "ours")
    assert report_folder([ours], None) == ours
    assert report_folder([tmp_path], None) == report_folder([ours, ours], None) == Path()
    with pytest.raises(UserError, match="would overwrite"):
        report_folder([tmp_path / "report.json"], tmp_path)
    monkeypatch.setattr("os.access", lambda *_: False)  # root may write anywhere
    assert report_folder([ours], None) == Path()
