import json

import pytest

from rl.core.store.files import write_json, write_rows
from rl.core.store.layout import EvalFolder, RunFolder
from rl.core.types import UserError
from rl.methods.scratchpads.counting import SAMPLES_READ
from rl.methods.scratchpads.tries import TRY_RATES
from rl.tasks.arithmetic import Arithmetic
from rl.tasks.countdown import Countdown
from rl.verdict.report import build_report, write_report
from tests.report.studies import study
from tests.traces.written import written

PROBLEMS = Arithmetic(digits=(2, 4), size=20).problems("test")


def evaluation(root, respond, n=4, probe=(), problems=PROBLEMS, **record):
    """`respond` gives the text of a problem's numbered sample, and any other fields."""
    folder = EvalFolder(root)
    rows = []
    for problem in problems:
        for number in range(n):
            text, fields = respond(problem, number)
            usual = {"correct": True, "tokens": 9, "finish": "stop", "answer": problem.gold}
            rows.append({"problem_id": problem.id, "sample": number, "text": text} | usual | fields)
    write_rows(folder.samples, rows)
    write_rows(
        folder.problems,
        ({"problem_id": p.id, "problem": p.text, "gold": p.gold, "tags": p.tags} for p in problems),
    )
    write_json(folder.record, {"format": 1, "model": root.name} | record)
    if probe:
        write_rows(folder.root / "probe.jsonl", probe)
    return root


def careless(problem, number):
    text = written(problem, style="compact")
    first = text.splitlines()[1]
    if number == 0:  # the right answer from a wrong step
        return text.replace(first, f"{first}0", 1), {}
    if number == 1:
        return "<scratch>\n" + f"{first}\n" * 40, {"correct": False, "finish": "length"}
    return text, {}


def careful(problem, number):
    return written(problem, style="compact", slips=number % 2, checks=1), {}


def prose(problem, number):
    if number % 2:
        return f"I add the two numbers.\nThe answer is {problem.gold}.", {}
    doubt = f"The answer is {problem.gold if number else 1}. Wait, let me check."
    return f"{doubt}\nSo \\boxed{{{1 if number else problem.gold}}}", {"correct": not number}


def bare(problem, number):
    return f"<answer>{problem.gold}</answer>", {}


def probe_rows():
    for problem in PROBLEMS:
        row = {"problem_id": problem.id, "text": "", "answer": "", "follows": None}
        yield row | {"edit": "intact", "correct": True, "changed": False}
        yield row | {"edit": "cut", "correct": True, "changed": False}
        for follows in (True, True, True, False):
            yield row | {"edit": "corrupt", "correct": False, "changed": True, "follows": follows}


def reported(*paths):
    return json.loads(json.dumps(build_report(paths).to_json(), allow_nan=False))


def test_our_traces_are_measured_exactly(tmp_path):
    base, trained = evaluation(tmp_path / "a", careless), evaluation(tmp_path / "b", careful)
    found = reported(base, trained)["controller"]
    rates = ("checks", "backtracks", "switches", "loops", "stops", "exact")
    assert [found["base"][key] for key in rates] == [0, 0, 0, 0.25, 0.75, 1]
    assert [found["trained"][key] for key in rates] == [1, 0.5, 0, 0, 1, 1]
    assert found["trained"]["corrections"] == found["trained"]["wrong_to_right"] == 120
    change = found["change"]["backtracks"]
    assert 0 < change["low"] < change["mean"] == 0.5 < change["high"]
    assert [curve["1"] for curve in found["sound"]["pass_at_k"].values()] == [0.5, 1]
    lengths = found["thinking_length"]["trained"]
    assert lengths["2 digits"] < lengths["4 digits"]


def test_free_text_is_approximate_and_has_no_sound_pass_at_k(tmp_path):
    report = build_report([evaluation(tmp_path / "a", prose)])
    found = report.to_json()["controller"]
    counted = ("checks", "backtracks", "exact", "corrections", "wrong_to_right", "right_to_wrong")
    assert [found["base"][key] for key in counted] == [0.5, 0.5, 0, 40, 20, 20]
    assert found["sound"] is None and found["change"] == {}
    (section,) = (each for each in report.sections if "controller" in each.data)
    assert "approximate" in section.paragraphs[0]


