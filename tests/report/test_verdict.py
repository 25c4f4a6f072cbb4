"""The one verdict: where it is shown, what it leaves out, and when there is none."""

import csv
import html
import json
import re

import pytest
from typer.testing import CliRunner

import rl
from rl.cli.main import app
from rl.core.store.files import write_json, write_rows
from rl.core.store.layout import RunFolder
from rl.core.store.samples import SampleRow
from rl.study.model_card import write_model_cards
from rl.study.plan import plan
from rl.study.recipes.load import load_recipe
from rl.verdict.report.markdown import escape
from rl.verdict.statistics.novelty import BASE_TRIES
from tests.report.studies import N, evaluation, further_tries, leaf, search, study

# The base never solves the first four problems in its own samples, and the trained model does.
BASE, TRAINED = [0] * 4 + [4] * 56, [12] * 60
FAILED = (BASE_TRIES - N, 0)


def command(*words):
    done = CliRunner().invoke(app, ["report", *map(str, words)], catch_exceptions=False)
    assert done.exit_code == 0, done.output
    return done.output


def pair(root, base=BASE, trained=TRAINED):
    run = RunFolder(root)
    evaluation(run.eval("base"), base)
    evaluation(run.eval("trained"), trained)
    return run


def from_counts(run):
    command(run.root)
    return rl.load(run.root / "counts.csv").to_json()


@pytest.fixture(scope="module")
def expanded(tmp_path_factory):
    """Three problems are new, the base solves a fourth at last, and a fifth is open."""
    run = RunFolder(leaf(tmp_path_factory.mktemp("expanded")))
    pair(run.root, base=[0] * 5 + [4] * 55)
    further_tries(run.eval("base"), {"p0": FAILED, "p1": FAILED, "p2": FAILED, "p3": (20, 1)})
    search(run.eval("base"))
    search(run.eval("trained"))
    return run


def test_every_output_has_the_same_verdict(expanded):
    out = command(expanded.root, "--label", "before", "--label", "after")
    found, result = json.loads(expanded.report("json").read_text()), rl.load(expanded.root)
    sentence, new = found["sentence"], found["new"]
    assert found["verdict"] == result.verdict == "expanded"
    assert (new["problems"], new["open"], new["tries"]) == (["p0", "p1", "p2"], ["p4"], 4096)
    assert sentence.startswith(f"Between {new['low']:.1%} and {new['high']:.1%} of problems")
    assert sentence.count(". ") == 1
    assert "Verdict: expanded " in out and sentence in out
    page = expanded.report("html").read_text()
    assert "<h1>Expanded<" in page and html.unescape(page).count(sentence) == 1
    assert expanded.report("md").read_text().startswith("# Expanded ")
    assert "<h3>Expanded " in result._repr_html_() and sentence in repr(result)
    _, row = csv.DictReader(expanded.table("csv").read_text().splitlines())
    assert (row["verdict"], float(row["new_low"])) == ("expanded", round(new["low"], 6))
    assert all("expanded" in expanded.table(kind).read_text() for kind in ("md", "tex"))

    expanded.model.mkdir()
    write_model_cards(plan(load_recipe("quickstart", ["model=org/tiny", f"out={expanded.root}"])))
    card = (expanded.model / "README.md").read_text()
    assert escape(f"The verdict is expanded. {sentence}") in card

    again = rl.load(expanded.root / "counts.csv").to_json()
    assert (again["verdict"], again["new"]) == ("expanded", new)


def test_the_summary_is_short_and_the_page_leads_with_the_new_problems(expanded):
    assert len(command(expanded.root).split()) <= 200
    page = expanded.report("html").read_text()
    assert page.count("<section") <= 8
    titles = ["New problems", "By difficulty", "Checkpoints", "Training", "More evidence"]
    assert re.findall("<h2>(.*?)</h2>", page) == titles
    assert page.count("base: 0 of 4,096 correct") == page.count("trained: 12 of 16 correct") == 3
    folded = re.findall("<summary>(.*?)</summary>", page)
    assert len(set(folded)) == len(folded)
    assert "pass@k under the recipe" not in page  # here those are the main figure's curves


def test_inconclusive_names_the_open_problems_and_the_command(tmp_path):
    run = pair(tmp_path)
    out = command(run.root)
    assert "Verdict: inconclusive" in out and "4 problems are open: p0, p1, p2 and p3." in out
    assert "`rlvr run`" in out and "eval.base_tries=4096" in out
    assert "<h2>Open problems</h2>" in run.report("html").read_text()
    further_tries(run.eval("base"), {f"p{i}": (20, 1) for i in range(4)})
    found = rl.load(run.root).to_json()
    assert (found["verdict"], found["new"]["open"], found["next_step"]) == ("reweighted", [], None)


def test_imported_samples_are_settled_in_the_way_that_the_report_says(tmp_path):
    def imported(tries):
        rows = [f"p{i},{N if c else tries},{c},{N},12" for i, c in enumerate(BASE)]
        (tmp_path / "t.csv").write_text("\n".join(["id,base_n,base_c,rl_n,rl_c", *rows]))
        return rl.load(tmp_path / "t.csv").to_json()

    found = imported(N)
    assert (found["verdict"], found["new"]["open"]) == ("inconclusive", ["p0", "p1", "p2", "p3"])
    assert all(text in found["next_step"] for text in ("p0, p1", "`rlvr compare", "up to 4,096"))
    found = imported(BASE_TRIES)
    assert found["verdict"] == "expanded"
    assert "no prompt search" in found["warnings"][0]


