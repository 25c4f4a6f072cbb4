"""What can end a run from outside: signals, a full disk, memory, a lost rank."""

import errno
import signal
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from types import FrameType

from rl.console import say
from rl.core import UserError

RESUME = "What was finished is kept, and the same command resumes."
NAME_A_MODEL = "Set model to a folder or a hub's OWNER/NAME, and check the network and HF_TOKEN."
# torch and safetensors wrap these in exceptions of their own, so only the text tells.
FULL_DISK = ("No space left", "Disk quota exceeded", "unexpected pos", "file write failed")
NO_MEMORY = ("out of memory", "can't allocate memory", "not enough memory", "bad_alloc")
LOST_RANK = ("Connection closed by peer", "Connection reset by peer", "Timed out waiting")


class Stopped(BaseException):
    """A signal asked the run to end. Like KeyboardInterrupt, it passes `except Exception`."""

    def __init__(self, signal_number: int):
        self.signal_number = signal_number


def _stop_now(number: int, frame: FrameType | None) -> None:
    raise Stopped(number)


def stop_on_signals() -> None:
    for number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(number, _stop_now)


@contextmanager
def signals_deferred(launched: bool = False) -> Iterator[list[int]]:
    """Yields the list of signals that have come, for training to act on between steps.

    A second Ctrl-C stops at once. A second SIGTERM does not, as schedulers and launchers each
    send one.
    """
    received: list[int] = []

    def defer(number: int, frame: FrameType | None) -> None:
        if number == signal.SIGINT and number in received:
            raise Stopped(number)
        if not received:
            again = "" if launched else " Ctrl-C again stops at once."  # torchrun forwards just one
            say(f"Finishing this step, then saving.{again}")
        received.append(number)

    # Only where the command has taken these signals. A program that calls us keeps its own.
    ours = [n for n in (signal.SIGINT, signal.SIGTERM) if signal.getsignal(n) is _stop_now]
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
    return UserError(f"Cannot {doing} {model}: {str(error).strip().splitlines()[0]}\n{fix}")


def explain_fault(error: Exception) -> str | None:
    """The cause and the fix, or None for an error that is ours."""
    text = str(error)
    if getattr(error, "errno", None) == errno.ENOSPC or any(sign in text for sign in FULL_DISK):
        return f"The disk is full. Free some space, or move the run folder and set out. {RESUME}"
    if isinstance(error, MemoryError) or any(sign in text for sign in NO_MEMORY):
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
