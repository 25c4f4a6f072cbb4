"""What can end a run from outside: signals, a full disk, memory, a lost rank."""

import os
import signal
import sys
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from queue import SimpleQueue
from types import FrameType
from typing import NoReturn

from rl.core.console import say, say_on_any_rank
from rl.core.types import UserError
from rl.core.watchdog import POLL_SECONDS, Call, interrupt_busy_calls, overdue_calls

RESUME = "What was finished is kept, and the same command resumes."
NAME_A_MODEL = "Set model to a folder or a hub's OWNER/NAME, and check the network and HF_TOKEN."
SIGNALS = (signal.SIGINT, signal.SIGTERM)
SECONDS_TO_UNWIND = 3
DEADLINE = "RLVR_DEADLINE"  # a variable that holds the Unix time by which training has to stop
# torch, safetensors and tokenizers wrap these in exceptions of their own, so only the text tells.
FULL_DISK = ("No space left", "Disk quota exceeded")
FILE_TOO_LARGE = ("File too large",)
FAILED_WRITE = ("unexpected pos", "file write failed", "iostream error")  # torch gives no cause
NO_MEMORY = ("out of memory", "can't allocate memory", "not enough memory", "bad_alloc")
LOST_RANK = ("Connection closed by peer", "Connection reset by peer", "Timed out waiting")


class Stopped(BaseException):
    """A signal asked the run to end. Like KeyboardInterrupt, it passes `except Exception`."""

    def __init__(self, signal_number: int):
        self.signal_number = signal_number


_received: SimpleQueue[int] = SimpleQueue()  # unlike a lock, it is safe in a signal handler


def _end_hung_code() -> None:
    """After a signal, nothing waits for a user's function that is overdue."""
    number, hung = _received.get(), list[Call]()
    while not hung:
        time.sleep(POLL_SECONDS)
        hung = overdue_calls()
    if signal.getsignal(number) not in (_stop_now, signal.SIG_DFL):  # it is deferred
        signal.pthread_kill(threading.main_thread().ident or 0, number)
    time.sleep(SECONDS_TO_UNWIND)
    if hung[0] in overdue_calls():  # it catches everything, or is in a thread of its own
        say_on_any_rank(f"Stopped, though {hung[0].name} has not returned. {RESUME}")
        os._exit(128 + number)


def _stop_now(number: int, frame: FrameType | None) -> None:
    _received.put(number)
    raise Stopped(number)


def stop_on_signals() -> None:
    interrupt_busy_calls()
    threading.Thread(target=_end_hung_code, daemon=True).start()
    for number in SIGNALS:
        signal.signal(number, _stop_now)


def exit_after(stop: Stopped) -> NoReturn:
    """A further signal just ends the process, as nothing is left to catch an exception."""
    for number in SIGNALS:
        signal.signal(number, signal.SIG_DFL)
    sys.exit(128 + stop.signal_number)


@contextmanager
def signals_deferred(launched: bool = False) -> Iterator[list[int]]:
    """Yields the list of signals that have come, for training to act on between steps.

    A second Ctrl-C stops at once. A second SIGTERM does not, as schedulers and launchers each
    send one. Any signal does if the step is stuck in a user's function.
    """
    received: list[int] = []

    def defer(number: int, frame: FrameType | None) -> None:
        _received.put(number)
        if hung := overdue_calls():
            say_on_any_rank(f"The step is stuck in {hung[0].name}, and is given up.", "yellow")
            raise Stopped(number)
        if number == signal.SIGINT and number in received:
            raise Stopped(number)
        if not received:
            again = "" if launched else " Ctrl-C again stops at once."  # torchrun forwards just one
            say(f"Finishing this step, then saving.{again}")
        received.append(number)

    # Only where the command has taken these signals. A program that calls us keeps its own.
    ours = [number for number in SIGNALS if signal.getsignal(number) is _stop_now]
    for number in ours:
        signal.signal(number, defer)
    try:
        yield received
    finally:
        for number in ours:
            signal.signal(number, _stop_now)


def model_error(doing: str, model: str, error: Exception, folder_needs: str = "") -> UserError:
    in_folder = folder_needs and Path(model).is_dir()
    fix = f"The folder needs {folder_needs}." if in_folder else NAME_A_MODEL
    cause = str(error).strip().partition("\n")[0] or type(error).__name__
    if isinstance(error, OSError) and not os.path.exists(model):  # noqa: PTH110 (never raises)
        cause = f"there is no such folder here, and the hub did not give it. {cause}"
    return UserError(f"Cannot {doing} {model}: {cause}\n{fix}")


def _shows(error: BaseException | None, signs: tuple[str, ...]) -> bool:
    """Also in the errors behind it: a failed write often makes the closing fail in other words."""
    if error is None:
        return False
    return any(sign in str(error) for sign in signs) or _shows(error.__context__, signs)


def is_out_of_room(error: Exception) -> bool:
    """On disk or in memory. That is no fault of the model or the folder in hand."""
    signs = (*FULL_DISK, *FILE_TOO_LARGE, *FAILED_WRITE, *NO_MEMORY)
    return isinstance(error, MemoryError) or _shows(error, signs)


def _explain_write(error: Exception) -> str | None:
    limit, is_limited = 0, False
    if os.name == "posix":
        import resource

        limit = resource.getrlimit(resource.RLIMIT_FSIZE)[0]
        is_limited = limit != resource.RLIM_INFINITY
    too_large = f"A file would pass the file-size limit of {limit:,} bytes (ulimit -f). Raise it."
    if _shows(error, FILE_TOO_LARGE):
        by_disk = "A file is too large for this file system. Move the run folder and set out."
        return too_large if is_limited else by_disk
    if is_limited and _shows(error, FAILED_WRITE) and not _shows(error, FULL_DISK):
        return f"{too_large} If that is ample, the disk is full."
    if _shows(error, (*FULL_DISK, *FAILED_WRITE)):
        return "The disk is full. Free some space, or move the run folder and set out."
    return None


def explain_fault(error: Exception) -> str | None:
    """The cause and the fix, or None for an error that is ours."""
    text = str(error)
    if failed_write := _explain_write(error):
        return f"{failed_write} {RESUME}"
    if isinstance(error, MemoryError) or _shows(error, NO_MEMORY):
        return (
            "Out of memory. Lower train.batch_tokens if it was training, or sampling.batch_tokens "
            f"if it was sampling; neither changes the results. {RESUME} If the model itself is "
            "too large, set train.lora or train.sharding; `rlvr doctor` estimates the need."
        )
    if isinstance(error, RuntimeError) and any(sign in text for sign in LOST_RANK):
        return f"Another rank stopped or hung; its own output says why. ({text[:200]}) {RESUME}"
    if isinstance(error, OSError):
        return f"{error}. Check the path and its permissions."
    return None
