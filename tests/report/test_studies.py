import json
import re
import shutil
from statistics import fmean

import pytest

from rl.core import UserError
from rl.report import build_report, print_report, write_report
from rl.report.charts import verdict_panels
from rl.runs.files import write_json, write_rows
from rl.runs.layout import RunFolder
from tests.report.studies import arms_with_seeds, evaluation, leaf, seeds_with_stages, study


def charts(report):
    return {chart.name: chart for section in report.sections for chart in section.charts}


def test_arms_show_the_mean_over_seeds_and_their_agreed_verdict(tmp_path):
    report = build_report([arms_with_seeds(tmp_path)])
    found = report.to_json()
    assert (found["verdict"], found["allowed_for"], found["level"]) == (None, 2, 0.975)
    dapo, seeds = found["summary"][1], found["comparisons"][1]["comparisons"]
    assert (dapo["name"], dapo["seeds"], dapo["rollouts"]) == ("dapo", 3, 320)
    assert dapo["verdict"] == found["comparisons"][1]["verdict"] == "inconclusive"
    after = fmean(seed["pass_at_k"]["trained"]["1"] for seed in seeds)
    assert dapo["pass_at_k"]["trained"]["1"] == pytest.approx(after)
    assert dapo["band"]["16"][0] == min(seed["band"]["16"][0] for seed in seeds)
    assert dapo["final_entropy"] == pytest.approx(fmean(2 / step for step in range(37, 41)))
    for name in ("entropy", "reward", "checkpoints-1", "checkpoints-k"):
        assert [series.label for series in charts(report)[name].series] == ["grpo", "dapo"]
    assert charts(report)["checkpoints-k"].series[0].x == [0, 20, 40]


def test_every_page_is_linked_and_names_the_wider_level(tmp_path, capsys):
    report = build_report([arms_with_seeds(tmp_path, seeds=[1])])
    write_report(report, tmp_path)
    print_report(report)
    assert re.search(r"dapo .*% +inconclusive", capsys.readouterr().out)
    folder = tmp_path
    for name in ("dapo", "seed-1"):
        assert f'href="./{name}/report.html"' in (folder / "report.html").read_text()
        folder /= name
    for path in tmp_path.rglob("report.md"):
        assert "97.5%" in path.read_text()
        assert "95%" not in path.read_text()
    own = json.loads((folder / "report.json").read_text())["band"]["16"]
    assert own == report.to_json()["summary"][1]["band"]["16"]
    assert own[0] < build_report([folder]).to_json()["band"]["16"][0]
    assert list(tmp_path.rglob("counts.csv")) == [tmp_path / "counts.csv"]


def test_a_study_without_a_shared_base_presents_none(tmp_path):
    report = build_report([seeds_with_stages(tmp_path)])
    found = report.to_json()
    assert (found["verdict"], found["k"], found["allowed_for"]) == (None, None, 2)
    assert found["pass_at_k"] == found["evaluations"] == {}
    assert [(row["name"], row["seeds"]) for row in found["summary"]] == [("warm-up", 2), ("rl", 2)]
    titles = [chart.title for name, chart in charts(report).items() if name.startswith("base-")]
    assert titles == ["From base-0", "From base-11 and base-12"]
    alone = build_report([tmp_path / "seed-1" / "rl" / "eval" / "base"]).to_json()
    assert alone.keys() - {"tokens", "diversity"} <= found.keys()


def test_seeds_with_their_own_bases_still_share_a_verdict(tmp_path):
    names = [leaf(tmp_path / f"seed-{seed}", seed, 0.4, base=10 + seed).name for seed in (1, 2)]
    report = build_report([study(tmp_path, "seeds", names, base=None)])
    assert (report.verdict, report.comparisons) == ("inconclusive", 1)
    assert "Settings" not in write_report(report, tmp_path).read_text()
    assert sorted(path.parent.name for path in tmp_path.rglob("counts.csv")) == names


def test_unfinished_members_are_left_out_and_still_allowed_for(tmp_path):
    leaf(tmp_path / "a")
    samples = RunFolder(leaf(tmp_path / "b")).eval("trained").samples
    samples.write_text("".join(samples.read_text().splitlines(keepends=True)[:20]))
    study(tmp_path / "c", "stages", ["one", "two"])
    report = build_report([study(tmp_path, "arms", "abcd", base=None)])
    assert (list(report.members), report.comparisons) == (["a"], 5)
    assert "b is unfinished" in report.warnings[0]
    shutil.rmtree(tmp_path / "a")
    with pytest.raises(UserError, match="no finished member"):
        build_report([tmp_path])


def test_a_supervised_stage_has_a_loss_and_no_entropy(tmp_path):
    write_rows(RunFolder(leaf(tmp_path / "sft")).metrics, [{"step": 30, "loss": 2.0}])
    leaf(tmp_path / "rl")
    found = build_report([study(tmp_path, "stages", ["sft", "rl"])]).to_json()
    assert [row["rollouts"] for row in found["summary"]] == [None, 320]
    assert found["summary"][0]["final_entropy"] is None
    assert found["comparisons"][0]["loss"] == {"30": 2}
    assert found["comparisons"][0]["checkpoints"][-1]["step"] == 30


def test_training_shows_validation_entropy_and_resets(tmp_path):
    report = build_report([leaf(tmp_path)])
    assert charts(report)["validation"].series[0].x == [10, 20, 30, 40]
    assert charts(report)["entropy"].x_marks == report.to_json()["resets"] == [15, 30]
    (training,) = (each for each in report.sections if each.title == "Training")
    assert "after step 15, 30" in training.paragraphs[0]


@pytest.mark.parametrize(
    "record", [{"members": ["."]}, {"members": "ab"}, {"members": ["a"], "members_are": "legs"}]
)
def test_a_bad_list_of_members_is_refused(tmp_path, record):
    write_json(RunFolder(tmp_path).record, {"format": 1} | record)
    with pytest.raises(UserError, match=r"run\.json: `members"):
        build_report([tmp_path])


def test_the_models_of_a_table_are_allowed_for(tmp_path):
    (tmp_path / "t.csv").write_text("id,n,base_c,a_c,b_c,d_c\np,4,1,2,3,4\n")
    report = build_report([tmp_path / "t.csv"])
    assert report.headline == "3 models"
    assert "98.33%, to allow for 3 comparisons" in report.members["a"].scope


@pytest.mark.parametrize(("samples", "named"), [(1, "pass@1"), (4, "pass@1 and pass@4")])
def test_the_chart_of_changes_names_each_k_once(tmp_path, samples, named):
    (tmp_path / "t.csv").write_text(f"id,n,base_c,a_c,b_c\np,{samples},0,1,1\nq,{samples},1,0,1\n")
    chart = verdict_panels(build_report([tmp_path / "t.csv"]))[-1]
    assert chart.title == f"The change in {named}, with 97.5% bands"


def test_a_warning_about_one_seed_names_it(tmp_path):
    names = [leaf(tmp_path / f"seed-{seed}", seed).name for seed in (1, 2)]
    evaluation(RunFolder(tmp_path / "seed-2").eval("trained"), [0] * 60)
    (warning,) = build_report([study(tmp_path, "seeds", names)]).warnings
    assert warning.startswith("seed-2: No sample of the trained model is right")
