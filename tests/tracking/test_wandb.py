import logging
import os
import random
import re
import signal
import socket
import subprocess
import sys
import time
from pathlib import Path
from unittest.mock import MagicMock

import numpy as np
import pytest
import wandb
import yaml
from typer.testing import CliRunner

from rl.cli.main import app
from rl.core.store.files import read_json, read_rows
from rl.core.store.layout import RunFolder
from rl.core.tracking import tracking
from rl.core.tracking.background import SETTINGS
from rl.core.tracking.mode import RUN_VARIABLES, choose_mode
from rl.core.tracking.settings import Wandb
from rl.core.types import UserError
from rl.study.lock import locked
from rl.study.recipes.load import load_recipe
from tests.tracking.offline import segments

KEY = "hush" * 10

# A user's script, which is left to exit by itself. It is given a recipe and a signal.
SERVICE_FAULT = """
import sys, time, psutil, rl.core.tracking
from pathlib import Path
from rl.study.recipes.load import load_recipe
from rl.core.store.layout import RunFolder
rl.core.tracking.FINISH_SECONDS = 1
recipe = load_recipe(sys.argv[1], ["wandb.mode=offline"])
with rl.core.tracking.tracking(recipe) as tracker:
    tracker.start()
    while not list(Path(recipe.out).glob("wandb/offline-run-*/*.wandb")):
        time.sleep(0.05)
    (service,) = psutil.Process().children()
    print(service.pid, flush=True)
    service.send_signal(int(sys.argv[2]))
    for step in range(2000):
        tracker.step(RunFolder.at(recipe.out), {"step": step, "text": "x" * 1000}, [])
"""


@pytest.fixture(autouse=True)
def no_key(monkeypatch, tmp_path):
    for name in ("WANDB_MODE", "WANDB_API_KEY", "WANDB_IDENTITY_TOKEN_FILE", "WANDB_BASE_URL"):
        monkeypatch.delenv(name, raising=False)
    for name in RUN_VARIABLES:
        monkeypatch.delenv(name, raising=False)
    monkeypatch.setenv("NETRC", str(tmp_path / "netrc"))
    monkeypatch.setenv("WANDB_CONFIG_DIR", str(tmp_path))


@pytest.fixture
def stand_in(monkeypatch):
    """A `wandb.init` that connects nowhere."""
    monkeypatch.setattr(wandb, "init", init := MagicMock())
    init.return_value.url = "the run's page"
    return init


@pytest.fixture
def unlimited(tiny_recipe, monkeypatch):
    """The tiny recipe, without its `sampling.max_tokens`, which the first batch settles at 7."""
    monkeypatch.setattr("rl.study.length._one_limit", lambda *_: 7)
    keys = yaml.safe_load(Path(tiny_recipe).read_text())
    del keys["sampling"]["max_tokens"]
    Path(tiny_recipe).write_text(yaml.safe_dump(keys))
    return tiny_recipe


def command(*words):
    result = CliRunner().invoke(app, words, catch_exceptions=False)
    assert result.exit_code == 0
    return result


