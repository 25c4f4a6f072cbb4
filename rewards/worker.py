"""The process that does the symbolic work: one line of JSON in, one byte out."""

import json
import os
import resource
import signal
import sys
from contextlib import suppress

from rl.rewards import algebra
from rl.rewards.pointwise import TooLarge
from rl.rewards.pool import CAPPED, MAX_BYTES, NO, READY, YES


def serve() -> None:
    """Ends when the caller does: by the closed pipe if idle, by the alarm if busy."""
    replies = os.dup(1)
    os.dup2(2, 1)  # a stray print must not pass for a reply
    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
    with suppress(ValueError, OSError):  # a lower limit is in force, or this is macOS
        resource.setrlimit(resource.RLIMIT_AS, (MAX_BYTES, MAX_BYTES))
    # The default action ends the process even in the middle of one long multiplication.
    signal.signal(signal.SIGALRM, signal.SIG_DFL)
    signal.pthread_sigmask(signal.SIG_UNBLOCK, [signal.SIGALRM])
    os.write(replies, READY)
    for line in sys.stdin.buffer:
        seconds, question, arguments = json.loads(line)
        signal.setitimer(signal.ITIMER_REAL, seconds + 1)
        reply = _answer(question, arguments)
        signal.setitimer(signal.ITIMER_REAL, 0)
        os.write(replies, reply)


def _answer(question: str, arguments: list) -> bytes:
    try:
        decide = algebra.equal if question == "equal" else algebra.proportional
        return YES if decide(*arguments) else NO
    except (TooLarge, MemoryError, RecursionError, OverflowError):
        return CAPPED
    except Exception:  # the parser raises the bare class for text that it cannot read
        return NO
