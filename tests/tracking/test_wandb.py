import json
import os
import signal
import subprocess
import sys
import time
from pathlib import Path

import pytest
from typer.testing import CliRunner

from rl.cli.main import app
from rl.config.load import load_recipe
from rl.config.recipe import Wandb
from rl.core import UserError
from rl.pipeline.folders import locked
from rl.runs.files import read_json, read_rows
from rl.tracking import tracking
from rl.tracking.mode import choose_mode
from tests.tracking.offline import sessions

STAND_IN = """
import json, os, pathlib, time
from unittest.mock import MagicMock
Settings, Table, Artifact, plot = dict, MagicMock(), MagicMock(), MagicMock()
def fails(*_, **__): raise OSError("refused " + os.environ.get("WANDB_API_KEY", ""))
def hangs(*_, **__): time.sleep(600)
def dies(*_, **__): os._exit(9)
def prompts(*_, **__): input("Key: ")
run = MagicMock(url="the run's page")
def init(**options):
    pathlib.Path(__file__).with_name("init.json").write_text(json.dumps(options))
    return run
"""


@pytest.fixture(autouse=True)
def no_key(monkeypatch, tmp_path):
    for name in ("WANDB_MODE", "WANDB_API_KEY", "WANDB_IDENTITY_TOKEN_FILE", "WANDB_BASE_URL"):
        monkeypatch.delenv(name, raising=False)
    monkeypatch.setenv("NETRC", str(tmp_path / "netrc"))
    monkeypatch.setenv("WANDB_CONFIG_DIR", str(tmp_path))


@pytest.fixture
def stand_in(monkeypatch, tmp_path):
    """Puts a wandb that connects nowhere in the worker's way."""

    def install(fault=""):
        (tmp_path / "stand-in").mkdir()
        (tmp_path / "stand-in/wandb.py").write_text(STAND_IN + fault)
        monkeypatch.setenv("PYTHONPATH", str(tmp_path / "stand-in"))

    return install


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
    command("run", tiny_recipe, "wandb.project=sums")  # nothing to do, so no third session

    first, second = sessions(out)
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


def test_seeds_share_a_run_and_earlier_steps_are_filled_in(tiny_recipe, tmp_path):
    command("train", tiny_recipe, "seeds=[1]", "train.steps=2", "wandb.mode=disabled")
    command("run", tiny_recipe, "seeds=[1, 2]", "train.steps=2")
    (session,) = sessions(tmp_path / "run")
    assert not list(tmp_path.glob("run/seed-*/wandb*"))
    for seed in ("seed-1", "seed-2"):
        assert len(session.column(f"{seed}/train/reward")) == 2
        assert session.summary[f"{seed}/verdict"]
        assert session.table(f"{seed}/samples/trained")


def test_an_evaluation_is_logged(tiny_recipe, tmp_path):
    for _ in range(2):
        command("eval", tiny_recipe)
    (session,) = sessions(tmp_path / "run")
    assert "base/pass@16" in session.summary
    assert len(session.table("samples/base")) == 6


def test_a_refusal_starts_nothing(tiny_recipe, tmp_path):
    with pytest.raises(UserError, match="Cannot load"):
        command("run", tiny_recipe, f"model={tmp_path}")
    command("train", tiny_recipe, "wandb.mode=disabled")
    with pytest.raises(UserError, match="another recipe"):
        command("run", tiny_recipe, "train.lr=0.5")
    with locked(tmp_path / "run"), pytest.raises(UserError, match="Another process"):
        command("run", tiny_recipe)
    assert not list(tmp_path.glob("run/wandb*"))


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
    (session,) = sessions(out)
    steps = len(list(read_rows(out / "metrics.jsonl")))
    assert len(session.column("train/reward")) == steps
    assert (out / f"checkpoints/step-{steps}").exists()
    assert session.of("exit")[0].exit_code == 1


@pytest.mark.parametrize(
    "fault",
    [
        "import absent_module",
        "init = fails",
        "init = prompts",
        "init = hangs",
        "run.log = fails",
        "run.log = dies",
        "run.finish = fails",
        "run.finish = hangs",
    ],
)
def test_a_failure_warns_once_and_training_ends(fault, stand_in, tiny_recipe, monkeypatch):
    stand_in(fault)
    monkeypatch.setenv("WANDB_API_KEY", "hush")
    if "hangs" in fault:
        monkeypatch.setattr("rl.tracking.tracker.PATIENCE", 1)
    result = command("train", tiny_recipe, "wandb.mode=offline")
    assert result.stderr.count("wandb failed") == 1
    assert "hush" not in result.stderr
    assert Path(result.stdout.strip(), "model.safetensors").exists()


def test_with_a_key_it_asks_to_resume_online(stand_in, tiny_recipe, tmp_path, monkeypatch, capsys):
    stand_in()
    monkeypatch.setenv("WANDB_API_KEY", "hush")
    with tracking(load_recipe(tiny_recipe, ["wandb.entity=team"])) as tracker:
        tracker.start()
    asked = (tmp_path / "stand-in/init.json").read_text()
    expected = {"mode": "online", "resume": "allow", "entity": "team", "name": "run"}
    assert json.loads(asked).items() >= expected.items()
    assert "hush" not in asked
    assert "the run's page" in capsys.readouterr().err


def test_the_choice_of_mode(monkeypatch, tmp_path):
    assert choose_mode(Wandb()) == choose_mode(Wandb(mode="online")) == "offline"
    (tmp_path / "netrc").write_text("machine elsewhere login user password hush")
    assert choose_mode(Wandb()) == "offline"
    (tmp_path / "netrc").write_text("machine api.wandb.ai login user password hush")
    assert choose_mode(Wandb()) == "online"
    (tmp_path / "settings").write_text("[default]\nmode = offline\n")
    assert choose_mode(Wandb()) == "offline"
    for given, mode in {"disabled": "disabled", "online": "online", "ofline": "offline"}.items():
        monkeypatch.setenv("WANDB_MODE", given)
        assert choose_mode(Wandb()) == mode
    assert choose_mode(Wandb(mode="disabled")) == "disabled"