def test_a_run_is_logged_offline_and_resumes_under_its_id(tiny_recipe, tmp_path):
    out = tmp_path / "run"
    result = command("run", tiny_recipe, "train.steps=2", "wandb.project=sums")
    assert f"wandb sync {out}/wandb/offline-run-*" in result.stderr
    assert "wandb failed" not in result.stderr and "wandb" not in result.stdout
    command("run", tiny_recipe, "wandb.project=sums")
    command("run", tiny_recipe, "wandb.project=sums")  # nothing to do, so no third segment

    first, second = segments(out)
    runs = {(each.of("run")[0].run_id, each.of("run")[0].project) for each in (first, second)}
    assert runs == {(read_json(out / "wandb.json")["id"], "sums")}
    assert second.config["train"]["steps"] == 4
    rewards = first.column("train/reward") + second.column("train/reward")
    assert rewards == [row["reward"] for row in read_rows(out / "metrics.jsonl")]
    assert set(second.column("train/step")) == {3, 4}
    assert ("train/*", "train/step") in [(m.glob_name, m.step_metric) for m in second.of("metric")]
    for key in ("train", "base", "trained"):
        assert {"problem", "gold", "text", "correct"} <= second.table(f"samples/{key}")[0].keys()

    report = read_json(out / "report.json")
    curve = {str(r["k"]): r["pass@k"] for r in second.table("pass@k_table") if r["model"] == "base"}
    assert curve == report["pass_at_k"]["base"]
    assert second.summary["verdict"] == report["verdict"]
    (artifact,) = (each for each in second.of("artifact") if each.type == "report")
    kept = {entry.path: Path(entry.local_path) for entry in artifact.manifest.contents}
    assert kept["report.html"].read_bytes() == (out / "report.html").read_bytes()
    assert kept["report.html"].is_relative_to(out)
    assert second.of("exit")[0].exit_code == 0

    plain = tmp_path / "plain"
    command("train", tiny_recipe, f"out={plain}", "wandb.mode=disabled")
    assert not list(plain.glob("wandb*"))
    weights = "model/model.safetensors"
    assert (plain / weights).read_bytes() == (out / weights).read_bytes()


def by_name(out):
    found = {}
    for segment in segments(out):
        found.setdefault(segment.of("run")[0].display_name, []).append(segment)
    return found


def test_arms_and_seeds_are_runs_of_one_group_and_earlier_steps_are_filled_in(unlimited, tmp_path):
    out = tmp_path / "run"
    words = ["arms={slow: {train.lr: 1.0e-4}, short: {sampling.max_tokens: 4}}", "train.steps=2"]
    words += ["eval.samples=2", "eval.base_tries=0", "eval.reach=false"]
    command("train", unlimited, *words, "seeds=[1]", "wandb.mode=disabled")
    assert "wandb failed" not in command("run", unlimited, *words, "seeds=[1, 2]").stderr
    runs = by_name(out)
    (top,) = runs.pop("run")[-1:]
    assert top.summary["sentence"] == read_json(out / "report.json")["sentence"]
    assert not top.column("train/reward")
    assert len(runs) == 4
    for arm, rate, length in (("slow", 1e-4, 7), ("short", 1e-3, 4)):
        for seed in (1, 2):
            folder, own = out / arm / f"seed-{seed}", runs[f"run/{arm}/seed-{seed}"]
            rewards = [reward for each in own for reward in each.column("train/reward")]
            assert rewards == [row["reward"] for row in read_rows(folder / "metrics.jsonl")]
            config = own[-1].config
            assert (config["arm"], config["seed"], config["train"]["lr"]) == (arm, seed, rate)
            assert config["sampling"]["max_tokens"] == length
            assert own[-1].summary["sentence"] == read_json(folder / "report.json")["sentence"]
            assert own[-1].table("samples/trained")
    records = [each.of("run")[0] for each in segments(out)]
    assert len({each.run_id for each in records}) == 5
    (group,) = {each.run_group for each in records}
    assert group.startswith("run-")


def test_a_copied_arm_is_logged_and_arms_resume_in_the_users_group(
    tiny_recipe, tmp_path, monkeypatch
):
    monkeypatch.setenv("WANDB_RUN_GROUP", "mine")
    for steps in (1, 2):
        command("train", tiny_recipe, "arms={a: {}, copy: {}}", f"train.steps={steps}")
    runs = by_name(tmp_path / "run")
    assert runs.keys() == {"run/a", "run/copy"}
    for own in runs.values():
        assert [each.column("train/step") for each in own] == [[1], [2]]
        ((_, group),) = {(each.of("run")[0].run_id, each.of("run")[0].run_group) for each in own}
        assert group == "mine"


