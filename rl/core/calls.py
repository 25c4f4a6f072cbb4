"""Makes many calls of a user's function, side by side where that is quicker and safe."""

import asyncio
import os
import threading
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from concurrent.futures import FIRST_EXCEPTION, ThreadPoolExecutor, wait
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from functools import cache, partial
from inspect import isawaitable
from pathlib import Path
from pkgutil import resolve_name
from typing import Any, NoReturn
from unittest.mock import patch

from rl.core.console import say
from rl.core.plugins import call_plugin, calling
from rl.core.watchdog import POLL_SECONDS

MOST_AT_ONCE = 64
# A function counts as waiting once its calls have taken this long, with this little of it on a CPU.
WAITED_SECONDS = 0.15
BUSY_SHARE = 0.2
# `signal.signal` wraps the first of these, however it was imported.
MAIN_THREAD_ONLY = ("_signal.signal", "signal.alarm", "signal.setitimer", "os.chdir")


@dataclass(frozen=True)
class Arguments:
    """What one call is given. `on` describes that in messages."""

    on: str
    positional: tuple[Any, ...]
    keywords: Mapping[str, Any]


def _child_seconds() -> float:
    times = os.times()
    return times.children_user + times.children_system


@contextmanager
def _guarding_threads() -> Iterator[threading.Event]:
    """Yields an event that is set if other threads try what would spoil their results in silence.

    They may not time themselves by a signal, as math-verify does, change the working folder, or
    write over one file, as a grader does that runs `solution.py`. Each also raises an error, but
    that alone would not show, as many functions catch every error and return 0.
    """
    tried, allowed = threading.Event(), (threading.current_thread(), threading.main_thread())
    writers: dict[Path, threading.Thread] = {}  # the first of each file

    def refuse() -> NoReturn:
        tried.set()
        raise ValueError("this is safe only in the main thread")

    def guard(original: Callable[..., Any], *given: Any, **keywords: Any) -> Any:
        if threading.current_thread() not in allowed:
            refuse()
        return original(*given, **keywords)

    def guard_open(
        original: Callable[..., Any], file: Any, mode: str = "r", *more: Any, **keywords: Any
    ) -> Any:
        thread = threading.current_thread()
        if "w" in mode and thread not in allowed and not isinstance(file, int):
            path = Path(os.fsdecode(file)).absolute()
            # `tempfile` opens its folder, and names the file itself.
            is_own = path == Path(os.devnull) or path.is_dir()
            if not is_own and writers.setdefault(path, thread) is not thread:
                refuse()
        return original(file, mode, *more, **keywords)

    guards = dict.fromkeys(MAIN_THREAD_ONLY if os.name == "posix" else (), guard)
    with ExitStack() as stack:
        for name, own in (guards | {"builtins.open": guard_open, "io.open": guard_open}).items():
            stack.enter_context(patch(name, partial(own, resolve_name(name))))
        yield tried


@dataclass
class Caller:
    """Calls one function in order on this thread, until it proves to spend its time waiting.

    Its later calls then run in threads, unless they fail there. So a function that computes keeps
    its speed, its order of calls and its signals.
    """

    name: str
    function: Callable[..., Any]
    can_use_threads: bool = True
    calls: int = 0
    # Of its calls on this thread. The first is left out, as it may import or connect.
    seconds: float = 0.0
    cpu_seconds: float = 0.0
    child_cpu_seconds: float = 0.0

    def call_all(self, calls: Sequence[Callable[[], Arguments]]) -> list[Any]:
        """Returns each call's result. Each of `calls` makes its arguments, afresh for a retry."""
        results: list[Any] = []
        for at, call in enumerate(calls):
            if self.can_use_threads and self._mostly_waits() and at + 1 < len(calls):
                return results + self._in_threads(calls[at:])
            results.append(self._timed(call()))
        return results

    def _call(self, given: Arguments) -> Any:
        function = partial(self.function, **given.keywords)
        return call_plugin(self.name, function, *given.positional, on=given.on)

    def _timed(self, given: Arguments) -> Any:
        started, cpu, children = time.perf_counter(), time.thread_time(), _child_seconds()
        result = self._call(given)
        if self.calls:
            self.seconds += time.perf_counter() - started
            self.cpu_seconds += time.thread_time() - cpu
            self.child_cpu_seconds += _child_seconds() - children
        self.calls += 1
        return result

    def _mostly_waits(self) -> bool:
        return self.seconds > WAITED_SECONDS and self.cpu_seconds < BUSY_SHARE * self.seconds

    def _width(self) -> int:
        """Programs that a function starts must not crowd the cores, or they would time out."""
        if not self.child_cpu_seconds:
            return MOST_AT_ONCE
        cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
        fitting = int((cores or 1) * self.seconds / self.child_cpu_seconds)
        return max(1, min(fitting, MOST_AT_ONCE))

    def _in_threads(self, calls: Sequence[Callable[[], Arguments]]) -> list[Any]:
        pool = ThreadPoolExecutor(self._width())
        with _guarding_threads() as was_unsafe:
            futures = [pool.submit(self._call, call()) for call in calls]
            try:
                has_failed, pending = False, set(futures)
                while pending and not has_failed:
                    # With no timeout, a signal that lands on another thread would not be seen.
                    done, pending = wait(pending, POLL_SECONDS, FIRST_EXCEPTION)
                    has_failed = was_unsafe.is_set() or any(each.exception() for each in done)
            finally:
                pool.shutdown(wait=False, cancel_futures=True)
            pool.shutdown()
        if not has_failed:
            return [future.result() for future in futures]
        self.can_use_threads = False
        results = self.call_all(calls)  # an error that is not the threads' doing is raised here
        say(f"{self.name} is not safe in threads, so it is called on one response at a time.")
        return results


@cache
def _event_loop() -> asyncio.AbstractEventLoop:
    """One loop serves the whole process, as a user's client stays bound to its first."""
    return asyncio.new_event_loop()


def awaited(results: Sequence[tuple[str, str, Any]]) -> list[Any]:
    """Returns the results of calls, with those of `async` functions awaited side by side.

    Each is given after its function's name and what that was called on.
    """
    values = [result for _, _, result in results]
    pending = [at for at, value in enumerate(values) if isawaitable(value)]
    if not pending:
        return values
    loop, turns = _event_loop(), asyncio.Semaphore(MOST_AT_ONCE)

    async def finish(at: int) -> None:
        name, on, result = results[at]
        async with turns:
            with calling(name, on):
                values[at] = await result

    tasks = [loop.create_task(finish(at)) for at in pending]

    async def finish_all() -> None:
        try:
            await asyncio.gather(*tasks)
        finally:
            for task in tasks:
                task.cancel()
            await asyncio.gather(*tasks, return_exceptions=True)
            for at in pending:  # or Python would warn of those that never began
                if asyncio.iscoroutine(values[at]):
                    values[at].close()

    try:
        asyncio.get_running_loop()
    except RuntimeError:
        pass
    else:  # a notebook's own loop has this thread
        with ThreadPoolExecutor(1) as pool:
            pool.submit(loop.run_until_complete, finish_all()).result()
        return values
    loop.run_until_complete(finish_all())
    return values
