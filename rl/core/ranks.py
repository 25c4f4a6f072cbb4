"""The processes of one run. With a single process, nothing here needs torch.

Every rank runs the same stages. Rank 0 alone writes to the run folder and decides what is finished,
so that no two ranks can read the folder at different moments and part ways.
"""

import atexit
import os
import threading
import time
import warnings
from collections.abc import Callable, Iterator, Sequence
from datetime import timedelta
from functools import cache, wraps
from typing import Any, ParamSpec, TypeVar

from rl.core.types import UserError

LAUNCHED = "LOCAL_RANK" in os.environ
RANK = int(os.environ["RANK"]) if LAUNCHED else 0
LOCAL_RANK = int(os.environ.get("LOCAL_RANK", "0"))
WORLD = int(os.environ["WORLD_SIZE"]) if LAUNCHED else 1
# A rank that dies is noticed at once. These limits are for one that hangs. The first is for the
# exchanges of a training step. The second is for idle ranks, which wait for work of any length,
# such as a batch of an evaluation. vLLM and servers have time-outs of their own.
STEP_PATIENCE = timedelta(hours=2)
IDLE_PATIENCE = timedelta(days=7)

P = ParamSpec("P")
T = TypeVar("T")
R = TypeVar("R")


class SharedError(UserError):
    """Rank 0's error, on another rank. Rank 0 has said it already."""


def _exit_with_launcher(launcher: int) -> None:
    """Ranks outlive a launcher that is killed, and would hold the run folder and the GPUs."""
    while os.getppid() == launcher:
        time.sleep(1)
    os._exit(1)


@cache
def join() -> Any:
    """Start torch's process group, and return a second one that carries Python objects."""
    import torch
    import torch.distributed as dist

    # DeepSpeed's calls would otherwise warn of a deprecation at every layer.
    warnings.filterwarnings("ignore", category=FutureWarning, module="torch.distributed")
    threading.Thread(target=_exit_with_launcher, args=[os.getppid()], daemon=True).start()
    if torch.cuda.is_available():
        torch.cuda.set_device(LOCAL_RANK)
    if not dist.is_initialized():  # on a single rank, an earlier trainer may have started it
        backend = "nccl" if torch.cuda.is_available() else "gloo"
        dist.init_process_group(backend, timeout=STEP_PATIENCE)
    atexit.register(_end_threads)
    return dist.new_group(backend="gloo", timeout=IDLE_PATIENCE)


def extend_step_patience(seconds: float) -> None:
    """Let the exchanges of a training step outlast a rank that waits this long for vLLM."""
    if WORLD > 1:
        import torch.distributed as dist

        join()
        assert dist.group.WORLD
        dist.group.WORLD.set_timeout(STEP_PATIENCE + timedelta(seconds=seconds))


def _end_threads() -> None:
    """A gloo thread that frees its last tensor while Python shuts down aborts the process.

    Freeing the group waits for its threads. NCCL's is left, as it could wait for a lost rank.
    """
    import torch.distributed as dist

    if dist.is_initialized():
        dist.destroy_process_group(join())
    join.cache_clear()


def leave() -> None:
    if join.cache_info().currsize:
        import torch.distributed as dist

        gather(None)
        dist.destroy_process_group()


def gather(value: T) -> list[T]:
    """Every rank's value, on every rank."""
    if WORLD == 1:
        return [value]
    import torch.distributed as dist

    values: list[Any] = [None] * WORLD
    dist.all_gather_object(values, value, group=join())
    return values


def on_first_rank(function: Callable[P, R]) -> Callable[P, R]:
    """Every rank calls it; rank 0 runs it; every rank gets its result or its refusal."""

    @wraps(function)
    def shared(*args: P.args, **kwargs: P.kwargs) -> R:
        if RANK:
            result, refusal = gather((None, ""))[0]
            if refusal:
                raise SharedError(refusal)
            return result  # type: ignore[return-value]
        try:
            own = function(*args, **kwargs)
        except UserError as error:
            gather((None, str(error)))
            raise
        return gather((own, ""))[0][0]

    return shared


def distributed_map(work: Callable[[T], R], items: Sequence[T]) -> Iterator[R]:
    """`map`, with the items dealt out to the ranks. Every rank gets every result, in order."""
    for start in range(0, len(items), WORLD):
        mine = items[start + RANK : start + RANK + 1]
        for results in gather([work(item) for item in mine]):
            yield from results