@pytest.mark.parametrize("respond", [prose, bare])
def test_only_a_model_that_writes_our_format_has_sound_pass_at_k(tmp_path, respond):
    base, trained = evaluation(tmp_path / "a", respond), evaluation(tmp_path / "b", careful)
    sound = reported(base, trained)["controller"]["sound"]
    assert list(sound["pass_at_k"]) == ["trained"] and sound["band"] is None


def test_bare_answers_have_no_section(tmp_path):
    assert not {"controller", "probe"} & reported(evaluation(tmp_path / "a", bare)).keys()


def test_soundness_counts_every_sample_and_the_prompts_tag(tmp_path):
    def late(problem, number):
        text = written(problem, tag="think").removeprefix("<think>")
        return text, {"correct": number >= SAMPLES_READ}

    found = reported(evaluation(tmp_path / "a", late, n=2 * SAMPLES_READ, opened_tag="<think>"))
    assert found["controller"]["sound"]["pass_at_k"]["base"]["1"] == pytest.approx(0.5)


def test_stops_are_unknown_where_the_file_does_not_say(tmp_path):
    rows = ({"problem_id": p.id, "text": written(p), "correct": True} for p in PROBLEMS)
    write_rows(tmp_path / "theirs.jsonl", rows)
    found = reported(tmp_path / "theirs.jsonl")["controller"]
    assert found["base"]["stops"] is None
    assert found["thinking_length"]["by"] == "accuracy"


def test_the_probe(tmp_path):
    base = evaluation(tmp_path / "a", careless)
    found = reported(base, evaluation(tmp_path / "b", careful, probe=list(probe_rows())))["probe"]
    assert list(found) == ["trained"]
    corrupt, cut = found["trained"]["corrupt"], found["trained"]["cut"]
    assert corrupt["follows"]["low"] < corrupt["follows"]["mean"] == 0.75
    assert corrupt["follows"]["problems"] == len(PROBLEMS)
    assert corrupt["extra_changed"]["low"] > 0 > cut["extra_changed"]["low"]
    assert "follows" not in cut


@pytest.mark.parametrize("flaw", [{"edit": "swap"}, {"changed": "no"}, {"follows": 2}])
def test_a_bad_probe_row_is_refused(tmp_path, flaw):
    path = evaluation(tmp_path / "a", careful, probe=[next(probe_rows()) | flaw])
    with pytest.raises(UserError, match=r"probe\.jsonl, row 1"):
        build_report([path])


def test_both_sections_are_in_the_page_and_the_markdown(tmp_path):
    report = build_report([evaluation(tmp_path / "a", careful, probe=list(probe_rows()))])
    page = write_report(report, tmp_path / "out")
    for text in (page.read_text(), page.with_suffix(".md").read_text()):
        assert "Reasoning behaviours" in text and "Sound reasoning" in text
        assert "changes more often when its reasoning is corrupted." in text
    assert (tmp_path / "out" / "figures" / "thinking-length.svg").exists()


def guessing(checks):
    return lambda puzzle, _: (written(puzzle, style="compact", paths="blind", checks=checks), {})


def test_a_study_tabulates_and_plots_the_tries_of_each_row(tmp_path):
    puzzles = Countdown(operands=(3,), size=12).problems("test")
    logged = dict.fromkeys(TRY_RATES, 0.5) | {"length": 40, "reward": 0.3}
    for name, checks in (("grows", 1), ("control", 0)):
        run = RunFolder(tmp_path / name)
        for role, chance in (("base", 0), ("trained", checks)):
            evaluation(run.eval(role).root, guessing(chance), problems=puzzles)
        write_json(run.record, {"format": 1})
        write_rows(run.metrics, ({"step": step} | logged for step in (1, 2)))
    report = build_report([study(tmp_path, "arms", ["grows", "control"], base=None)])
    (table,) = next(each for each in report.sections if each.title == "Tries").tables
    assert [row[:2] for row in table.rows] == [
        ["grows", "0.00 to 1.00"],
        ["control", "0.00 to 0.00"],
    ]
    for each in (report, report.members["grows"]):
        assert {chart.name for part in each.sections for chart in part.charts} >= set(logged)
