"""A real one-node Slurm on loopback. It needs root, and Debian's slurm-wlm and munge."""

import json
import os
import shutil
import socket
import subprocess
import tempfile
import time
from contextlib import ExitStack
from pathlib import Path

import pytest

pytestmark = [
    pytest.mark.slow,
    pytest.mark.skipif(
        not (shutil.which("slurmctld") and shutil.which("munged") and os.geteuid() == 0),
        reason="it needs root, slurm-wlm and munge",
    ),
]

CONFIG = """\
ClusterName=test
SlurmctldHost={host}(127.0.0.1)
SlurmctldPort={ports[0]}
SlurmdPort={ports[1]}
CommunicationParameters=NoInAddrAny,NoCtldInAddrAny
SlurmUser=root
AuthInfo=socket={home}/munge,cred_expire=5
StateSaveLocation={home}/state
SlurmdSpoolDir={home}/spool
SlurmctldPidFile={home}/slurmctld.pid
SlurmdPidFile={home}/slurmd.pid
ProctrackType=proctrack/linuxproc
SlurmdParameters=config_overrides
SelectType=select/cons_tres
SchedulerParameters=sched_interval=2
PreemptType=preempt/partition_prio
PreemptMode=REQUEUE
ReturnToService=2
NodeName={host} NodeAddr=127.0.0.1 CPUs=4 RealMemory=16000
PartitionName=low Nodes=ALL Default=YES PriorityTier=1
PartitionName=high Nodes=ALL PriorityTier=2
"""


def output(*command):
    return subprocess.run(command, capture_output=True, text=True).stdout


def wait_for(condition, seconds=240):
    end = time.monotonic() + seconds
    while not condition():
        assert time.monotonic() < end, output("scontrol", "show", "job")
        time.sleep(0.5)


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as free:
        return free.getsockname()[1]


@pytest.fixture
def cluster(monkeypatch):
    with ExitStack() as held:
        home = Path(held.enter_context(tempfile.TemporaryDirectory()))  # a socket's path is short

        def start(*command):
            daemon = held.enter_context(subprocess.Popen(list(map(str, command))))
            held.callback(daemon.terminate)

        (home / "key").write_bytes(os.urandom(64))
        host, ports = socket.gethostname().split(".")[0], (free_port(), free_port())
        (home / "slurm.conf").write_text(CONFIG.format(home=home, host=host, ports=ports))
        monkeypatch.setenv("SLURM_CONF", str(home / "slurm.conf"))
        files = {"socket": "munge", "key-file": "key", "pid-file": "pid", "seed-file": "seed"}
        start("munged", "--foreground", "--force", *(f"--{k}={home / v}" for k, v in files.items()))
        wait_for((home / "munge").exists, 30)
        start("slurmctld", "-D")
        start("slurmd", "-D")
        wait_for(lambda: "idle" in output("sinfo", "--noheader"), 60)
        held.callback(output, "scancel", "--user=root")
        yield


def test_a_job_is_pre_empted_runs_out_of_time_and_resumes_each_time(
    cluster, tiny_recipe, rlvr, tmp_path
):
    # Each step waits for as long as a file says, which lets the test decide when things happen.
    (tmp_path / "pace").write_text("1")
    (tmp_path / "slow.py").write_text(
        "import time\ndef reward(response, problem):\n"
        f"    time.sleep(float(open({str(tmp_path / 'pace')!r}).read()) / 32)\n    return 0\n"
    )
    keys = ["train.steps=200", "train.save_every=1000", "reward.custom=slow.py:reward"]
    job = ["--slurm", "--cpu", "--ranks", 1, "--margin", 10, "train", tiny_recipe, *keys]
    assert rlvr("launch", *job, env=os.environ | {"SBATCH_TIMELIMIT": "1"}).returncode == 0
    metrics, log = tmp_path / "run" / "metrics.jsonl", tmp_path / "rlvr-run-1.out"

    def has_restarted(times):
        return f"Restarts={times}" in output("scontrol", "show", "job", "1")

    wait_for(lambda: metrics.exists() and metrics.read_text())
    output("sbatch", "--partition=high", "--cpus-per-task=4", "--output=/dev/null", "--wrap=true")
    wait_for(lambda: has_restarted(1))
    wait_for(lambda: has_restarted(2))
    (tmp_path / "pace").write_text("0")
    output("scontrol", "update", "job=1", "TimeLimit=10")
    wait_for(lambda: has_restarted(2) and "COMPLETED" in output("scontrol", "show", "job", "1"))
    assert log.read_text().count("resuming at step") == 2
    assert [json.loads(line)["step"] for line in metrics.open()] == list(range(1, 201))
    assert (tmp_path / "run" / "model" / "config.json").exists()
