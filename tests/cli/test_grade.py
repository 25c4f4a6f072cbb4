import json
import os

import pytest

from rl import rewards
from rl.cli.grade import grade_file
from rl.core.types import UserError

TABLE = "ID;Gold;Response\r\n007;18,0;So 18.\r\n2;3,5;3.51\r\n3;1024;\\boxed{2^{10}}\r\n4;1;\r\n"


def test_json_lines_in_order_without_torch(rlvr, tmp_path):
    (tmp_path / "rows.csv").write_text(TABLE, encoding="utf-8-sig")
    result = rlvr("grade", "rows.csv", "--json", env=os.environ | {"PYTHONPROFILEIMPORTTIME": "1"})
    lines = [json.loads(line) for line in result.stdout.splitlines()]
    assert lines[0] == {"id": "007", "correct": True, "answer": "18", "reason": "match"}
    assert [line["reason"] for line in lines[1:]] == ["mismatch", "unevaluated", "no_answer"]
    assert "torch" not in result.stderr

    summary = rlvr("grade", "rows.csv", "--tolerance", "0.01", "--allow-expressions", "--first")
    assert summary.stdout.splitlines()[1].split() == ["Correct", "3", "75.0%"]


def test_a_bad_row_stops_it_before_any_result(rlvr):
    rows = '{"gold": 1, "response": "1"}\n{"gold": 1, "text": "1"}\n'
    result = rlvr("grade", "/dev/stdin", "--json", input=rows)
    assert (result.returncode, result.stdout) == (2, "")
    assert "line 2 has no response" in result.stderr


def test_time_outs_are_not_counted_as_wrong(tmp_path, monkeypatch, capsys):
    (tmp_path / "rows.csv").write_text("gold,response\n1,2\n")
    timeout = rewards.Verdict(False, 0.0, "2", "timeout")
    monkeypatch.setattr(rewards, "grade", lambda *_, **__: timeout)
    grade_file(
        tmp_path / "rows.csv", as_json=False, first=False, tolerance=0, allow_expressions=False
    )
    assert "Wrong 0 0.0% Timed out 1 100.0%" in " ".join(capsys.readouterr().out.split())


def test_text_is_a_response_only_beside_a_sure_gold(tmp_path, capsys):
    options = {"as_json": True, "first": False, "tolerance": 0, "allow_expressions": False}
    (file := tmp_path / "rows.csv").write_text("gold,text,answer\n1,So 2.,2\n")
    grade_file(file, **options)
    assert json.loads(capsys.readouterr().out)["reason"] == "mismatch"
    file.write_text("text,answer\nSo 2.,2\n")  # our own samples, which would all match
    with pytest.raises(UserError, match="no response"):
        grade_file(file, **options)


def test_a_gold_stored_as_a_list_and_the_form_rule(rlvr):
    pairs = [("['12']", "\\boxed{12}"), ("1/2", "2/4")]
    rows = "".join(json.dumps({"gold": gold, "response": text}) + "\n" for gold, text in pairs)
    result = rlvr("grade", "/dev/stdin", "--json", "--same-form", input=rows)
    reasons = [json.loads(line)["reason"] for line in result.stdout.splitlines()]
    assert reasons == ["match", "wrong_form"]


@pytest.mark.parametrize("unusable", ["\frac{1}{2}", "", "N/A", ["1", "2"]])
def test_one_unusable_gold_leaves_the_other_rows_graded(unusable, tmp_path, capsys):
    rows = [{"gold": gold, "response": "So 3."} for gold in ("3", unusable, "4")]
    (file := tmp_path / "rows.jsonl").write_text("\n".join(map(json.dumps, rows)))
    options = {"first": False, "tolerance": 0, "allow_expressions": False}
    grade_file(file, as_json=True, **options)
    printed = capsys.readouterr()
    assert [json.loads(line)["correct"] for line in printed.out.splitlines()] == [True, None, False]
    assert "line 2: " in printed.err
    grade_file(file, as_json=False, **options)
    summary = " ".join(capsys.readouterr().out.split())
    assert summary.startswith("Responses 2 Correct 1 50.0%")
    assert summary.endswith("Left out 1")
