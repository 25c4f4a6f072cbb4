"""Put questions to worker processes, and kill those that take too long."""

import atexit
import json
import os
import selectors
import subprocess
import sys
import threading
import time
from functools import lru_cache
from pathlib import Path

MAX_SECONDS = 5.0  # for all the symbolic work on one response
MAX_BYTES = 1 << 30  # of address space, for each worker
MAX_WORKERS = 4  # for each calling process; more than one only if threads grade at once
READY, YES, NO, CAPPED = b"r", b"y", b"n", b"c"

_START_SECONDS = 120
_PROGRAM = "import sys; sys.path[:] = sys.argv[1:]; from rl.rewards.worker import serve; serve()"

WorkerProcess = subprocess.Popen[bytes]
_all: set[WorkerProcess] = set()
_idle: list[WorkerProcess] = []
_slots = threading.Semaphore(MAX_WORKERS)
_clock = threading.local()


class Capped(Exception):
    """The work hit the cap on time, memory or size."""


def reset_clock() -> None:
    """Give this thread the whole of `MAX_SECONDS`, for its next response."""
    _clock.spent = 0.0


@lru_cache(maxsize=16384)
def ask(question: str, *arguments: object) -> bool:
    """What the function of that name in `rl.rewards.algebra` returns."""
    seconds = MAX_SECONDS - getattr(_clock, "spent", 0.0)
    if seconds <= 0:
        raise Capped
    request = json.dumps([seconds, question, arguments]).encode() + b"\n"
    with _slots:
        worker, reply = _take(), b""
        start = time.monotonic()  # after any wait for a worker, or for its imports
        try:
            reply = _exchange(worker, request, seconds)
        finally:  # also on Ctrl-C, or a late reply would answer the next question
            if reply:
                _idle.append(worker)
            else:
                _stop(worker)
    _clock.spent = MAX_SECONDS - seconds + time.monotonic() - start
    if reply not in (YES, NO):
        raise Capped
    return reply == YES


def warm_up() -> None:
    """Start a worker now rather than at the first symbolic answer."""
    with _slots:
        _idle.append(_take())


def _take() -> WorkerProcess:
    while True:
        try:
            worker = _idle.pop()
        except IndexError:
            return _start()
        if worker.poll() is None:
            return worker
        _stop(worker)


def _start() -> WorkerProcess:
    worker = subprocess.Popen(
        [sys.executable, "-c", _PROGRAM, *map(str, sys.path), str(Path(__file__).parents[2])],
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        bufsize=0,  # a buffer has a lock, which a fork could copy while it is held
        start_new_session=True,  # out of reach of Ctrl-C
        env=os.environ | {"PYTHONHASHSEED": "0", "PYTHONWARNINGS": "ignore"},
    )
    _all.add(worker)
    if _exchange(worker, b"", _START_SECONDS) != READY:
        _stop(worker)
        # Grading on would quietly mark every symbolic answer wrong.
        raise RuntimeError("The verifier's worker did not start; its error, if any, is above.")
    return worker


def _exchange(worker: WorkerProcess, request: bytes, seconds: float) -> bytes:
    """The reply, which is empty if the worker is late or dead."""
    assert worker.stdin and worker.stdout
    try:
        while request:
            request = request[worker.stdin.write(request) :]
    except BrokenPipeError:
        return b""
    with selectors.DefaultSelector() as selector:
        selector.register(worker.stdout, selectors.EVENT_READ)
        return worker.stdout.read(1) if selector.select(seconds) else b""


def _stop(worker: WorkerProcess) -> None:
    worker.kill()
    worker.wait()
    _release(worker)


def _release(worker: WorkerProcess) -> None:
    assert worker.stdin and worker.stdout
    _all.discard(worker)
    worker.stdin.close()
    worker.stdout.close()


@atexit.register
def _stop_idle() -> None:
    while _idle:
        _stop(_idle.pop())


def _disown() -> None:
    """A forked child must not talk to its parent's workers, nor keep their pipes open."""
    global _slots
    _slots = threading.Semaphore(MAX_WORKERS)
    _idle.clear()
    for worker in list(_all):
        worker.returncode = 0  # not ours to wait for
        _release(worker)


os.register_at_fork(after_in_child=_disown)
