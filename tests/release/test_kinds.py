"""Every kind of folder that the first release made still opens, resumes and reports.

`kinds-1/` holds recipes and what they left, less pages, figures and most checkpoints. It and
`keys-1.json` are never edited or made again: mend the code. These tests use only the commands and
the public names, so that they hold however the modules are arranged.
"""

import json
import re
import shutil
from collections import defaultdict
from contextlib import suppress
from pathlib import Path

import pytest
from matplotlib.figure import Figure

from rl.cli.main import app
from rl.report import build_report

HERE = Path(__file__).parent
FINISHED = ["arms", "seeds", "search", "latent", "lone"]
OUT = Path("moved")
AS_RELEASED = ("eval.fair=false", "eval.base_tries=0")  # which saves most of a tiny run's time
NOT_PROSE = {"gap", "name", "members_are"}
# The stored reports judged by an earlier rule. CHANGELOG.md has the upgrade steps.
OLD_RULE = {"verdict", "verdict_without", "verdict_holds", "problems_needed", "importance"}
# They also took Student's quantile from a series, which was a little low on so few problems.
INTERVALS = re.compile(r"band.*|(.*_)?(low|high)")
# What a resumed folder may gain, for the present verdict.
GAINED = re.compile(r"further-tries|trained-on\.jsonl|search|(base|trained)-fair-\w+")


class FirstFigure(BaseException):
    """Figures are drawn after all other work, and take most of a tiny run's time."""


def rlvr(command, name, *overrides, out=OUT):
    def stop(*_, **__):
        raise FirstFigure

    with pytest.MonkeyPatch.context() as patch, suppress(FirstFigure):
        patch.setattr(Figure, "__init__", stop)
        assert not app([command, f"{name}.yaml", f"out={out}", *overrides], standalone_mode=False)


def run(name, *overrides, out=OUT):
    rlvr("eval" if name == "lone" else "run", name, *overrides, out=out)


@pytest.fixture(autouse=True)
def elsewhere(tmp_path, monkeypatch):
    """All are copied, as several start from a model in `arms`."""
    monkeypatch.chdir(shutil.copytree(HERE / "kinds-1", tmp_path / "copy"))


def move(name):
    """Gives what the folder holds."""
    Path(name).rename(OUT)
    return work()


def work():
    """All that was drawn or trained. Equal seeds would redo equal bytes, so the time counts too."""
    files = [*OUT.rglob("*.jsonl"), *OUT.rglob("*.safetensors")]
    return {
        path.relative_to(OUT).as_posix(): (path.read_bytes(), path.stat().st_mtime_ns)
        for path in files
        if path.name != "problems.jsonl"  # it costs nothing to write again
    }


def may_be_gained(name):
    return any(map(GAINED.fullmatch, Path(name).parts))


def changed_since(before):
    """Stored files that were changed or lost, and new ones that the verdict does not explain."""
    after = work()
    names = {*before, *(name for name in after if not may_be_gained(name))}
    return {name for name in names if before.get(name) != after.get(name)}


def evaluations():
    found = (*OUT.glob("**/eval/*"), *OUT.rglob("eval.json"))
    return {path for path in found if not may_be_gained(path)}


def rows(path):
    return [json.loads(line) for line in path.read_bytes().splitlines()]


def assert_goes_on(before, name):
    whole_lines = before[name][0].rpartition(b"\n")[0]
    assert (OUT / name).read_bytes().startswith(whole_lines + b"\n")


def assert_whole(name, problems, samples):
    drawn = [(row["problem_id"], row["sample"]) for row in rows(OUT / name)]
    assert len(drawn) == len(set(drawn)) == problems * samples


def figures(value, path=()):
    """Each number and null by its place, with the length of each list that has any."""
    if not OLD_RULE.isdisjoint(path):
        return {}
    if isinstance(value, dict | list):
        found = {}
        for key, each in value.items() if isinstance(value, dict) else enumerate(value):
            found |= figures(each, (*path, key))
        return found | ({(*path, "length"): len(value)} if found and type(value) is list else {})
    return {} if isinstance(value, str) and NOT_PROSE.isdisjoint(path) else {path: value}


def report(folder):
    return json.loads(json.dumps(build_report([folder]).to_json()))


def assert_reports(stored):
    then, now = figures(stored), figures(report(OUT))
    for path, value in then.items():
        is_interval = value and any(INTERVALS.fullmatch(str(key)) for key in path)
        tolerance = {"rel": 0.05, "abs": 0.002} if is_interval else {}
        assert now.get(path, "absent") == pytest.approx(value, **tolerance), path


@pytest.mark.parametrize("name", FINISHED)
def test_a_finished_folder_reports_as_it_did_and_resumes_with_nothing_redone(name):
    before, folders = move(name), evaluations()
    stored = json.loads((OUT / "report.json").read_text())
    assert_reports(stored)
    run(name)
    # Seeds get a new copy of their shared base, once that has had its search.
    copies = {f"seed-{n}/eval/base/samples.jsonl" for n in (0, 1) if name == "seeds"}
    assert changed_since(before) <= copies
    assert all((OUT / copy).read_bytes() == before[copy][0] for copy in copies)
    assert evaluations() == folders
    assert_reports(stored)


