import os
import re
import shlex
import sys
import time
from pathlib import Path

import pytest
from typer.testing import CliRunner

from rl.cli.launch import slurm, torchrun
from rl.cli.main import app
from rl.core.faults import DEADLINE, Stopped
from rl.core.types import UserError
from rl.study.recipes.load import load_recipe
from tests.running import train_recipe

AWKWARD = "prompt.template=$(touch x) 'a' {problem}\n#SBATCH --nodes=9"


def test_a_dry_run_prints_the_command_with_text_kept_as_text(rlvr):
    words = ["--nodes", 2, "--node", 1, "--ranks", 8, "--address", "head:7", "quickstart", AWKWARD]
    printed = shlex.split(rlvr("launch", "--dry-run", *words).stdout)
    assert {"--nnodes=2", "--node-rank=1", "--master-port=7", "--nproc-per-node=8"} < set(printed)
    assert printed[-3:] == ["run", "quickstart", AWKWARD]


@pytest.mark.parametrize(
    ("words", "message"),
    [
        (["quickstart", "train.stpes=1"], "Did you mean steps?"),
        (["--nodes", 2, "quickstart"], "--address"),
        (["--slurm", "quickstart"], "--ranks"),
        (["--slurm", "--ranks", 8, "quickstart", "train.trl.beta=0.1"], "Set train.kl"),
        (["train"], "Name a recipe"),
    ],
)
def test_a_mistake_is_refused_before_anything_starts(words, message, rlvr):
    result = rlvr("launch", *words)
    assert result.returncode == 2
    assert message in result.stderr


@pytest.mark.parametrize(("sent", "requeued"), [("USR1", True), ("TERM", False)])
def test_the_slurm_job_waits_for_the_save_and_requeues_when_out_of_time(
    sent, requeued, rlvr, tiny_recipe, tmp_path
):
    """Slurm's commands are stand-ins; the batch script is run as it is."""
    stand_ins = {
        "sbatch": "cat > job.sh; exec bash job.sh",
        "scontrol": 'if [ "$1" = show ]; then echo head; echo other; else echo "$@" > requeued; fi',
        "squeue": "echo $(($(date +%s) + 1000))",
        "scancel": 'kill -TERM "$(cat step)"',
        "srun": f"""printf '%s\\0' "$@" > words; echo $RLVR_DEADLINE > deadline; echo $$ > step
            echo "$PATH" > path
            trap 'sleep 0.3; touch saved; exit 143' TERM
            sleep 0.2; kill -{sent} $PPID; [ {sent} = TERM ] && kill -TERM $$
            for _ in $(seq 100); do sleep 0.1; done""",
    }
    for name, body in stand_ins.items():
        (tmp_path / name).write_text(f"#!/usr/bin/env bash\n{body}\n")
        (tmp_path / name).chmod(0o755)
    variables = os.environ | {"PATH": f"{tmp_path}:{os.environ['PATH']}", "SLURM_JOB_ID": "7"}
    job = ["launch", "--slurm", "--nodes", 2, "--ranks", 8, tiny_recipe, AWKWARD]
    result = rlvr(*job, "--cpu", env=variables)
    assert 300 < int((tmp_path / "deadline").read_text()) - time.time() <= 400
    assert result.returncode == 143
    assert (tmp_path / "saved").exists()
    assert (tmp_path / "requeued").exists() is requeued
    words = (tmp_path / "words").read_text().split("\0")[:-1]
    assert words[-5:] == ["--address", "head:29500", "run", tiny_recipe, AWKWARD]
    assert "#SBATCH --requeue" in (tmp_path / "job.sh").read_text()
    assert (tmp_path / "path").read_text().startswith(f"{Path(sys.executable).parent}:")


def dry_run(*words, ranks=2):
    words = ["launch", "--slurm", "--dry-run", f"--ranks={ranks}", *map(str, words)]
    return CliRunner().invoke(app, words, catch_exceptions=False).stdout


def resources(script):
    return dict(re.findall(r"(?m)^#SBATCH --([\w-]+)=(.*)", script))


def test_the_script_names_its_job_log_time_and_memory(tiny_recipe, tmp_path, monkeypatch):
    asked = resources(dry_run(tiny_recipe, f"out={tmp_path}/my run%\n#SBATCH --nodes=9"))
    assert (asked["job-name"], asked["output"]) == ("rlvr-my-run-SBATCH---nodes-9", "%x-%j.out")
    assert (asked["time"], asked["mem"]) == ("04:00:00", "96G")
    offloading = resources(dry_run(tiny_recipe, "train.sharding=zero3-offload"))
    assert offloading["mem"] == "97G"
    monkeypatch.setenv("SBATCH_TIMELIMIT", "2-00")
    monkeypatch.setenv("SBATCH_MEM_PER_GPU", "100G")
    asked = resources(dry_run("eval", tiny_recipe))
    assert (asked["time"], asked["mem-per-gpu"], asked.get("mem")) == ("2-00", "100G", None)
    assert not (tmp_path / "run").exists()


@pytest.mark.parametrize(
    ("command", "word"),
    [
        *((command, "model=./absent") for command in ("run", "train", "eval")),
        *((command, "task.path=absent.jsonl") for command in ("run", "eval")),
        *((command, "benchmarks.a.path=absent.jsonl") for command in ("run", "eval")),
        ("run", "reward.custom=absent.py:score"),
        ("run", "arms.a.model=./absent"),
        ("run", "train={algorithm: distill, teacher: ./absent}"),
        ("run", "stages.teach={kind: sft, sft.data: absent.jsonl}"),
        ("eval", "task.name=absent.py:problems"),
    ],
)
def test_a_job_with_a_missing_input_is_refused(command, word, tiny_recipe, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    with pytest.raises(UserError, match="absent"):
        dry_run(command, tiny_recipe, word)


def test_what_a_stage_will_make_is_not_missing(tiny_recipe, adder):
    stages = "stages={teach: {kind: sft}, rl: {kind: grpo}}"
    assert "srun" in dry_run(tiny_recipe, "model=new", stages, "benchmarks.a.name=arithmetic")
    assert "srun" in dry_run("compare", adder(), adder("qwen2"), "--recipe", tiny_recipe)
    with pytest.raises(UserError, match="absent"):
        dry_run("compare", adder(), "./absent", "--recipe", tiny_recipe)


def test_a_job_never_holds_gpus_that_its_torch_cannot_use(monkeypatch):
    monkeypatch.setattr(slurm.shutil, "which", lambda name: name)
    monkeypatch.setattr("torch.version.cuda", None)
    with pytest.raises(UserError, match="has no CUDA"):
        slurm.submit("", on_cpu=False)
    monkeypatch.setenv("SLURM_GPUS_ON_NODE", "8")
    with pytest.raises(UserError, match="can use none"):
        torchrun.start(torchrun.Cluster(8), [], on_cpu=False)
    for on_cpu in (True, False):
        script = slurm.batch_script(torchrun.Cluster(8), [], 600, on_cpu)
        assert ("--gpus-per-node=8" in script) != on_cpu


def test_training_saves_in_place_of_a_step_that_would_pass_the_deadline(tiny_recipe, monkeypatch):
    monkeypatch.setenv(DEADLINE, str(time.time()))
    with pytest.raises(Stopped) as stop:
        train_recipe(recipe := load_recipe(tiny_recipe))
    assert f'"$status" = {128 + stop.value.signal_number}' in slurm.batch_script(
        torchrun.Cluster(1), [], 600, True
    )
    assert recipe.folder.checkpoint_steps() == [1]
