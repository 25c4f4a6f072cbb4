"""A Slurm job that saves and goes back in the queue when it is pre-empted or out of time."""

import math
import os
import re
import shlex
import shutil
import signal
import subprocess
import sys
from collections.abc import Sequence
from pathlib import Path

from rl.cli.launch.torchrun import Cluster
from rl.core.faults import DEADLINE
from rl.core.types import UserError

CPUS_PER_RANK = 4
# Gigabytes of the host's memory for each rank. A 7B model's fp32 weights take 30 as they load.
MEMORY_PER_GPU_RANK, MEMORY_PER_CPU_RANK = 48, 8
TIME_LIMIT = "04:00:00"  # the job requeues itself, so a limit that most partitions allow will do
# sbatch's own variables, which take the place of our defaults.
VARIABLES = {
    "SBATCH_JOB_NAME": "job-name",
    "SBATCH_OUTPUT": "output",
    "SBATCH_TIMELIMIT": "time",
    "SBATCH_MEM_PER_NODE": "mem",
    "SBATCH_MEM_PER_CPU": "mem-per-cpu",
    "SBATCH_MEM_PER_GPU": "mem-per-gpu",
}
NO_CUDA = (
    "This environment's torch has no CUDA, so the job would hold GPUs and train on its CPUs. "
    "Install a CUDA build of torch (in a checkout: CUDA=1 scripts/install deepspeed), "
    "or add --cpu for a job with no GPU."
)

SCRIPT = """\
#!/usr/bin/env bash
{resources}
#SBATCH --nodes={nodes}
#SBATCH --ntasks-per-node=1
{gpus}#SBATCH --cpus-per-task={cpus}
#SBATCH --requeue
#SBATCH --open-mode=append
#SBATCH --signal=B:USR1@{margin}

# Libraries that compile kernels look here for the environment's tools, such as ninja.
export PATH={bin}:"$PATH"

# Training starts no step that would not end by this time, which leaves the margin for saving.
end=$(SLURM_TIME_FORMAT=%s squeue --noheader --job "$SLURM_JOB_ID" --format %e)
if [[ $end =~ ^[0-9]+$ ]]; then
  export {deadline}=$((end - {margin}))
  if ((${deadline} <= $(date +%s))); then
    echo "Error: The time limit is within the margin of {margin} s." \\
      "Raise SBATCH_TIMELIMIT, or lower --margin." >&2
    exit 2
  fi
fi

# On pre-emption Slurm sends TERM to the ranks and requeues the job; wait while they save.
trap : TERM
# At the margin it sends USR1 to this script alone. A run that cannot stop in time is requeued too.
stop() {{
  out_of_time=1
  scancel --signal=TERM "$SLURM_JOB_ID"
  {{ sleep {patience} && scontrol requeue "$SLURM_JOB_ID"; }} >/dev/null 2>&1 &
  last_resort=$!
}}
trap stop USR1

address=$(scontrol show hostnames "$SLURM_JOB_NODELIST" | head -n 1):{port}
srun --cpus-per-task={cpus} {launch} --address "$address" {words} &
step=$!
while wait "$step"; status=$?; kill -0 "$step" 2>/dev/null; do :; done
[ -z "${{last_resort:-}}" ] || kill "$last_resort"
if [ "$status" = {out_of_time} ] || {{ [ -n "${{out_of_time:-}}" ] && [ "$status" != 0 ]; }}; then
  scontrol requeue "$SLURM_JOB_ID"
fi
exit "$status"
"""


def has_cuda_build() -> bool:
    """A login node often has no GPU, but it shares its environment with the nodes that do."""
    import torch

    return bool(torch.version.cuda or torch.version.hip)


def _resources(name: str, gigabytes: int) -> str:
    """Returns the lines that give the job its name, log, time and memory."""
    job = "rlvr-" + re.sub(r"[^\w.+-]+", "-", name, flags=re.ASCII)[:60]
    options = {"job-name": job, "output": "%x-%j.out", "time": TIME_LIMIT}
    for variable, option in VARIABLES.items():
        if value := os.environ.get(variable):
            options[option] = shlex.quote(" ".join(value.splitlines()))
    if not any(option.startswith("mem") for option in options):  # Slurm takes only one of them
        options["mem"] = f"{gigabytes}G"
    return "\n".join(f"#SBATCH --{option}={value}" for option, value in options.items())


def batch_script(
    cluster: Cluster,
    words: Sequence[str],
    margin: int,
    on_cpu: bool,
    name: str = "run",
    offloaded: float = 0,
) -> str:
    """`offloaded` is the bytes of training state that each rank keeps in the host's memory."""
    per_rank = (MEMORY_PER_CPU_RANK if on_cpu else MEMORY_PER_GPU_RANK) + offloaded / 2**30
    size = ["--nodes", str(cluster.nodes), "--ranks", str(cluster.ranks), *["--cpu"] * on_cpu]
    return SCRIPT.format(
        resources=_resources(name, math.ceil(per_rank * cluster.ranks)),
        bin=shlex.quote(str(Path(sys.executable).parent)),
        nodes=cluster.nodes,
        gpus="" if on_cpu else f"#SBATCH --gpus-per-node={cluster.ranks}\n",
        cpus=CPUS_PER_RANK * cluster.ranks,
        margin=margin,
        patience=margin * 9 // 10,
        deadline=DEADLINE,
        out_of_time=128 + signal.SIGUSR1,
        port=cluster.port,
        launch=shlex.join([sys.executable, "-m", "rl", "launch", *size]),
        words=shlex.join(words),
    )


def submit(script: str, on_cpu: bool) -> int:
    if not shutil.which("sbatch"):
        raise UserError("There is no sbatch here. Run this on a login node, or add --dry-run.")
    if not (on_cpu or has_cuda_build()):
        raise UserError(NO_CUDA)
    return subprocess.run(["sbatch"], input=script, text=True, check=False).returncode