def test_system_metrics_are_logged_and_the_machine_is_not_described(
    tiny_recipe, tmp_path, monkeypatch
):
    monkeypatch.setattr(sys, "argv", ["my_script.py", "--my-flag"])
    monkeypatch.setitem(SETTINGS, "x_stats_sampling_interval", 0.1)
    with socket.create_server(("127.0.0.1", 0)) as metadata:
        address = f"http://127.0.0.1:{metadata.getsockname()[1]}"
        monkeypatch.setitem(SETTINGS, "x_stats_coreweave_metadata_base_url", address)
        with tracking(load_recipe(tiny_recipe)) as tracker:
            tracker.start()
            tracker.wandb.submit(lambda _: time.sleep(1))
        metadata.setblocking(False)
        with pytest.raises(BlockingIOError):
            metadata.accept()
    (segment,) = segments(tmp_path / "run")
    assert "proc.memory.rssMB" in {item.key for each in segment.of("stats") for item in each.item}
    assert not segment.of("environment") and not segment.of("run")[0].host
    assert not list(segment.folder.glob("files/*"))
    sent = "".join(map(str, segment.records))
    assert "my-flag" not in sent and "my_script" not in sent


def test_a_hacked_reward_raises_one_alert_across_resumes_and_reaches_the_report(
    tiny_recipe, tmp_path
):
    out, hack = tmp_path / "run", tmp_path / "hack.py"
    hack.write_text("def short(response, problem):\n    return 5 - len(response)\n")
    words = [tiny_recipe, f"reward.custom={hack}:short", "train.lr=1e-2", "train.save_every=99"]
    words += ["train.prompts=16", "eval.samples=2", "eval.base_tries=0"]
    said = [
        command(name, *words, f"train.steps={steps}").stderr
        for name, steps in (("train", 8), ("train", 18), ("run", 20))
    ]
    assert [each.count("Warning: Possible reward hacking") for each in said] == [0, 1, 0]
    sent = [alert.text for each in segments(out) for alert in each.of("alert")]
    report = read_json(out / "report.json")
    assert sent == [f"{a['title']} at step {a['step']}. {a['text']}" for a in report["alerts"]]
    assert "Possible reward hacking at step" in (out / "report.html").read_text()


def test_an_evaluation_is_logged(tiny_recipe, tmp_path):
    for _ in range(2):
        command("eval", tiny_recipe)
    (segment,) = segments(tmp_path / "run")
    assert "base/pass@16" in segment.summary
    assert len(segment.table("samples/base")) == 6


@pytest.mark.parametrize("name", ["train", "eval"])
def test_the_config_holds_the_settled_length(name, unlimited, tmp_path):
    command(name, unlimited, "train.steps=1", "eval.samples=2")
    (segment,) = segments(tmp_path / "run")
    record = read_json(tmp_path / "run" / ("run.json" if name == "train" else "eval.json"))
    settled = record.get("recipe", record)["sampling"]["max_tokens"]
    assert segment.config["sampling"]["max_tokens"] == settled == 7


def test_the_config_holds_the_length_of_each_benchmark(unlimited, tmp_path):
    sums = "name: arithmetic, digits: 1"
    command("eval", unlimited, f"benchmarks={{a: {{{sums}}}, b: {{{sums}}}}}", "eval.samples=2")
    (segment,) = segments(tmp_path / "run")
    for label in "ab":
        settled = read_json(tmp_path / f"run/benchmarks/{label}/eval.json")["sampling"]
        assert segment.config["benchmarks"][label]["sampling.max_tokens"] == settled["max_tokens"]


def test_a_refused_command_starts_nothing(tiny_recipe, tmp_path):
    with pytest.raises(UserError, match="Cannot load"):
        command("run", tiny_recipe, f"model={tmp_path}")
    command("train", tiny_recipe, "wandb.mode=disabled")
    with pytest.raises(UserError, match="another recipe"):
        command("run", tiny_recipe, "train.lr=0.5")
    with locked(tmp_path / "run"), pytest.raises(UserError, match="Another process"):
        command("run", tiny_recipe)
    assert not list(tmp_path.glob("run/wandb*"))


