"""Reports of folders with a prompt search in them, which take each model at its best."""

import json
import re
import shutil

import pytest

import rl
from rl.core.store.files import write_json, write_rows
from rl.core.store.layout import RunFolder
from rl.core.types import UserError
from rl.verdict.report import build_report, print_report, write_report
from rl.verdict.report.charts import verdict_panels
from tests.report.studies import (
    arms_with_seeds,
    drawn,
    evaluation,
    leaf,
    search,
    search_all,
)

AT_BEST = "with each model at its best of 5 prompts"


@pytest.fixture
def run(tmp_path):
    """The trained model is ahead only until the base gets a better prompt."""
    return RunFolder(search_all(leaf(tmp_path / "run", gain=0.4)))


def from_counts(root):
    table = root.parent / "counts.csv"
    table.write_text(build_report([root]).counts_csv)
    return build_report([table])


def test_the_top_keeps_the_recipes_curves_and_fair_has_each_models_best(run, tmp_path):
    before = rl.load(leaf(tmp_path / "plain", gain=0.4)).to_json()
    after = rl.load(run.root).to_json()
    assert before["fair"] is before["exact"] is after["exact"] is None
    assert (after["pass_at_k"], after["band"]) == (before["pass_at_k"], before["band"])
    fair = after["fair"]
    assert "verdict" not in fair and fair["prompts"] == 5
    assert fair["pass_at_k"]["base"]["1"] == pytest.approx(drawn(70, 0.4).mean() / 16)
    assert fair["pass_at_k"]["trained"] == after["pass_at_k"]["trained"]
    assert fair["band"].keys() == after["band"].keys()
    assert [each["prompt"] for each in fair["chosen"].values()] == ["prose", "recipe"]
    assert fair["best_at_1"]["base"]["pass_at_1"] == pytest.approx(drawn(71, 0.45).mean() / 16)
    assert (before["verdict"], after["verdict"]) == ("inconclusive", "not expanded")


def test_the_figure_and_the_problems_to_browse_are_those_behind_the_headline(run):
    report = build_report([run.root])
    base = verdict_panels(report)[0].series[0]
    assert base.y == list(report.to_json()["fair"]["pass_at_k"]["base"].values())
    page = write_report(report, run.root).read_text()
    assert f"<h1>Not expanded<small> {AT_BEST}, on one seed</small></h1>" in page
    rows = json.loads(re.search('id="problem-data">(.*?)</script>', page)[1])["rows"]
    browsed = {row[0]: row[4][0][0] for row in rows}
    assert browsed == {f"p{i}": correct for i, correct in enumerate(drawn(70, 0.4))}


@pytest.mark.parametrize("where", ["own", "best", "best-at-1"])
def test_a_pass_at_1_that_is_shown_as_the_best_is_the_best(where, tmp_path, capsys):
    run = RunFolder(leaf(tmp_path))
    counts = {name: [12 if name == where else 4] * 60 for name in ("own", "best", "best-at-1")}
    evaluation(run.eval("base"), counts["own"])
    search(run.eval("base"), counts["best"], counts["best-at-1"])
    search(run.eval("trained"))
    report = build_report([tmp_path], labels=["a", "b"])
    found = report.to_json()
    assert found["best_pass_at_1"]["base"] == found["table"][0]["pass_at_1"] == 0.75
    assert "pass@1 is 0.750 for the base" in found["sentence"]
    (table,) = next(each.tables for each in report.sections if each.title == "By difficulty")
    assert {row[2] for row in table.rows} == {"0.750"}
    print_report(report)
    assert re.search(r"^ *1 +0\.750 ", capsys.readouterr().out, re.MULTILINE)


