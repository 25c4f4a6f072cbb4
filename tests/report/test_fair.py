"""The fair verdict, from folders with a prompt search in them."""

import json
import shutil

import numpy as np
import pytest

import rl
from rl.core import UserError
from rl.report import build_report, print_report, write_report
from rl.report.charts import verdict_panels
from rl.report.methods import methods
from rl.report.page import render_page
from rl.runs.files import read_json, write_json, write_rows
from rl.runs.layout import RunFolder
from tests.report.studies import (
    N,
    arms_with_seeds,
    drawn,
    evaluation,
    leaf,
    search,
    search_all,
    study,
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


def test_a_search_only_adds_to_the_report(run, tmp_path):
    before = build_report([leaf(tmp_path / "plain", gain=0.4)]).to_json()
    after = build_report([run.root]).to_json()
    assert before["fair"] is before["exact"] is after["exact"] is None
    assert after["warnings"][: len(before["warnings"])] == before["warnings"]
    assert {key for key in after if after[key] != before[key]} == {"fair", "warnings"}
    fair = after["fair"]
    assert (after["verdict"], fair["verdict"], fair["prompts"]) == ("expanded", "inconclusive", 5)
    assert fair["pass_at_k"]["base"]["1"] == pytest.approx(drawn(70, 0.4).mean() / 16)
    assert fair["pass_at_k"]["trained"] == after["pass_at_k"]["trained"]
    assert fair["band"].keys() == after["band"].keys()
    assert [each["prompt"] for each in fair["chosen"].values()] == ["prose", "recipe"]
    assert fair["best_at_1"]["base"]["pass_at_1"] == pytest.approx(drawn(71, 0.45).mean() / 16)


def test_every_headline_and_the_main_figure_are_the_fair_ones(run, capsys):
    report, result = build_report([run.root]), rl.load(run.root)
    assert (result.verdict, result.fair_verdict) == ("expanded", "inconclusive")
    print_report(report)
    out = capsys.readouterr().out
    assert f"Verdict: inconclusive {AT_BEST}, on one seed\n" in out
    assert 'The chosen prompt (prose) is "prose: {problem} =", which stops at "\\n".' in out
    assert 'alone, the verdict is "expanded"' in out.splitlines()[-1]
    assert out.count("The band holds for all k at once") == out.count("By difficulty") == 1
    page = write_report(report, run.root).read_text()
    assert f"<h1>Inconclusive<small> {AT_BEST}, on one seed</small></h1>" in page
    assert "By difficulty, under the recipe" in page
    assert run.report("md").read_text().startswith(f"# Inconclusive {AT_BEST}")
    assert f"<h3>Inconclusive {AT_BEST}" in result._repr_html_()
    base = verdict_panels(report)[0].series[0]
    assert base.label == "base, at its best"
    assert base.y == list(report.to_json()["fair"]["pass_at_k"]["base"].values())


def test_exact_bounds_are_kept_apart_for_the_two_settings(run):
    assert build_report([run.root]).to_json()["fair"]["exact"] is None
    for name, chance in (("exact", 0.25), ("exact-fair", 0.5)):
        bounds = dict.fromkeys(("cut", "uncut"), (chance, 0.75))
        rows = ({"problem_id": f"p{i}", "base": bounds, "trained": bounds} for i in range(60))
        write_rows(run.eval("trained").of_pair(name), rows)
    report = build_report([run.root])
    found = report.to_json()
    assert found["exact"]["base"]["1"] == pytest.approx([0.25, 0.75])
    assert found["fair"]["exact"]["base"]["1"] == pytest.approx([0.5, 0.75])
    names = [chart.name for section in report.sections for chart in section.charts]
    assert len(names) == len(set(names)) and "exact-fair-cut" in names


def test_only_a_fair_verdict_has_its_colour(tmp_path):
    def page():
        report = build_report([tmp_path])
        charts = (*verdict_panels(report), *(c for each in report.sections for c in each.charts))
        return render_page(report, {chart.name: b"" for chart in charts}, {})

    run = RunFolder(leaf(tmp_path))
    assert rl.load(tmp_path).fair_verdict is None
    assert '<header class="one-prompt">' in page()
    assert "There was no prompt search" in page()
    assert "Expanded<small> under one prompt, on one seed" in page()
    search(run.eval("base"))
    search(run.eval("trained"))
    assert '<header class="expanded">' in page()


@pytest.mark.parametrize("lost", ["trained/fair.json", "base/best/samples.jsonl"])
def test_a_search_of_one_model_gives_no_fair_verdict(run, lost):
    (run.root / "eval" / lost).unlink()
    report = build_report([run.root])
    assert report.to_json()["fair"] is from_counts(run.root).fair is None
    assert "under one prompt" in report.shown.headline
    assert any("There is no fair verdict" in each for each in report.warnings)


def test_the_best_for_one_try_may_be_missing(run):
    shutil.rmtree(run.eval("base").root / "best-at-1")
    for report in (build_report([run.root]), from_counts(run.root)):
        assert report.to_json()["fair"]["best_at_1"]["base"]["pass_at_1"] is None


def test_unequal_searches_are_warned_of(run):
    search(run.eval("trained"), prompts=9)
    shown = build_report([run.root]).shown
    assert AT_BEST in shown.headline
    assert any("different numbers of prompts" in each for each in shown.warnings)


@pytest.mark.parametrize("key", ["trials", "prompts", "folder"])
def test_a_damaged_search_is_refused(run, key):
    record = json.loads(run.eval("base").fair.read_text())
    (record["best"] if key == "folder" else record)[key] = ".."
    write_json(run.eval("base").fair, record)
    with pytest.raises(UserError, match=r"fair\.json is not a whole record"):
        build_report([run.root])


def test_counts_give_the_fair_verdict_again(run):
    first, again = build_report([run.root]).to_json(), from_counts(run.root).to_json()
    for key in ("verdict", "pass_at_k", "band", "chosen", "best_at_1", "search", "prompts"):
        assert again["fair"][key] == first["fair"][key]
    assert again["band"] == first["band"]


def test_a_study_has_a_fair_verdict_for_each_arm(tmp_path):
    root = search_all(arms_with_seeds(tmp_path / "study"))
    for report in (build_report([root]), from_counts(root)):
        found = report.to_json()
        assert found["verdict"] is found["fair"]["verdict"] is None
        assert [row["verdict"] for row in found["summary"]] == ["inconclusive", "expanded"]
        assert [row["fair"]["verdict"] for row in found["summary"]] == ["narrowed", "inconclusive"]
        assert report.shown.headline == f"2 arms {AT_BEST}"
        assert report.members["grpo"].shown.headline == f"narrowed {AT_BEST}, over 3 seeds"
    assert rl.load(root).members["grpo"].fair_verdict == "narrowed"


def test_seeds_with_their_own_bases_share_a_fair_verdict(tmp_path, capsys):
    names = [leaf(tmp_path / f"seed-{seed}", seed, 0.4, base=10 + seed).name for seed in (1, 2)]
    report = build_report([search_all(study(tmp_path, "seeds", names, base=None))])
    assert (report.verdict, report.to_json()["fair"]["verdict"]) == ("expanded", "inconclusive")
    print_report(report)
    assert capsys.readouterr().out.count("together") == 2  # one table's row, and its note


def test_a_study_is_fair_only_if_every_member_is(tmp_path):
    root = search_all(arms_with_seeds(tmp_path, seeds=[1]))
    RunFolder(root / "dapo" / "seed-1").eval("trained").fair.unlink()
    report = build_report([root])
    assert report.shown.headline == "2 arms under one prompt, on one seed each"
    assert report.sentence.endswith('at its best, it is "narrowed" for grpo.')
    assert [row[-1] for row in report.sections[0].tables[0].rows] == ["narrowed", "no search"]


@pytest.mark.parametrize("is_kept", [True, False])
def test_a_choice_that_loses_to_the_recipes_own_settings_is_named(is_kept, tmp_path):
    run, counts = RunFolder(leaf(tmp_path)), drawn(0)
    counts[:] *= is_kept
    search(run.eval("base"), counts)
    search(run.eval("trained"))
    for path in tmp_path.rglob(run.eval("base").record.name):
        write_json(path, read_json(path) | {"sampling": {"top_p": 1.0, "top_k": 0}})
    report = build_report([tmp_path])
    named = [each for each in report.warnings if "search chose badly" in each]
    assert ["the base model" in each for each in named] == ([] if is_kept else [True])
    assert ("biases the comparison" in methods({"sums": report.shown})) != is_kept


@pytest.mark.parametrize(("trained", "is_named"), [(71, True), (100, False)])
def test_a_slightly_poor_choice_is_named_if_it_decides_the_verdict(trained, is_named, tmp_path):
    def solving(*ids):
        return np.isin(np.arange(100), ids) * N

    run = RunFolder(leaf(tmp_path))
    evaluation(run.eval("base"), solving(*range(3, 60), *range(94, 100)))
    evaluation(run.eval("trained"), solving(*range(trained)))
    search(run.eval("base"), solving(*range(60)))
    search(run.eval("trained"))
    report = build_report([tmp_path])
    assert report.shown.verdict == "expanded"
    assert any("may rest on that" in each for each in report.warnings) == is_named
