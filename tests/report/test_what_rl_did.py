import json
import math
from dataclasses import replace

import pytest

from rl.core.store.files import read_rows, write_json, write_rows
from rl.core.store.layout import EvalFolder
from rl.verdict.readers.types import Evaluation, RunResults, Tally
from rl.verdict.report import build_report, write_report
from rl.verdict.report.problem_table import problem_table
from tests.report.hostile import hostile_pair
from tests.report.studies import report_on

MARKED = ["<b>", "😀", "rare", ""]
LONG = f"😀 <b>😀 {'x' * 3000} rare."


def counted(solved, kind="", samples=1):
    solved = range(solved) if isinstance(solved, int) else solved
    tallies = {f"p{i}": Tally(samples, samples * (i in solved)) for i in range(400)}
    record = {"control": {"kind": kind}} if kind else {}
    return Evaluation(None, tallies, record=record, label=f"sharpened ({kind})")


@pytest.mark.parametrize(
    ("trained", "greedy", "power", "verdict", "words"),
    [
        (200, 120, 200, "only sharpened", "(power) has pass@1 0.500"),
        (200, 300, 120, "only sharpened", "(greedy) has pass@1 0.750"),
        (200, 100, 120, "more than sharpened", "(power) has pass@1 0.300"),
        (200, 100, range(60, 260), "not settled", "is not settled"),
        (40, 100, 120, "no gain", ""),
        (10, 100, 10, "no gain", ""),
    ],
)
def test_the_sharpened_base_gives_a_verdict_in_words(trained, greedy, power, verdict, words):
    controls = [
        counted(greedy, "greedy"),
        counted(power, "power", 2),
    ]
    results = RunResults(counted(40, samples=8), counted(trained, samples=8), controls=controls)
    found = report_on(results).to_json()["sharpened"]
    assert found["verdict"] == verdict and words in found["sentence"]
    assert ("95% band" in found["sentence"]) == bool(words)
    assert "sharpened" not in report_on(replace(results, trained=None)).to_json()


@pytest.fixture
def pair(tmp_path):
    """Each problem's first trained sample is `LONG`, and its KL is 2 nats."""
    before, after = hostile_pair(tmp_path)
    folder = EvalFolder(after)
    samples = list(read_rows(folder.samples))
    write_rows(folder.samples, [r | {"text": LONG} if r["sample"] == 0 else r for r in samples])
    end = len(LONG)
    marks = [[2, 5, 0.3, 1], [5, 6, 0.05, 3], [1500, 1501, 0.2, None]]
    marks += [[end - 5, end - 1, 0.001, 40], [end, end, 0.2, 2]]
    row = {"temperature": 1.0, "log_ratios": [1.0, 3.0], "tokens": 20, "parting": 4, "samples": 8}
    row |= {"ranked": [mark[2:] for mark in marks if mark[3]], "shown": {LONG: marks}}
    ids = [each["problem_id"] for each in read_rows(folder.problems)]
    write_rows(folder.root / "divergence.jsonl", [row | {"problem_id": id_} for id_ in ids])
    root = tmp_path / "run"
    (root / "eval").mkdir(parents=True)
    before.rename(root / "eval/base")
    after.rename(root / "eval/trained")
    return root


def test_the_excess_is_taken_where_the_counts_set_a_floor(pair):
    found = build_report([pair]).to_json()["divergence"]
    assert found["kl"] == {"mean": 2, "low": 2, "high": 2, "problems": 60}
    lost, gained = math.log(8 / 7), 5 / 8 * math.log(5 / 2) + 3 / 8 * math.log(3 / 6)
    assert found["excess"]["problems"] == 54
    assert found["excess"]["mean"] == pytest.approx(2 - (3 * lost + 51 * gained) / 54)
    assert (found["in_top_3"], found["rare"]) == (0.75, 0.25)


def test_greedy_samples_give_no_kl_and_a_damaged_row_is_left_out(pair):
    folder = EvalFolder(pair / "eval/trained")
    write_json(folder.record, {"format": 1, "sampling": {"temperature": 0}})
    first, *rest = read_rows(folder.root / "divergence.jsonl")
    write_rows(folder.root / "divergence.jsonl", [first | {"ranked": "x"}, [], *rest])
    found = build_report([pair]).to_json()["divergence"]
    assert (found["kl"], found["tokens"]) == (None, 59 * 20)


@pytest.mark.parametrize("budget", [10**6, 60_000, 15_000])
def test_marks_follow_their_tokens_within_the_pages_budget(pair, budget):
    report = build_report([pair])
    (marked,) = (section.marks for section in report.sections if section.marks)
    table = problem_table(report.top.shown, marked, budget)
    assert len(table.json.encode()) <= budget
    for row in json.loads(table.json)["rows"]:
        base, trained = row[4]
        assert all(len(sample) == 3 for sample in base[2])
        _, text, _, marks = trained[2][0]
        assert {text[start:end] for start, end, *_ in marks} <= set(MARKED)
        assert len(marks) == 4 or "marks at most" in table.note


def test_the_page_marks_tokens_as_text_and_not_by_colour_alone(pair, browser):
    address, complaints = write_report(build_report([pair]), pair).as_uri(), []
    page = browser.new_page(viewport={"width": 390, "height": 844}, offline=True)
    page.on("console", lambda message: complaints.append(message.text))
    page.on("pageerror", complaints.append)
    page.goto(address)
    page.click("#problems > summary")
    page.locator(".opener").first.click()
    tokens = page.locator(".side.trained mark")
    assert tokens.all_text_contents() == MARKED
    assert tokens.nth(2).get_attribute("title").endswith("probability 0.001, rank 40")
    lines = "all => all.map(each => getComputedStyle(each).borderBottomStyle)"
    assert tokens.evaluate_all(lines) == ["dotted", "solid", "double", "dotted"]
    assert page.locator(".legend .token").evaluate_all(lines) == ["dotted", "solid", "double"]
    assert page.locator(".side.trained pre").first.text_content().endswith("x rare.")
    assert page.locator(".side.base mark, .sample b").count() == 0
    assert page.evaluate("document.documentElement.scrollWidth") <= 390
    assert complaints == []
