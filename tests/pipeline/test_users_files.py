"""No command replaces a file that it did not write, and a refusal leaves nothing behind."""

import json
from pathlib import Path

import pytest
from typer.testing import CliRunner

import rl
from rl.cli.main import app
from rl.core.store.layout import RunFolder
from rl.core.store.ownership import FIELDS, not_ours
from rl.core.store.report_files import discard_report_files, own_report_files
from rl.evaluation import sampling
from rl.study.users_files import check_output

RELEASES = Path(__file__).parents[1] / "release"
MINE = '{"step": 1, "note": "my own"}\n'
QUICK = ["train.steps=1", "eval.samples=2", "eval.reach=false"]


def contents(folder):
    return {path: path.is_file() and path.read_bytes() for path in folder.rglob("*")}


def put(path, text=MINE):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(text)


def assert_refused(call, folder, name):
    before = contents(folder)
    with pytest.raises(rl.UserError, match=name):
        call()
    assert contents(folder) == before


@pytest.fixture
def counts(tmp_path):
    rows = [f"p{i},{model},8,{i % 5}" for model in ("base", "trained") for i in range(10)]
    put(path := tmp_path / "paper/mine.csv", "\n".join(["id,model,n,c", *rows]))
    return path


def test_an_evaluation_does_not_replace_its_input(tiny_recipe, tmp_path, monkeypatch):
    row = {"problem_id": "a", "problem": "1 + 1", "gold": "2", "tags": {}, "source": "my book"}
    put(tmp_path / "data/problems.jsonl", json.dumps(row) + "\n")
    monkeypatch.chdir(tmp_path / "data")
    words = ["task.path=problems.jsonl", "wandb.mode=offline"]
    assert_refused(lambda: rl.evaluate(tiny_recipe, words, out="."), tmp_path, "problems.jsonl")


@pytest.mark.parametrize(
    ("command", "name", "word"),
    [
        *(("train", name, "seed=0") for name in ("rollouts.jsonl", "run.json")),
        *(("train", name, "seed=0") for name in ("failed-batch.jsonl", "wandb.json", ".lock")),
        *(("run", name, "seed=0") for name in ("report.md", "eval/a.py", "snapshots/step-9/a")),
        *(("evaluate", name, "seed=0") for name in ("samples.jsonl", "eval.json", "report.json")),
        ("run", "seed-2/report.html", "seeds=[1, 2]"),
        ("run", "table.tex", "report.labels=[before, after]"),
        ("evaluate", "benchmarks/a/problems.jsonl", "benchmarks.a.name=arithmetic"),
        ("compare", "eval/base/problems.jsonl", "seed=0"),
    ],
)
def test_a_name_that_is_taken_is_refused_before_any_work(
    command, name, word, tiny_recipe, adder, tmp_path
):
    put((out := tmp_path / "run") / name)
    words = [word, "wandb.mode=offline"]

    def call():
        if command == "compare":
            return rl.compare(adder(), adder("qwen2"), words, out=out, recipe=tiny_recipe)
        return getattr(rl, command)(tiny_recipe, words)

    assert_refused(call, out, name.partition("/")[0])


def test_files_that_come_later_are_kept(tiny_recipe, tmp_path):
    out = tmp_path / "run"
    harmless = [
        out / name
        for name in ("log.txt", "counts.csv", "ratings.jsonl", ".trash/a", "figures/mine.png")
    ]
    for path in harmless:
        put(path)
    rl.run(tiny_recipe, QUICK)
    longer = [*QUICK, "train.steps=2"]
    for name in ("rollouts.jsonl", "report.md", "eval/step-1/samples.jsonl"):
        put(out / name)
        assert_refused(lambda: rl.run(tiny_recipe, longer), out, name)
        (out / name).unlink()
    rl.train(tiny_recipe, longer)
    assert [path.read_text() for path in harmless] == [MINE] * len(harmless)
    assert not (out / "report.html").exists()


def test_a_refusal_takes_back_the_folders_that_it_made(tiny_recipe, tmp_path):
    def call():
        rl.evaluate(tiny_recipe, [f"model={tmp_path}"], out=tmp_path / "new/deep")

    assert_refused(call, tmp_path, "Cannot load")


def test_an_evaluation_that_was_killed_before_its_record_resumes(
    tiny_recipe, tmp_path, monkeypatch
):
    def kill(*_):
        raise KeyboardInterrupt

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(sampling, "write_json", kill)
        rl.evaluate(tiny_recipe, QUICK)
    assert not (tmp_path / "run/eval.json").exists()
    assert len(rl.evaluate(tiny_recipe, QUICK).samples()) == 12


def test_a_report_replaces_only_what_a_report_wrote(counts, monkeypatch):
    monkeypatch.chdir(folder := counts.parent)
    for name in ("report.md", "table.tex"):
        put(folder / name)

    def report(*words):
        CliRunner().invoke(app, ["report", counts.name, *words], catch_exceptions=False)

    assert_refused(report, folder, "report.md")
    (folder / "report.md").unlink()
    report()
    assert (folder / "table.tex").read_text() == MINE
    labelled = rl.load(counts, labels=["before", "after"])
    assert_refused(lambda: labelled.save(folder), folder, "table.tex")
    (folder / "table.tex").unlink()
    labelled.save(folder)
    assert "after" in (folder / "report.md").read_text()
    for name in ("table.tex", "figures/pass-at-k.svg"):
        (folder / name).write_text((folder / name).read_text() + "My edit.")
    assert_refused(lambda: labelled.save(folder), folder, "pass-at-k.svg.*table.tex")


def test_a_report_without_its_digests_is_still_ours(counts, tmp_path, figures):
    folder = RunFolder(tmp_path / "out")
    rl.load(counts, labels=["before", "after"]).save(folder.root)
    folder.report_digests.unlink()
    written = {path for path in folder.root.rglob("*") if path.is_file()}
    put(folder.figure("mine", "svg"), "<svg/>")
    assert set(own_report_files(folder)) == written
    put(folder.report("md"), "# My notes\n")
    assert set(own_report_files(folder)) == written - {folder.report("md")}


def test_an_edit_to_a_report_without_its_digests_is_kept(counts, tmp_path, figures):
    folder, result = RunFolder(tmp_path / "out"), rl.load(counts, labels=["before", "after"])
    result.save(folder.root)
    folder.report_digests.unlink()
    edited = folder.table("tex").read_text() + "% my caption\n"
    put(folder.table("tex"), edited)
    result.save(folder.root)
    discard_report_files(folder)
    assert [path.read_text() for path in folder.root.glob("stale-*/table.tex")] == [edited]


def test_an_evaluations_report_without_its_digests_is_still_ours(tiny_recipe, tmp_path, figures):
    rl.evaluate(tiny_recipe, QUICK)
    folder = RunFolder(tmp_path / "run")
    written = set(own_report_files(folder))
    folder.report_digests.unlink()
    assert set(own_report_files(folder)) == written > {folder.report("html")}


def test_all_that_the_releases_wrote_is_ours():
    stored = [path for path in RELEASES.rglob("*") if path.name in FIELDS]
    assert stored and not not_ours(stored)
    for report in RELEASES.rglob("report.json"):
        check_output(report.parent)
    suite = RunFolder(RELEASES / "kinds-2/compared")
    tables = {*map(suite.table, ("csv", "md", "tex")), suite.methods}
    assert tables < set(own_report_files(suite))
