"""What each of two ranks does for test_waiting.py. It writes what it saw to `FOLDER/RANK.json`."""

import json
import sys
import time
from datetime import timedelta
from pathlib import Path

import torch
import torch.distributed as dist

from rl.core import ranks
from rl.core.store import checkpoints
from rl.core.store.layout import RunFolder

SHORT = timedelta(seconds=0.2)


def outwaits_the_first_rank(exchange):
    if not ranks.RANK:
        time.sleep(3 * SHORT.total_seconds())
    exchange()
    return True


def save_and_damage_checkpoints(run):
    """The step to resume from, after a byte has changed in a file that the second rank reads."""
    for step in (1, 2):
        saved = run.staging / f"checkpoint-{step}"
        saved.mkdir(parents=True, exist_ok=True)
        (saved / f"shard-{ranks.RANK}").write_bytes(bytes([step]) * 1000)
        (saved / f"state-{ranks.RANK}").write_bytes(b"small")
        ranks.gather(None)
        checkpoints.keep_checkpoint(run, step, "as zero2 on 2 ranks")
    ranks.on_first_rank((run.checkpoint(2) / "shard-1").write_bytes)(bytes(1000))
    return checkpoints.rewind(run, "as zero2 on 2 ranks")


def main(folder):
    read, checksum = [], checkpoints._checksum
    checkpoints._checksum = lambda path: read.append(path.name) or checksum(path)
    seen = {"step": save_and_damage_checkpoints(RunFolder(folder / "run")), "read": read}

    ranks.STEP_PATIENCE = SHORT
    dist.group.WORLD.set_timeout(SHORT)
    ranks.extend_step_patience(60)
    seen["outwaits_vllm"] = outwaits_the_first_rank(lambda: dist.broadcast_object_list([0]))
    idle_group = ranks.join()._get_backend(torch.device("cpu"))
    seen["idle_seconds"] = idle_group.options._timeout.total_seconds()
    (folder / f"{ranks.RANK}.json").write_text(json.dumps(seen))
    ranks.leave()


if __name__ == "__main__":
    main(Path(sys.argv[1]))
