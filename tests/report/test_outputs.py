import json
import re
import subprocess
import sys

import matplotlib
import pytest
from markdown_it import MarkdownIt

from rl.core.types import Problem
from rl.verdict.readers.types import Evaluation, Example, RunResults, Tally
from rl.verdict.report import build_report, print_report, write_report
from rl.verdict.report.charts import verdict_panels
from rl.verdict.report.figures import draw
from rl.verdict.report.markdown import escape
from rl.verdict.report.section import Chart, Series
from rl.verdict.report.write import file_names
from tests.report.hostile import HOSTILE, hostile_pair
from tests.report.studies import report_on


@pytest.fixture
def report(tmp_path):
    return build_report(hostile_pair(tmp_path))


def test_every_file_is_written_beside_the_users_own(report, tmp_path):
    (tmp_path / "figures").mkdir()
    (tmp_path / "figures" / "mine.pdf").touch()
    write_report(report, tmp_path)
    assert (tmp_path / "figures" / "mine.pdf").exists()
    assert json.loads((tmp_path / "report.json").read_text())["problems"] == 60
    html = MarkdownIt("js-default", {"html": True}).render((tmp_path / "report.md").read_text())
    assert not re.search("<(script|a|em|!--)", html)
    images = re.findall('<img src="(.*?)"', html)
    assert images[0] == "figures/pass-at-k.svg"
    assert all((tmp_path / image).with_suffix(".pdf").exists() for image in images)


def test_the_terminal_ends_with_the_verdict(report, capsys):
    print_report(report)
    out = capsys.readouterr().out
    assert out.endswith(
        f"Verdict: inconclusive {report.basis}\n{report.sentence}\n{report.next_step}\n"
    )
    assert "\x1b" not in out


@pytest.mark.parametrize("text", ["1. a", "- a", "# a", "_a_ __b__ top_p", "`a` ~~b~~ &amp; \\*"])
def test_markdown_keeps_text_as_it_is(text):
    html = MarkdownIt("js-default").render(escape(text))
    assert html == f"<p>{text.replace('&', '&amp;')}</p>\n"


@pytest.mark.parametrize("kind", ["line", "bar"])
def test_figures_are_fit_for_a_paper_and_repeatable(kind, figures):
    series = [Series(f"_{HOSTILE}", [0, 1], [0.2, 0.4], low=[0.1, 0.3], high=[0.3, 0.5])]
    panels = [Chart("c", "", "$\\frac{$", HOSTILE, series, kind, x_ticks=[HOSTILE, "b"])]
    drawing = draw(panels)
    assert b"/FontFile2" in drawing["pdf"]
    assert b"/Type3" not in drawing["pdf"]
    assert b'width="243pt"' in drawing["svg"]
    with matplotlib.rc_context({"text.usetex": True, "figure.facecolor": "black"}):
        assert draw(panels) == drawing


def test_another_process_draws_the_same_bytes_and_regrades_without_torch(figures, tmp_path):
    path = tmp_path / "mine.jsonl"
    path.write_text('{"problem_id": "p", "text": "5", "gold": "5"}\n')
    code = (
        "import sys, rl.verdict.report; assert 'matplotlib' not in sys.modules; "
        "from rl.cli.main import app; "
        "app(['report', sys.argv[1], '--regrade', '--out', sys.argv[2]], standalone_mode=False); "
        "assert 'torch' not in sys.modules"
    )
    subprocess.run([sys.executable, "-c", code, path, tmp_path / "there"], check=True)
    here = draw(verdict_panels(build_report([path])))
    for suffix in ("svg", "pdf"):
        assert (tmp_path / f"there/figures/pass-at-k.{suffix}").read_bytes() == here[suffix]


def test_members_get_reports_of_their_own(tmp_path):
    (tmp_path / "t.csv").write_text("id,model,n,c\np,base,4,1\np,a,4,2\np,../a,4,3\n")
    page = write_report(build_report([tmp_path / "t.csv"]), tmp_path / "out").read_text()
    links = re.findall(r'href="\./(.*?)"', page)
    assert links == ["a/report.html", "a-2/report.html"]
    assert all((tmp_path / "out" / link).exists() for link in links)


def test_file_names_stay_in_their_folder():
    names = file_names(["..", "/", "a/b.jsonl", "Figures"], ["figures"])
    assert list(names.values()) == ["model", "model-2", "a-b", "Figures-2"]


def test_a_huge_page_is_cut_fairly_and_says_so(tmp_path, monkeypatch):
    monkeypatch.setattr("rl.verdict.report.page.PAGE_BYTES", 200_000)
    long = "<中\n" * 500 + "so 42"
    problems = {f"p{i}": Problem(f"p{i}", long if i else "short", "42") for i in range(200)}
    tally = Tally(16, 9, examples=[Example(long, right, "42") for right in (True, False) * 2])
    evaluation = Evaluation(tmp_path, dict.fromkeys(problems, tally), problems)
    page = write_report(report_on(RunResults(evaluation, evaluation)), tmp_path).read_text()
    assert 160_000 < len(page.encode()) < 210_000
    assert "texts are cut" in page
    rows = json.loads(re.search('id="problem-data">(.*?)</script>', page)[1])["rows"]
    assert len(rows) == 200
    assert rows[0][:3] == ["p0", "short", "42"]
    assert rows[-1][1].endswith("so 42")