def test_the_whole_command_writes_the_page_again():
    move("lone")
    app(["eval", "lone.yaml", f"out={OUT}"], standalone_mode=False)
    assert (OUT / "report.html").exists()


def test_a_half_trained_run_goes_on_from_its_checkpoint():
    before = move("half-trained")
    run("half-trained", *AS_RELEASED)
    assert_goes_on(before, "metrics.jsonl")  # a step that was taken again has other `seconds`
    assert [row["step"] for row in rows(OUT / "metrics.jsonl")] == [1, 2, 3, 4]
    assert changed_since(before) & before.keys() == {"metrics.jsonl"}
    assert (OUT / "model/model.safetensors").exists()
    assert_whole("eval/trained/samples.jsonl", 4, 8)
    assert report(OUT)["k"] == 8


def test_a_half_drawn_evaluation_is_finished():
    before, samples = move("half-drawn"), "eval/trained/samples.jsonl"
    run("half-drawn", *AS_RELEASED)
    assert_goes_on(before, samples)
    assert_whole(samples, 4, 8)
    assert changed_since(before) & before.keys() == {samples}
    assert report(OUT)["k"] == 8


@pytest.mark.parametrize(
    ("name", "samples", "problems"),
    [
        ("lone", "samples.jsonl", 6),
        ("arms", "maxrl/rl/eval/trained/samples.jsonl", 6),
        ("seeds", "seed-1/eval/control-resample/samples.jsonl", 4),
        ("search", "teach/eval/trained/samples.jsonl", 8),
        ("latent", "eval/trained/samples.jsonl", 4),
    ],
)
def test_an_evaluation_tops_up(name, samples, problems):
    before = move(name)
    run(name, "eval.samples=11", *AS_RELEASED)
    assert_whole(samples, problems, 11)
    for changed in changed_since(before) & before.keys():
        assert Path(changed).name in ("samples.jsonl", "reach.jsonl", "ratings.jsonl")
        if changed.endswith("samples.jsonl"):
            assert_goes_on(before, changed)


@pytest.mark.parametrize(
    ("name", "overrides", "metrics", "steps"),
    [("seeds", ["seeds=[0]"], "seed-0/metrics.jsonl", 3), ("latent", [], "metrics.jsonl", 61)],
)
def test_lora_and_latent_checkpoints_train_on(name, overrides, metrics, steps):
    before = move(name)
    rlvr("train", name, f"train.steps={steps}", *overrides)
    assert_goes_on(before, metrics)
    assert len(rows(OUT / metrics)) == steps


@pytest.mark.parametrize("algorithm", ["dapo", "prorl"])
def test_the_preset_weight_of_the_overlong_penalty_is_one(algorithm):
    """Unlike the other presets, it shows only in training."""
    keys = (f"train.algorithm={algorithm}", "train.steps=1", "train.updates=1")
    rlvr("train", "half-drawn", *keys, "sampling.max_tokens=3", out="preset")
    rlvr("train", "half-drawn", *keys, "sampling.max_tokens=3", "reward.overlong=1", out="given")
    (preset,), (given,) = (rows(Path(out, "metrics.jsonl")) for out in ("preset", "given"))
    assert preset["reward"] == given["reward"] < given["accuracy"]


def report_keys(built):
    """Two levels, as deeper ones come and go with the draws. The stored reports hold those."""
    for key, value in built.items():
        yield key
        if isinstance(value, dict) and not key.startswith("by_"):
            yield from (f"{key}.{inner}" for inner in value if not inner.isdigit())
    for member in built.get("comparisons") or ():
        yield from report_keys(member)


def fresh_keys():
    """Runs the recipes into new folders, and gives the keys that each kind of file has."""
    keys = defaultdict(set)
    changes = {
        "lone": [],
        "seeds": [],
        "search": ["model=search/teach/model", "train.steps=2", "train.lr=1e-4"],
        "latent": ["train.steps=4"],
        "half-trained": ["train.algorithm=prorl", "train.updates=2", "train.reset_every=2"],
    }
    for name, overrides in changes.items():
        out = Path("fresh", name)
        run(name, *overrides, *AS_RELEASED, out=out)
        keys["report.json"].update(report_keys(report(out)))
        for path in (*out.rglob("metrics.jsonl"), *out.rglob("samples.jsonl")):
            place = re.sub(r"(budget|ceiling|tuning|control)-[^/]+", r"\1", path.as_posix())
            keys[place.removeprefix("fresh/")].update(*rows(path))
    return keys


def test_fresh_output_has_every_key_that_it_had():
    then, now = json.loads((HERE / "keys-1.json").read_text()), fresh_keys()
    lost = {file: set(keys) - now[file] for file, keys in then.items()}
    assert {file: keys for file, keys in lost.items() if keys} == {}