@pytest.mark.parametrize(
    ("before", "after", "why", "words"),
    [
        ({"weights": {"model": "a"}}, {"weights": {"model": "a"}}, "same weights", "same weights"),
        (
            {"sampling": {"temperature": 1.0}},
            {"sampling": {"temperature": 0.3}},
            "same weights",
            "0.233 for the first and 0.750 for the second",
        ),
        (
            {"grading": {"tolerance": 0}},
            {"grading": {"tolerance": 0.1}},
            "different grading",
            "graded under different rules",
        ),
        ({"verifiers": [1]}, {"verifiers": [2]}, "different grading", "--regrade"),
    ],
)
def test_what_says_nothing_of_training_gets_no_verdict(tmp_path, before, after, why, words):
    run = RunFolder(tmp_path)
    evaluation(run.eval("base"), BASE, **before)
    evaluation(run.eval("trained"), TRAINED, **after)
    apart = rl.load(run.eval("base").root, run.eval("trained").root).to_json()
    for found in (apart, from_counts(run)):
        assert (found["verdict"], found["new"], found["no_verdict"]) == (None, None, why)
        assert words in found["sentence"] and found["pass_at_k"]["trained"]["1"] == 0.75
    assert "<h1>No verdict<" in run.report("html").read_text()


@pytest.mark.parametrize(("seen", "verdict", "problems"), [(4, "reweighted", 66), (70, None, 70)])
def test_problems_that_were_trained_on_are_left_out_and_counted(tmp_path, seen, verdict, problems):
    run = pair(tmp_path, [0] * 4 + [4] * 66, [12] * 70)
    write_rows(run.eval("trained").trained_on, ({"problem_id": f"p{i}"} for i in range(seen)))
    for found in (rl.load(run.root).to_json(), from_counts(run)):
        assert (found["verdict"], found["problems"], found["trained_on"]) == (
            verdict,
            problems,
            seen,
        )
        assert "trained on" in " ".join([found["sentence"], *found["warnings"]])
    browsed = re.search('id="problem-data">(.*?)</script>', run.report("html").read_text())[1]
    assert len(json.loads(browsed)["rows"]) == problems


def test_stopped_counts_are_marked_and_kept_out_of_the_usual_formula(tmp_path):
    """Each problem has 4 successes in 16 samples, and then its eighth at try 20."""
    run = pair(tmp_path, [4] * 60, [4] * 60)
    for role in ("base", "trained"):
        folder = run.eval(role).to_max_k
        rows = (
            SampleRow(f"p{i}", s, "7", True, 1, "stop", None) for i in range(60) for s in range(4)
        )
        write_rows(folder.samples, (row.to_json() for row in rows))
        write_json(folder.record, {"format": 1, "stops_at_success": 8, "max_k": 64})
    first, again = rl.load(run.root).to_json(), from_counts(run)
    for key in ("verdict", "new", "pass_at_k", "band", "pass_hat_k", "accuracy_histogram"):
        assert again[key] == first[key]
    curve = first["pass_at_k"]["base"]
    assert (curve["1"], curve["64"]) == pytest.approx((7 / 19, 1))
    assert first["pass_hat_k"]["base"]["1"] == pytest.approx(4 / 16)
    row = next(csv.DictReader((run.root / "counts.csv").read_text().splitlines()))
    assert (row["n"], row["base_correct"], row["base_stopped_count"]) == ("16", "4", "7 of 19")
    with pytest.raises(rl.UserError, match="would give a wrong pass@k"):
        rl.load(run.eval("base").to_max_k.root)


def test_seeds_are_expanded_only_if_each_is(tmp_path):
    study(tmp_path, "seeds", ["seed-1", "seed-2"], controls=[])
    evaluation(RunFolder(tmp_path).eval("base"), BASE)
    further_tries(RunFolder(tmp_path).eval("base"), {f"p{i}": FAILED for i in range(4)})
    evaluation(RunFolder(tmp_path / "seed-1").eval("trained"), TRAINED)
    evaluation(RunFolder(tmp_path / "seed-2").eval("trained"), BASE)
    found = rl.load(tmp_path).to_json()
    assert [seed["verdict"] for seed in found["comparisons"]] == ["expanded", "not expanded"]
    assert found["verdict"] == found["over_seeds"]["verdict"] == "inconclusive"
    assert "The seeds disagree" in found["next_step"]


def test_no_fact_is_taken_from_a_label(tmp_path):
    run = pair(tmp_path)
    evaluation(run.eval("other"), TRAINED, control={"label": "the sharpened base (greedy)"})
    write_json(run.record, {"format": 1, "controls": ["other"]})
    plain = rl.load(run.root).to_json()
    swapped = rl.load(run.root, labels=["trained", "base"]).to_json()
    for found in (swapped, from_counts(run)):
        assert "sharpened" not in found
        for key in ("verdict", "new", "pass_at_k", "band", "controls"):
            assert found[key] == plain[key]
