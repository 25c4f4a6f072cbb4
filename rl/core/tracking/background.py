"""wandb runs on a daemon thread, so that neither training nor the exit waits for wandb."""

import os
import sys
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from queue import SimpleQueue
from threading import Thread
from typing import Any

from rl.core.console import say
from rl.core.store.files import Json

SETTINGS = {
    "reinit": "create_new",  # leaves `wandb.run` to the user
    "stop_fn": lambda: None,  # by default, wandb's server can interrupt the main thread
    "finish_timeout_raises": True,
    "console": "off",
    "silent": True,
    "disable_git": True,
    "save_code": False,
    "x_save_requirements": False,
    "disable_job_creation": True,
    # This keeps out the command line, paths and the user's name, and any request to a cloud's
    # metadata service. System metrics are only numbers, and stay on.
    "x_disable_meta": True,
    "host": "",
}


def _stop_service() -> None:
    """This also removes wandb's exit handler, which would wait for a hung service forever."""
    import wandb

    with suppress(Exception, SystemExit):
        if wandb.run is None:  # or the user has begun a run on it since
            wandb.teardown()


class BackgroundRuns:
    """One run is open at a time, so that its system metrics are those of its own work."""

    def __init__(self, folder: Path, fail: Callable[[str], None]):
        self._fail, self._exit_code, self._is_finished = fail, 1, False
        self._run: Any = None
        self._calls: SimpleQueue[Callable[[], object] | None] = SimpleQueue()
        self._exit_hooks = sys.exit, sys.excepthook  # wandb replaces both
        # A process has one wandb service. If the user has started it, it stays as they set it up.
        self._owns_service = "WANDB_SERVICE" not in os.environ
        defaults = {
            # An offline run only points at its tables and artifacts, so these stay beside it.
            "WANDB_DATA_DIR": str(folder / "data"),
            "WANDB_CACHE_DIR": str(folder / "cache"),
            "WANDB_ERROR_REPORTING": "false",
            "WANDB_DISABLE_WEAVE": "true",
            "WANDB_SILENT": "true",
        }
        self._variables = defaults.keys() - os.environ.keys() if self._owns_service else set()
        os.environ.update({name: defaults[name] for name in self._variables})
        self._thread = Thread(target=self._work, daemon=True)
        self._thread.start()

    def _work(self) -> None:
        try:
            try:
                for call in iter(self._calls.get, None):
                    call()
            finally:
                self._close(self._exit_code)
            self._is_finished = True
        except Exception as error:
            self._fail(f"{type(error).__name__}: {error}")

    def _close(self, exit_code: int) -> None:
        run, self._run = self._run, None
        if run is not None:
            run.finish(exit_code=exit_code)

    def _open(self, settings: Json, config: Json, is_announced: bool) -> None:
        import wandb

        self._close(0)
        # A resume may change the config, as to ask for more steps.
        self._run = wandb.init(settings=SETTINGS | settings, config=config, allow_val_change=True)
        if is_announced and settings["mode"] == "online":
            say(f"wandb: {self._run.url}")

    def open(self, settings: Json, config: Json, is_announced: bool) -> None:
        """Finishes any open run, and starts or resumes this one for the calls that follow."""
        self._calls.put(lambda: self._open(settings, config, is_announced))

    def submit(self, function: Callable[..., object], *args: Any) -> None:
        """Calls `function(run, *args)` later, in order. It neither blocks nor raises."""
        self._calls.put(lambda: function(self._run, *args))

    def finish(self, exit_code: int, seconds: float) -> bool:
        """Leaves the process as it was found, and says whether wandb took everything."""
        self._exit_code = exit_code
        self._calls.put(None)
        try:
            self._thread.join(seconds)
            if self._thread.is_alive():
                self._fail(f"it did not finish in {seconds:.0f} s")
        finally:
            sys.exit, sys.excepthook = self._exit_hooks
            for name in self._variables:
                os.environ.pop(name, None)
            if self._owns_service:
                (stopping := Thread(target=_stop_service, daemon=True)).start()
                stopping.join(5)
        return self._is_finished