@pytest.mark.slow
def test_two_ranks_log_once_and_a_signal_finishes_the_run(tiny_recipe, tmp_path):
    out, words = tmp_path / "run", ["launch", "--ranks=2", "train", tiny_recipe, "train.steps=9999"]
    with subprocess.Popen(
        [sys.executable, "-m", "rl", *words], stdout=subprocess.PIPE, start_new_session=True
    ) as process:
        deadline = time.monotonic() + 120
        while not list(read_rows(out / "metrics.jsonl")) and time.monotonic() < deadline:
            assert process.poll() is None
            time.sleep(0.1)
        os.killpg(process.pid, signal.SIGTERM)
        assert process.communicate(timeout=120)[0] == b""
    (segment,) = segments(out)
    steps = len(list(read_rows(out / "metrics.jsonl")))
    assert len(segment.column("train/reward")) == steps
    assert (out / f"checkpoints/step-{steps}").exists()
    assert segment.of("exit")[0].exit_code == 1


@pytest.mark.parametrize("call", ["init", "log", "finish"])
@pytest.mark.parametrize("hangs", [False, True])
def test_a_failure_warns_once_and_training_ends(call, hangs, stand_in, tiny_recipe, monkeypatch):
    def fault(*_, **__):
        if hangs:
            time.sleep(600)
        raise OSError(f"refused {KEY}")

    (stand_in if call == "init" else getattr(stand_in.return_value, call)).side_effect = fault
    monkeypatch.setenv("WANDB_API_KEY", KEY)
    monkeypatch.setattr("rl.core.tracking.FINISH_SECONDS", 1)
    result = command("train", tiny_recipe, "wandb.mode=offline")
    assert result.stderr.count("wandb failed") == 1
    assert "hush" not in result.stderr
    assert Path(result.stdout.strip(), "model.safetensors").exists()


def test_a_missing_wandb_only_warns(tiny_recipe, monkeypatch, capsys):
    monkeypatch.setitem(sys.modules, "wandb", None)
    with tracking(load_recipe(tiny_recipe)) as tracker:
        tracker.start()
    assert capsys.readouterr().err.count("wandb failed") == 1


@pytest.mark.parametrize("number", [signal.SIGKILL, signal.SIGSTOP], ids=["dead", "hung"])
def test_the_process_exits_whatever_became_of_the_service(number, tiny_recipe, tmp_path):
    script = [sys.executable, "-c", SERVICE_FAULT, tiny_recipe, str(int(number))]
    out, err = tmp_path / "out", tmp_path / "err"
    try:
        with out.open("w") as stdout, err.open("w") as stderr:
            subprocess.run(script, stdout=stdout, stderr=stderr, timeout=60, check=True)
    finally:
        if number == signal.SIGSTOP:
            os.kill(int(out.read_text()), signal.SIGKILL)
    assert err.read_text().count("wandb failed") == 1
    assert "Traceback" not in err.read_text()


def process_state():
    return (
        (sys.stdout, sys.stdout.write, sys.stderr, sys.exit, sys.excepthook, wandb.run),
        [signal.getsignal(number) for number in signal.valid_signals()],
        (logging.root.level, list(logging.root.handlers), dict(os.environ)),
        (random.getstate(), np.random.get_state()[1].tolist(), np.random.get_state()[2]),
    )


def track_a_step(recipe):
    before = process_state()
    with tracking(recipe) as tracker:
        tracker.start()
        tracker.step(RunFolder.at(recipe.out), {"step": 1, "reward": 0.5}, [{"text": "7"}])
    assert process_state() == before


