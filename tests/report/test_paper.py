import csv
import re
import shutil
import subprocess

import pytest

import rl
from rl.report import build_report
from rl.report.charts import verdict_panels
from rl.report.paper_tables import render_csv, render_latex
from rl.results.labels import short_names
from tests.report.suites import write_suite

LABELS = ["_base $5 & 100% #1", r"=SUM(1) \input{x} β→~^<b>|--`"]
BENCHMARKS = ["[1] {a}", "* b"]


@pytest.fixture(scope="module")
def report(tmp_path_factory):
    return build_report([write_suite(tmp_path_factory.mktemp("suite"), LABELS, BENCHMARKS)])


def test_labels_stand_as_typed_in_every_table_and_legend(report):
    own = report.benchmarks["* b"]
    tables = [table for section in own.sections for table in section.tables]
    charts = [
        *verdict_panels(own),
        *(chart for section in own.sections for chart in section.charts),
    ]
    texts = [cell for table in tables for cell in table.header]
    texts += [series.label for chart in (*charts, *report.paper.panels) for series in chart.series]
    assert all(texts.count(label) > 3 for label in LABELS)
    assert not [text for text in texts if re.fullmatch(r"(base|trained)\b.*", text)]
    assert f"We compared {LABELS[1]} with {LABELS[0]}" in report.paper.methods
    assert "vLLM, with top-p 0.95" in report.paper.methods


def test_the_csv_has_the_figures_and_no_formula(report):
    base, trained, *_ = csv.DictReader(render_csv(report.paper).splitlines())
    own = report.benchmarks[BENCHMARKS[0]].to_json()
    assert (base["model"], trained["model"]) == (LABELS[0], f"'{LABELS[1]}")
    assert float(trained["pass_at_k"]) == pytest.approx(own["pass_at_k"]["trained"]["16"], abs=1e-6)
    assert float(trained["change_at_1_low"]) == pytest.approx(own["band"]["1"][0], abs=1e-6)
    assert (base["verdict"], trained["verdict"]) == ("", own["headline"])


@pytest.mark.skipif(not shutil.which("pdflatex"), reason="there is no pdflatex on PATH")
def test_the_latex_table_compiles(report, tmp_path):
    (tmp_path / "table.tex").write_text(render_latex(report.paper), encoding="utf-8")
    paper = (
        r"\documentclass{article}\usepackage{booktabs}\begin{document}\input{table}\end{document}"
    )
    (tmp_path / "paper.tex").write_text(paper)
    command = ["pdflatex", "-halt-on-error", "-interaction=nonstopmode", "paper.tex"]
    done = subprocess.run(command, cwd=tmp_path, capture_output=True, errors="replace")
    assert done.returncode == 0, done.stdout


def test_an_unfinished_benchmark_is_left_out_and_still_allowed_for(tmp_path):
    write_suite(tmp_path, [], ["A", "B"], problems=4)
    shutil.rmtree(tmp_path / "benchmarks/B/eval/trained")
    report = rl.load(tmp_path).to_json()
    assert list(report["benchmarks"]) == ["A"] and report["benchmarks"]["A"]["allowed_for"] == 2
    assert "B is unfinished" in report["warnings"][0]
    assert "its own page says how" in report["next_step"]
    with pytest.raises(rl.UserError, match="needs 2 different names"):
        rl.load(tmp_path, labels=["one"])


def test_default_labels_are_as_short_as_tells_them_apart():
    assert short_names(["Qwen/Qwen2.5-7B", "runs/a/model"]) == ["Qwen2.5-7B", "a"]
    assert short_names(["x/a/step-5/actor", "x/b/step-5/actor"]) == ["a/step-5", "b/step-5"]
    assert len(set(short_names(["a", "a"]))) == 2
