"""What would count twice, what would set K alone, and samples graded under two rules."""

import json
import random

import pytest

from rl.core.store.files import write_json, write_rows
from rl.core.store.layout import EvalFolder, RunFolder
from rl.core.store.samples import SampleRow
from rl.core.types import UserError
from rl.verdict.readers import ReadOptions, read_results
from rl.verdict.report import build_report
from tests.report.studies import search


def saved(path, rows):
    write_rows(path, rows)
    return path


def counts(path):
    evaluation = read_results([path]).base
    return {id_: (t.samples, t.correct) for id_, t in evaluation.tallies.items()}


def warnings(*paths, **options):
    """With the lesser notes."""
    return "\n".join(remark.text for remark in build_report(paths, **options).remarks)


def prose(report):
    return " ".join(text for section in report.sections for text in section.paragraphs)


def listed(problem, copy, seed, chance=0.4):
    rng = random.Random(seed)
    grades = [rng.random() < chance for _ in range(8)]
    texts = [str(problem if right else -1) for right in grades]
    text = f"What is {' ' * copy}{problem}?"
    return {"id": f"{problem}/{copy}", "problem": text, "responses": texts, "correct": grades}


def samples(seed=0, problems=40, n=8, texts=10**9):
    rng = random.Random(seed)
    drawn = ((p, rng.randrange(texts)) for p in range(problems) for _ in range(n))
    return [{"problem_id": f"q{p}", "text": str(t), "correct": t % 3 == 0} for p, t in drawn]


def test_copies_under_other_ids_count_once(tmp_path):
    once = saved(tmp_path / "a.jsonl", [listed(p, 0, p) for p in range(20)])
    many = saved(tmp_path / "b.jsonl", [listed(p, c, p) for c in (2, 0, 1) for p in range(20)])
    assert counts(many) == counts(once)
    assert "60 ids" in warnings(many) and "as copies" in warnings(many)


def test_fresh_samples_under_other_ids_are_pooled_even_where_some_agree(tmp_path):
    rows = [listed(p, c, 10 * p + c, chance=0.03) for p in range(100) for c in range(3)]
    found = counts(saved(tmp_path / "a.jsonl", rows))
    assert {n for n, _ in found.values()} == {24} and len(found) == 100
    assert sum(c for _, c in found.values()) == sum(sum(row["correct"]) for row in rows)


def test_one_text_with_two_gold_answers_is_two_problems(tmp_path):
    rows = [listed(1, copy, 0) | {"gold": str(copy)} for copy in range(2)]
    assert len(counts(saved(tmp_path / "a.jsonl", rows))) == 2


@pytest.mark.parametrize(("second", "expected"), [(3, (8, 3)), (5, (16, 8))])
def test_a_table_of_counts_that_repeats_a_problem(tmp_path, second, expected):
    path = tmp_path / "counts.csv"
    path.write_text(f"id,question,n,c\na,Why?,8,3\nb,Why?,8,{second}\nc,How?,8,3\n")
    assert counts(path) == {"a": expected, "c": (8, 3)}


def test_a_repeated_sample_id_is_refused(tmp_path):
    rows = [row | {"sample": at % 8} for at, row in enumerate(samples())]
    with pytest.raises(UserError, match=r"line 321: sample 0 of problem 'q0' .* Delete the copy"):
        counts(saved(tmp_path / "samples.jsonl", rows + rows[:1]))


@pytest.mark.parametrize("texts", [10**9, 2])
def test_a_pasted_file_with_no_sample_ids_is_warned_of(tmp_path, texts):
    rows = samples(texts=texts)
    assert "each of its samples 3 times" in warnings(saved(tmp_path / "pasted.jsonl", rows * 3))
    assert "each of its samples" not in warnings(saved(tmp_path / "once.jsonl", rows))


def test_a_short_problem_is_named_and_does_not_set_k(tmp_path):
    path = tmp_path / "counts.csv"
    rows = "".join(f"q{p},32,{p % 9},32,{p % 7}\n" for p in range(50))
    path.write_text(f"id,base_n,base_c,rl_n,rl_c\n{rows}odd,32,1,2,1\n")
    for k, expected in ((None, (32, 50)), (2, (2, 51))):
        found = build_report([path], k=k).to_json()
        assert (found["k"], found["problems"]) == expected
    assert '"odd" has 2' in warnings(path) and "only the" not in warnings(path)


def test_nothing_solved(tmp_path):
    path = tmp_path / "counts.csv"
    path.write_text("id,n,base_c,rl_c\na,8,0,0\nb,8,0,0\n")
    assert "Nothing was ever solved" in warnings(path)