def test_the_host_and_its_own_wandb_run_are_left_alone(tiny_recipe, tmp_path, monkeypatch, capfd):
    wandb.teardown()  # it keeps the environment that it first saw, as in an earlier test
    recipe = load_recipe(tiny_recipe, ["wandb.mode=offline"])
    track_a_step(recipe)
    monkeypatch.setenv("WANDB_PROJECT", "set-afterwards")
    monkeypatch.setenv("WANDB_DATA_DIR", str(tmp_path / "data"))
    for name in ("exit", "excepthook"):  # the user's run replaces them for good
        monkeypatch.setattr(sys, name, getattr(sys, name))
    try:
        with wandb.init(mode="offline", dir=tmp_path) as users_run:
            track_a_step(recipe)
            wandb.log({"loss": 3})
            assert (wandb.run, users_run.project) == (users_run, "set-afterwards")
    finally:
        wandb.teardown()
    (users,) = segments(tmp_path)
    assert (users.column("loss"), users.column("train/reward")) == ([3], [])
    assert [each.column("train/reward") for each in segments(tmp_path / "run")] == [[0.5], [0.5]]
    out, err = capfd.readouterr()
    assert not out and "wandb failed" not in err


def test_with_a_key_it_asks_to_resume_online(stand_in, tiny_recipe, monkeypatch, capsys):
    monkeypatch.setenv("WANDB_API_KEY", KEY)
    with tracking(load_recipe(tiny_recipe, ["wandb.entity=team"])) as tracker:
        tracker.start()
    expected = {"mode": "online", "resume": "allow", "entity": "team", "run_name": "run"}
    assert stand_in.call_args.kwargs["settings"].items() >= expected.items()
    assert "hush" not in str(stand_in.call_args)
    assert "the run's page" in capsys.readouterr().err


def test_a_login_alone_sends_nothing_and_no_file_holds_a_secret(tiny_recipe, tmp_path, monkeypatch):
    out, token = tmp_path / "run", "quiet" * 8
    (out / "figures").mkdir(parents=True)
    (out / "figures/unpublished.png").write_text("The user's own.")
    (tmp_path / "netrc").write_text(f"machine 127.0.0.1 login user password {KEY}")
    monkeypatch.setenv("WANDB_API_KEY", KEY)
    monkeypatch.setenv("HF_TOKEN", token)
    monkeypatch.setattr(sys, "argv", ["my_script.py", f"--token={token}"])
    with socket.create_server(("127.0.0.1", 0)) as server:
        monkeypatch.setenv("WANDB_BASE_URL", f"http://127.0.0.1:{server.getsockname()[1]}")
        result = command("run", tiny_recipe, "train.steps=2", "eval.samples=2")
        server.setblocking(False)
        with pytest.raises(BlockingIOError):  # no connection is waiting
            server.accept()
    assert "unless you set wandb.mode=online" in result.stderr
    (segment,) = segments(out)
    (artifact,) = (each for each in segment.of("artifact") if each.type == "report")
    sent = {entry.path for entry in artifact.manifest.contents}
    assert "figures/pass-at-k.svg" in sent and "figures/unpublished.png" not in sent
    files = [path for path in out.rglob("*") if path.is_file()]
    assert not [path for path in files if re.search(b"hushhush|quietquiet", path.read_bytes())]


def test_the_choice_of_mode(monkeypatch, tmp_path):
    assert choose_mode(Wandb()) == choose_mode(Wandb(mode="online")) == "offline"
    (tmp_path / "netrc").write_text(f"machine elsewhere login user password {KEY}")
    assert choose_mode(Wandb(mode="online")) == "offline"
    (tmp_path / "netrc").write_text(f"machine api.wandb.ai login user password {KEY}")
    assert choose_mode(Wandb()) == "offline"
    for key in ("mode", "project", "entity", "name"):
        assert choose_mode(Wandb(**{key: "online"})) == "online"
    monkeypatch.setenv("WANDB_PROJECT", "sums")
    assert choose_mode(Wandb()) == "online"
    (tmp_path / "settings").write_text("[default]\nmode = offline\n")
    assert choose_mode(Wandb()) == "offline"
    for given, mode in {"disabled": "disabled", "online": "online", "ofline": "offline"}.items():
        monkeypatch.setenv("WANDB_MODE", given)
        assert choose_mode(Wandb()) == mode
    assert choose_mode(Wandb(mode="disabled")) == "disabled"
