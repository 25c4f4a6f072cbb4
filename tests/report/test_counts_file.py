import csv
import shutil

import pytest

from rl.core.store.layout import RunFolder
from rl.core.types import UserError
from rl.verdict.report import build_report, write_report
from rl.verdict.report.write import report_folder
from tests.report.studies import arms_with_seeds, evaluation, leaf, seeds_with_stages, study

SAME = ("verdict", "headline", "k", "margin", "level", "pass_at_k", "band", "coverage", "spread")
SAME += ("controls", "checkpoints", "by_difficulty", "by_source", "members_are", "name", "new")


def findings(found):
    members = [findings(member) for member in found["comparisons"]]
    return {key: found.get(key) for key in SAME} | {"comparisons": members}


def saved(report, folder):
    (folder / "counts.csv").write_text(report.counts_csv)
    return folder / "counts.csv"


def assert_redraws(report, folder):
    again = build_report([saved(report, folder)])
    assert findings(again.to_json()) == findings(report.to_json())
    assert not again.counts_csv
    return again


def test_a_run_is_redrawn_with_its_k(tmp_path):
    assert_redraws(build_report([leaf(tmp_path)], k=8), tmp_path)


def test_an_unfinished_study_is_redrawn_with_its_margin(tmp_path):
    arms_with_seeds(tmp_path, recipe={"report": {"margin": 0.1}})
    shutil.rmtree(tmp_path / "dapo" / "seed-2")
    again = assert_redraws(build_report([tmp_path]), tmp_path)
    assert again.warnings[0] == "Left out, as unfinished: dapo/seed-2."
    assert again.to_json()["comparisons"][0]["comparisons"][0]["margin"] == 0.1


def test_a_members_table_keeps_the_studys_level(tmp_path):
    report = build_report([seeds_with_stages(tmp_path)])
    assert not report.counts_csv
    assert assert_redraws(report.members["seed-1"].members["rl"], tmp_path).comparisons == 2


def test_names_that_differ_only_in_punctuation_stay_apart(tmp_path):
    names = ["kl-0.1", "kl-01", "=a#2_correct"]
    for seed, name in enumerate(names):
        leaf(tmp_path / name, seed)
    again = assert_redraws(build_report([study(tmp_path, "arms", names)]), tmp_path)
    assert list(again.members) == names


def test_no_text_becomes_a_formula_and_all_comes_back(tmp_path):
    ids = ["=1+1", "-2", "@a", "+b", "a;=c", "007", "1,5", "'5", "%41", "a\nb", "total"]
    for role in ("base", "trained"):
        evaluation(RunFolder(tmp_path).eval(role), range(len(ids)), ids=ids, model="=model()")
    again = assert_redraws(build_report([tmp_path]), tmp_path)
    assert [problem.id for problem in again.top.shown.problems] == sorted(ids)
    text = (tmp_path / "counts.csv").read_text()
    cells = [cell for row in csv.reader(text.splitlines()) for cell in row]
    assert ";" not in text
    assert not [cell for cell in cells if cell.startswith(tuple("=+-@"))]


def test_a_table_sorted_and_saved_by_a_spreadsheet_reads_the_same(tmp_path):
    report = build_report([leaf(tmp_path)])
    header, *rows = report.counts_csv.replace(",", ";").replace("0.03", "0,03").splitlines()
    (tmp_path / "saved.csv").write_text("\r\n".join([header, *rows[::-1]]), encoding="utf-8-sig")
    assert findings(build_report([tmp_path / "saved.csv"]).to_json()) == findings(report.to_json())


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("step=20_correct", "step=x_correct", "names no model"),
        ("base_correct", "first", "no base_correct"),
        (",3,1,0.03", ",3,0,0.03", "whole number from 1"),
        (",3,1,0.03", ",4,1,0.03", "upgrade"),
    ],
)
def test_a_damaged_table_is_refused(tmp_path, old, new, message):
    path = saved(build_report([leaf(tmp_path)]), tmp_path)
    path.write_text(path.read_text().replace(old, new))
    with pytest.raises(UserError, match=message):
        build_report([path])


def test_a_users_table_is_never_overwritten(tmp_path):
    mine = leaf(tmp_path) / "counts.csv"
    mine.write_text("id,n,c\np,4,1\n")
    write_report(build_report([tmp_path]), tmp_path)
    assert mine.read_text() == "id,n,c\np,4,1\n"
    with pytest.raises(UserError, match="would overwrite"):
        report_folder([tmp_path], None, problems=mine)


@pytest.mark.parametrize(("version", "is_sharpened"), [(1, True), (2, True), (3, False)])
def test_old_versions_are_read_and_only_they_know_a_control_by_its_label(
    tmp_path, version, is_sharpened
):
    header = "problem_id,n,base_correct,control=the sharpened base (greedy)_correct,trained_correct"
    rows = [f"p{i},8,2,8,8" + (",,," if i else f",{version},1,0.03") for i in range(80)]
    (tmp_path / "old.csv").write_text(
        "\n".join([f"{header},rlvr_counts,comparisons,margin", *rows])
    )
    found = build_report([tmp_path / "old.csv"]).to_json()
    assert found["verdict"] == "reweighted"
    assert ("sharpened" in found) == is_sharpened
