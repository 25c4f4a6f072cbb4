"""Keeps track of calls into a user's code, and names one that takes long to return."""

import signal
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cache
from types import FrameType

PATIENCE_SECONDS = 10.0
POLL_SECONDS = 0.25
BACKOFF = 4  # a function that is merely slow is named ever more rarely
TIMER = getattr(signal, "SIGVTALRM", None)  # Windows has none


@dataclass(frozen=True, eq=False)
class Call:
    name: str
    on: str  # what it was given
    started: float

    @property
    def seconds(self) -> float:
        return time.monotonic() - self.started


_calls: set[Call] = set()


def overdue_calls() -> list[Call]:
    return [call for call in _calls.copy() if call.seconds > PATIENCE_SECONDS]


def _give_notices() -> None:
    from rl.core import console  # `import rl` must work without rich

    named_at: dict[str, float] = {}
    while True:
        time.sleep(POLL_SECONDS)
        for call in overdue_calls():
            if call.seconds > BACKOFF * named_at.get(call.name, 0):
                named_at[call.name] = call.seconds
                console.say_on_any_rank(
                    f"Warning: {call.name} has run for {call.seconds:.0f} s on {call.on}, and has "
                    "not returned. If it hangs, stop with Ctrl-C or SIGTERM, and fix it there.",
                    "yellow",
                )


@cache
def _start() -> None:
    threading.Thread(target=_give_notices, daemon=True).start()


def _let_threads_run(number: int, frame: FrameType | None) -> None:
    time.sleep(0.001)


def interrupt_busy_calls() -> None:
    """A runaway regex or `9**9**9` keeps the GIL from every other thread, but does heed signals.

    The timer counts CPU time, and so leaves SIGALRM to the user's own timeouts.
    """
    if TIMER:
        signal.signal(TIMER, _let_threads_run)
        signal.siginterrupt(TIMER, False)


@contextmanager
def watched(name: str, on: str) -> Iterator[None]:
    _start()
    is_main = threading.current_thread() is threading.main_thread()
    is_timed = is_main and TIMER and signal.getsignal(TIMER) is _let_threads_run
    _calls.add(call := Call(name, on, time.monotonic()))
    if is_timed:
        signal.setitimer(signal.ITIMER_VIRTUAL, POLL_SECONDS, POLL_SECONDS)
    try:
        yield
    finally:
        _calls.discard(call)
        if is_timed:
            signal.setitimer(signal.ITIMER_VIRTUAL, 0)