def ours(root, text="It is 4.", finish="stop", correct=True, tokens=1, right=16, **record):
    folder = EvalFolder(root)
    rows = (
        SampleRow(f"q{p}", s, text, correct and s < right, tokens, finish, "4").to_json()
        for p in range(40)
        for s in range(16)
    )
    write_rows(folder.samples, rows)
    problems = ({"problem_id": f"q{p}", "problem": f"Sum {p}", "gold": "4"} for p in range(40))
    write_rows(folder.problems, problems)
    write_json(folder.record, {"format": 1, "samples": 16} | record)
    return root


CUT, STRICT = "A pen costs 4 and a book costs", {"truncated": "wrong"}


def test_two_rules_are_refused_until_both_are_graded_again(tmp_path):
    old = ours(tmp_path / "old", CUT, "length")
    new = ours(tmp_path / "new", CUT, "length", correct=False, grading=STRICT)
    with pytest.raises(UserError, match=r"different rules.*--regrade"):
        build_report([old, new])
    found = build_report([old, new], options=ReadOptions(regrade=True)).to_json()
    assert found["pass_at_k"]["base"]["1"] == found["pass_at_k"]["trained"]["1"] == 0
    harmless = ours(tmp_path / "whole", grading={"truncated": "graded"})
    assert "grading.truncated" not in warnings(harmless, new)
    assert "count as right, some perhaps by a last number" in warnings(old)
    marked = ours(tmp_path / "marked", "\\boxed{4}, and so", "length")
    assert "truncated" not in warnings(marked, options=ReadOptions(regrade=True))


@pytest.mark.parametrize(("rare", "said"), [(True, "count as wrong"), (False, "count as right")])
def test_a_share_of_truncated_samples_that_rounds_to_zero_is_left_out(tmp_path, rare, said):
    folder = EvalFolder(ours(tmp_path / "run", samples=64))
    rows = (
        SampleRow(f"q{p}", s, f"{CUT} {s}", rare == (p + s == 0), 1, "length", "4").to_json()
        for p in range(40)
        for s in range(64)
    )
    write_rows(folder.samples, rows)
    found = warnings(folder.root)
    assert said in found
    assert found.count("truncated") == 1


def test_another_tools_cut_off_sample_needs_a_marked_answer(tmp_path):
    row = {"problem_id": "a", "gold": "4", "finish_reason": "length"}
    rows = [row | {"text": CUT}, row | {"text": "\\boxed{4}, and so"}]
    assert counts(saved(tmp_path / "theirs.jsonl", rows)) == {"a": (2, 1)}


def test_truncation_is_noted_at_the_best_settings_and_in_a_control(tmp_path):
    run = RunFolder(tmp_path)
    write_json(run.record, {"format": 1, "controls": ["other"]})
    for name in ("base", "trained"):
        ours(run.eval(name).root)
    ours(run.eval("other").root, CUT, "length", correct=False, control={"label": "a prompt"})
    search(run.eval("base"), best=[0])
    search(run.eval("trained"))
    ours(run.eval("base").root / "best", CUT, "length", correct=False)

    report = build_report([run.root])
    assert any("the base were truncated" in each.text for each in report.remarks)
    assert any("a control (a prompt) were truncated" in each for each in report.notes)


def test_what_a_better_prompt_has_mended_is_not_warned_of(tmp_path):
    run = RunFolder(tmp_path)
    ours(run.eval("base").root)
    ours(run.eval("trained").root, "", correct=False)
    assert "No sample of the trained model is right" in warnings(tmp_path)
    assert "are empty" in warnings(tmp_path)
    search(run.eval("base"))
    search(run.eval("trained"), best=[0])
    ours(run.eval("trained").root / "best")
    assert build_report([tmp_path]).warnings == []


def test_a_model_that_writes_five_times_as_long_meets_five_samples(tmp_path):
    base = ours(tmp_path / "a", tokens=10, right=4)
    report = build_report([base, ours(tmp_path / "b", tokens=50, right=6)])
    found = json.loads(json.dumps(report.to_json()))
    equal = found["tokens"]["equal"]
    assert equal["k"] == {"base": [5, 10, 15], "trained": [1, 2, 3]}
    assert equal["pass_at_k"]["base"][0] == pytest.approx(found["pass_at_k"]["base"]["5"])
    assert equal["band"][0][1] < 0
    assert "the base is ahead with 5 samples of the base against 1 sample" in prose(report)


def test_equal_tokens_between_whole_samples_and_beyond_all_of_them(tmp_path):
    long, short = ours(tmp_path / "a", tokens=25, right=4), ours(tmp_path / "b", tokens=10, right=4)
    found = build_report([long, short]).to_json()
    curve = found["pass_at_k"]["trained"]
    halfway = (curve["2"] + curve["3"]) / 2
    assert found["tokens"]["equal"]["pass_at_k"]["trained"][0] == pytest.approx(halfway)
    report = build_report([short, ours(tmp_path / "c", tokens=1000)])
    assert report.to_json()["tokens"]["equal"] is None and "cannot be compared" in prose(report)
