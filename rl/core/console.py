"""Progress and notices, on standard error. Standard output is kept for results."""

import os
import re
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from rich.console import Console
from rich.progress import BarColumn, MofNCompleteColumn, Progress, TextColumn, TimeRemainingColumn

LOG_EVERY_SECONDS = 15
CONTROL_CHARACTERS = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f]")

stderr = Console(
    stderr=True,
    force_jupyter=False,  # or each line would be a cell output of its own
    markup=False,
    highlight=False,
    emoji=False,
    soft_wrap=True,
    quiet="LOCAL_RANK" in os.environ and os.environ.get("RANK") != "0",
)


def printable(text: str) -> str:
    """Models' and users' text must not steer the terminal."""
    return CONTROL_CHARACTERS.sub(lambda match: f"\\x{ord(match[0]):02x}", text)


def plural(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def say(message: str, style: str | None = None) -> None:
    stderr.print(printable(message), style=style)


def say_on_any_rank(message: str, style: str | None = None) -> None:
    """Other ranks are silent, but for what may be theirs alone."""
    if stderr.quiet:
        print(printable(f"Rank {os.environ.get('RANK')}: {message}"), file=sys.stderr, flush=True)
    else:
        say(message, style)


def warn(message: str) -> None:
    say(f"Warning: {message}", "yellow")


@contextmanager
def results_only_on_stdout() -> Iterator[None]:
    """Libraries and their child processes print as they please. Send that to standard error."""
    sys.stdout.flush()
    saved = os.dup(1)
    os.dup2(2, 1)
    try:
        yield
    finally:
        sys.stdout.flush()
        os.dup2(saved, 1)
        os.close(saved)


@contextmanager
def progress(title: str, unit: str, done: int, total: int) -> Iterator[Callable[[int, str], None]]:
    """Yields `update(done, note)`. It draws a bar on a terminal, and writes lines to a log."""
    started = last_logged = time.monotonic()
    columns = (
        TextColumn(title, markup=False),
        BarColumn(bar_width=20),
        MofNCompleteColumn(),
        TextColumn("{task.description}", markup=False),
        TimeRemainingColumn(elapsed_when_finished=True),
    )
    with Progress(
        *columns, console=stderr, disable=not stderr.is_terminal, refresh_per_second=2
    ) as bar:
        task = bar.add_task("", total=total, completed=done)

        def update(now_done: int, note: str) -> None:
            nonlocal last_logged
            now = time.monotonic()
            rate = max(now_done - done, 1) / max(now - started, 1e-9)
            status = f"{rate:.{2 if rate < 10 else 0}f} {unit}/s, {note}"
            bar.update(task, completed=now_done, description=status)
            if bar.disable and (now - last_logged > LOG_EVERY_SECONDS or now_done == total):
                last_logged = now
                say(f"{title} {now_done}/{total}, {status}, {(total - now_done) / rate:.0f} s left")

        yield update
