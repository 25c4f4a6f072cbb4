"""One node's share of a run, under torchrun."""

import logging
import os
import signal
import sys
from collections.abc import Sequence
from dataclasses import dataclass

from rl.core.faults import RESUME
from rl.core.types import UserError

DEFAULT_PORT = 29500
SECONDS_TO_SAVE = 1800  # after a signal; torchrun's own 30 would kill a large checkpoint
LOOPBACK = ("localhost", "127.0.0.1")


@dataclass(frozen=True)
class Cluster:
    ranks: int  # on each node
    nodes: int = 1
    node: int = 0
    address: str = "127.0.0.1"  # of node 0

    @property
    def host(self) -> str:
        return self.address.partition(":")[0]

    @property
    def port(self) -> str:
        return self.address.partition(":")[2] or str(DEFAULT_PORT)


def torchrun_arguments(cluster: Cluster, words: Sequence[str]) -> list[str]:
    if cluster.nodes == 1:
        meeting = ["--standalone", "--local-addr=127.0.0.1"]
    else:
        meeting = [
            f"--nnodes={cluster.nodes}",
            f"--node-rank={cluster.node}",
            f"--master-addr={cluster.host}",
            f"--master-port={cluster.port}",
        ]
    patience = f"--shutdown-timeout={SECONDS_TO_SAVE}"
    return [*meeting, f"--nproc-per-node={cluster.ranks}", patience, "-m", "rl", *words]


def start(cluster: Cluster, words: Sequence[str], on_cpu: bool) -> int:
    """Runs torchrun in this process, so that a rank's refusal ends in no traceback."""
    if on_cpu:
        os.environ["CUDA_VISIBLE_DEVICES"] = ""
    import torch
    from torch.distributed import DistError, run
    from torch.distributed.elastic.multiprocessing import SignalException
    from torch.distributed.elastic.multiprocessing.errors import ChildFailedError

    if 0 < (gpus := torch.cuda.device_count()) < cluster.ranks:
        raise UserError(f"This node has {gpus} GPUs, so --ranks cannot be {cluster.ranks}.")
    if os.environ.get("SLURM_GPUS_ON_NODE", "0") != "0" and not (
        on_cpu or torch.cuda.is_available()
    ):
        raise UserError(
            f"Slurm gave this job GPUs, but torch {torch.__version__} can use none. Install a "
            "build of torch that the node's driver supports, or add --cpu to train without them."
        )
    os.environ.setdefault("OMP_NUM_THREADS", str(max(torch.get_num_threads() // cluster.ranks, 1)))
    if cluster.host in LOOPBACK and sys.platform == "linux":
        os.environ.setdefault("GLOO_SOCKET_IFNAME", "lo")
    logging.disable(logging.ERROR)
    try:
        run.run(run.parse_args(torchrun_arguments(cluster, words)))
    except SignalException as stop:
        raise SystemExit(128 + stop.sigval) from None
    except DistError as error:
        cause = str(error).splitlines()[0]
        raise UserError(
            f"The nodes did not meet at {cluster.host}:{cluster.port}: {cause}\n"
            "Start each node with the same --nodes and --address, and a free port."
        ) from None
    except ChildFailedError as failure:
        rank, first = failure.get_first_failure()
        if first.exitcode == -signal.SIGKILL:
            raise UserError(
                f"Rank {rank} was killed, most often for want of memory. Lower "
                f"train.batch_tokens and sampling.batch_tokens, or use fewer ranks. {RESUME}"
            ) from None
        return first.exitcode if first.exitcode > 0 else 128 - first.exitcode
    return 0
