"""Model-written Python, run by pydantic-monty in another process: no files, network or environment.

Between turns, and while it waits for a sub-call, a program is bytes and holds no process. So any
number of attempts, at any depth, share a few workers.
"""

import atexit
import datetime
import sys
import threading
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from functools import cache, partial
from typing import Any

import pydantic_monty as monty

from rl.core.console import warn
from rl.core.types import RequestGenerator, ToolCall, UserError
from rl.methods.tools.settings import Sandbox

MOST_REFUSALS = 20
CUT = "\n[cut]"
# A program that is stopped in mid-operation may leave its variables broken.
FATAL_ERRORS = (TimeoutError, MemoryError)
_STARTING = threading.Lock()


class Refused(Exception):
    """A host function's error, which is raised in the program."""


@dataclass(frozen=True)
class ProgramResult:
    output: str
    error: str = ""

    @property
    def observation(self) -> str:
        return "\n".join(filter(None, [self.output.rstrip(), self.error])) or "(no output)"


def cut(text: str, most: int) -> str:
    return text if len(text) <= most else text[:most] + CUT


@cache
def _pool(seconds: float) -> monty.Monty:
    # Time on the processor, where it can be had, so that a busy machine fails no program.
    clock: Any = "cpu" if sys.platform == "linux" else "wall"
    try:
        pool = monty.Monty(request_timeout=10 + 10 * seconds, execution_clock=clock).__enter__()
    except (OSError, monty.MontyError) as error:
        raise UserError(f"The sandbox cannot start: {error}. Reinstall pydantic-monty.") from None
    atexit.register(pool.__exit__, None, None, None)
    return pool


@dataclass(frozen=True)
class _Waiting:
    state: bytes
    function: str
    args: tuple[Any, ...]


@dataclass
class Repl:
    """Its variables last from one program to the next."""

    limits: Sandbox
    seed: int
    variables: Mapping[str, str] = field(default_factory=dict)
    prelude: str = ""
    functions: Mapping[str, Callable[..., RequestGenerator[Any]]] = field(default_factory=dict)
    _state: bytes = b""
    _printed: str = ""

    def run(self, code: str) -> RequestGenerator[ProgramResult]:
        self._printed, refusals = "", 0
        (end,) = yield [ToolCall(partial(self._run_until_call, self._start, code))]
        while isinstance(end, _Waiting):
            try:
                result = {"return_value": (yield from self.functions[end.function](*end.args))}
            except Refused as why:
                if (refusals := refusals + 1) > MOST_REFUSALS:  # it is catching them in a loop
                    end = f"RuntimeError: {why}"
                    break
                result = {"exception": RuntimeError(str(why))}
            (end,) = yield [
                ToolCall(partial(self._run_until_call, self._resume, end.state, result))
            ]
        most = self.limits.characters
        return ProgramResult(cut(self._printed, most), cut(end, most))

    def _print(self, _stream: str, text: str) -> None:
        if len(self._printed) <= self.limits.characters:
            self._printed += text

    def _start(self, code: str, session: Any) -> Any:
        if self._state:
            session.load_session(self._state)
        elif self.variables or self.prelude:
            session.feed_run(self.prelude or "pass", inputs=dict(self.variables))
        return session.feed_start(code, print_callback=self._print)

    def _resume(self, state: bytes, result: Mapping[str, Any], session: Any) -> Any:
        return session.load_snapshot(state, print_callback=self._print).resume(result)

    def _checkout(self) -> Any:
        limits: Any = {
            "max_feed_duration_secs": self.limits.seconds,
            "max_memory": self.limits.megabytes * 2**20,
        }
        # With no clock, sleep or entropy of the host's, a program does the same on every run.
        policy: Any = {
            "datetime": datetime.datetime(2000, 1, 1),
            "sleep": "zero",
            "random_start": {"seed": self.seed},
        }
        with _STARTING:
            pool = _pool(self.limits.seconds)
        return pool.checkout(limits=limits, os_policy=policy)

    def _run_until_call(self, begin: Callable[..., Any], *given: Any) -> _Waiting | str:
        """Up to the next call of a host function, or to the end, which is its error or nothing."""
        try:
            with self._checkout() as session:
                try:
                    end = self._drive(session, begin(*given, session))
                except (monty.MontyRuntimeError, monty.MontySyntaxError) as error:
                    end = error.display("type-msg")
                    if isinstance(error.exception(), FATAL_ERRORS):
                        return self._stopped(error.exception())
                if not isinstance(end, _Waiting):
                    self._state = session.dump()
                return end
        except monty.MontyConfigurationError as error:
            raise UserError(f"The sandbox refuses: {error}. Check strategy.sandbox.") from None
        except monty.MontyCrashedError as error:
            if error.timed_out:
                return self._stopped(TimeoutError())
            warn(f"A worker of the sandbox died, and its program fails: {error}")
            return "RuntimeError: the program crashed"
        except (monty.MontyError, UnicodeError, ValueError) as error:
            return f"RuntimeError: the program was stopped ({error})"

    def _stopped(self, error: BaseException) -> str:
        """Without monty's own numbers, which differ from run to run."""
        if isinstance(error, TimeoutError):
            return f"TimeoutError: the program took over {self.limits.seconds:g} s"
        return f"MemoryError: the program took over {self.limits.megabytes} MB"

    def _drive(self, session: Any, at: Any) -> _Waiting | str:
        while not isinstance(at, monty.MontyComplete):
            if isinstance(at, monty.FunctionSnapshot) and at.function_name in self.functions:
                return _Waiting(at.dump(), at.function_name, at.args)
            at = at.resume_auto()  # with nothing on offer, this refuses
        if at.output is not None:  # shown from inside, where the limits hold for that too
            session.feed_run("print(_)", inputs={"_": at.output}, print_callback=self._print)
        return ""