def test_exact_bounds_are_kept_apart_for_the_two_settings(run):
    assert build_report([run.root]).to_json()["fair"]["exact"] is None
    for name, chance in (("exact", 0.25), ("exact-fair", 0.5)):
        bounds = dict.fromkeys(("cut", "uncut"), (chance, 0.75))
        rows = ({"problem_id": f"p{i}", "base": bounds, "trained": bounds} for i in range(60))
        write_rows(run.eval("trained").root / f"{name}.jsonl", rows)
    report = build_report([run.root])
    found = report.to_json()
    assert found["exact"]["base"]["1"] == pytest.approx([0.25, 0.75])
    assert found["fair"]["exact"]["base"]["1"] == pytest.approx([0.5, 0.75])
    names = [chart.name for section in report.sections for chart in section.charts]
    assert "exact-fair-cut" in names and "exact-cut" not in names


@pytest.mark.parametrize("lost", ["trained/fair.json", "base/best/samples.jsonl"])
def test_a_search_of_one_model_leaves_both_under_the_recipes_prompt(run, lost):
    (run.root / "eval" / lost).unlink()
    report = build_report([run.root])
    assert report.to_json()["fair"] is from_counts(run.root).to_json()["fair"] is None
    assert "under one prompt" in report.basis
    assert any("is missing or unfinished" in each for each in report.warnings)


def test_the_best_for_one_try_may_be_missing(run):
    shutil.rmtree(run.eval("base").root / "best-at-1")
    for report in (build_report([run.root]), from_counts(run.root)):
        assert report.to_json()["fair"]["best_at_1"]["base"]["pass_at_1"] is None


def test_unequal_searches_are_warned_of(run):
    search(run.eval("trained"), prompts=9)
    report = build_report([run.root])
    assert AT_BEST in report.basis
    assert any("different numbers of prompts" in each for each in report.warnings)


@pytest.mark.parametrize("key", ["trials", "prompts", "folder"])
def test_a_damaged_search_is_refused(run, key):
    record = json.loads(run.eval("base").fair.read_text())
    (record["best"] if key == "folder" else record)[key] = ".."
    write_json(run.eval("base").fair, record)
    with pytest.raises(UserError, match=r"fair\.json is not a whole record"):
        build_report([run.root])


def test_counts_give_the_search_and_the_verdict_again(run):
    first, again = build_report([run.root]).to_json(), from_counts(run.root).to_json()
    for key in ("pass_at_k", "band", "chosen", "best_at_1", "search", "prompts"):
        assert again["fair"][key] == first["fair"][key]
    for key in ("verdict", "new", "band", "best_pass_at_1"):
        assert again[key] == first[key]


def test_a_study_has_one_verdict_for_each_arm(tmp_path):
    root = search_all(arms_with_seeds(tmp_path / "study", seeds=(1, 2)))
    for report in (build_report([root]), from_counts(root)):
        found, verdicts = report.to_json(), ["narrowed", "inconclusive"]
        assert found["verdict"] is None
        for rows in (found["summary"], found["fair"]["summary"], found["comparisons"]):
            assert [row["verdict"] for row in rows] == verdicts
        assert [row[-1] for row in report.sections[0].tables[0].rows] == verdicts
        assert (report.headline, report.basis) == ("2 arms", f"{AT_BEST}, over 2 seeds")


def test_a_study_says_which_members_had_the_search(tmp_path):
    root = search_all(arms_with_seeds(tmp_path, seeds=[1]))
    RunFolder(root / "dapo" / "seed-1").eval("trained").fair.unlink()
    report = build_report([root])
    assert report.basis == "with a prompt search for only some, on one seed each"
    assert [row[-3] for row in report.sections[0].tables[0].rows] == ["best", "recipe's"]


@pytest.mark.parametrize(("solved", "is_named"), [(30, True), (58, False)])
def test_a_poor_choice_is_warned_of_only_if_it_decides_the_verdict(solved, is_named, tmp_path):
    run = RunFolder(tmp_path)
    for role in ("base", "trained"):
        evaluation(run.eval(role), [8] * 60)
    search(run.eval("base"))
    search(run.eval("trained"), [8] * solved + [0] * (60 - solved))
    report = build_report([tmp_path])
    assert (report.verdict == "narrowed") == is_named
    assert any("search chose badly" in each for each in report.warnings) == is_named
