"""Tracks a recipe in one wandb run, which starts only once a stage has work to do."""

import os
import secrets
import shlex
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from copy import deepcopy
from typing import Any, Protocol, cast

from rl.core.console import say, warn
from rl.core.ranks import RANK
from rl.core.store.files import Json, read_json, read_rows, write_json
from rl.core.store.layout import RunFolder
from rl.core.tracking import logs
from rl.core.tracking.background import BackgroundRun
from rl.core.tracking.mode import asked_mode, choose_mode, user_settings
from rl.core.tracking.settings import TrackedSettings
from rl.core.types import stable_hash

FINISH_SECONDS = 120.0
FINISH_SECONDS_WHEN_STOPPING = 20.0  # launchers kill what is left after 30 s
WHY_OFFLINE = {"auto": ", unless you set wandb.mode=online", "online": ", as it has no key"}


class Tracker:
    """This one tracks nothing."""

    def set_length(self, max_tokens: int, benchmark: str | None = None) -> None:
        """The length of a response is settled, for the recipe or for one of its benchmarks."""

    def start(self) -> None:
        """A stage has work, and is past its checks."""

    def step(self, run: RunFolder, row: Json, samples: Sequence[Json]) -> None:
        """One row of `run`'s metrics, and the samples behind it."""

    def report(self) -> None:
        """The report has been written."""

    def finish(self, failed: bool) -> None:
        """The command is ending."""


UNTRACKED = Tracker()


class Run(Protocol):
    """What the tracker reads of the settings of each run that it follows."""

    @property
    def out(self) -> str: ...
    @property
    def train(self) -> Any: ...


class WandbTracker(Tracker):
    def __init__(self, recipe: TrackedSettings, runs: Sequence[Run]):
        self.recipe = recipe
        self.config = recipe.model_dump(mode="json")
        self.top = RunFolder(RunFolder.at(recipe.out).root.resolve())
        self.trains = {RunFolder.at(part.out): part.train for part in runs}
        self.run: BackgroundRun | None = None
        self.has_failed = False
        self.state: Json = {}  # the run's id, and a digest of the last report that wandb took

    def _fail(self, cause: str) -> None:
        if self.has_failed:
            return
        self.has_failed = True
        if key := os.environ.get("WANDB_API_KEY"):
            cause = cause.replace(key, "...")
        warn(
            f"wandb failed: {cause.rstrip('.')}. The results in {self.top.root} are not affected. "
            "Set wandb.mode to offline or disabled to do without it."
        )

    @contextmanager
    def _guarded(self) -> Iterator[None]:
        try:
            yield
        except Exception as error:
            self._fail(f"{type(error).__name__}: {error}")

    def _stored(self) -> Json:
        return read_json(self.top.tracking) if self.top.tracking.exists() else {}

    def _prefix(self, run: RunFolder) -> str:
        return "".join(f"{name}/" for name in run.root.resolve().relative_to(self.top.root).parts)

    def set_length(self, max_tokens: int, benchmark: str | None = None) -> None:
        if benchmark is None:
            self.config["sampling"]["max_tokens"] = max_tokens
        else:
            self.config["benchmarks"][benchmark]["sampling.max_tokens"] = max_tokens
        if self.run:
            self.run.submit(logs.update_config, deepcopy(self.config))

    def start(self) -> None:
        if not (self.run or self.has_failed):
            with self._guarded():
                self._start()

    def _start(self) -> None:
        keys, user, stored = self.recipe.wandb, user_settings(), self._stored()
        self.state = {"id": secrets.token_hex(6)} | stored
        write_json(self.top.tracking, self.state)
        mode = choose_mode(keys)
        settings = {
            "run_id": self.state["id"],
            "mode": mode,
            "resume": "allow",  # offline too, where `wandb sync` reads it
            "base_url": user.base_url,  # the server whose key was found
            "root_dir": str(self.top.root),
            "project": keys.project or os.environ.get("WANDB_PROJECT") or "rlvr-lab",
            "entity": keys.entity or user.entity,
            "run_name": keys.name or user.run_name or self.top.root.name,
            "finish_timeout": FINISH_SECONDS,
        }
        self.run = BackgroundRun(self.top.wandb, settings, deepcopy(self.config), self._fail)
        for folder in self.trains:
            self.run.submit(logs.define_axis, self._prefix(folder))
            for row in () if stored else read_rows(folder.metrics):  # trained while it was disabled
                self.run.submit(logs.log_step, self._prefix(folder), row)
        if mode == "offline":
            why = WHY_OFFLINE.get(asked_mode(keys), "")
            pattern = f"{shlex.quote(str(self.top.wandb))}/offline-run-*"
            say(f"wandb logs offline{why}. To upload: wandb login && wandb sync {pattern}")

    def step(self, run: RunFolder, row: Json, samples: Sequence[Json]) -> None:
        if not self.run or self.has_failed:
            return
        step, train = row["step"], self.trains[run]
        shown = samples if step in (1, train.steps) or step % train.save_every == 0 else ()
        with self._guarded():
            self.run.submit(logs.log_step, self._prefix(run), dict(row), list(shown))

    def report(self) -> None:
        with self._guarded():
            digest = f"{stable_hash(read_json(self.top.report('json'))):016x}"
            if self._stored().get("report") != digest:
                self.start()
            if self.run and not self.has_failed:
                self.run.submit(logs.log_report, self.top)
                self.state["report"] = digest

    def finish(self, failed: bool) -> None:
        seconds = FINISH_SECONDS_WHEN_STOPPING if failed else FINISH_SECONDS
        with self._guarded():
            if self.run and self.run.finish(int(failed), seconds):
                write_json(self.top.tracking, self.state)


@contextmanager
def tracking(recipe: TrackedSettings, runs: Sequence[Run] = ()) -> Iterator[Tracker]:
    silent = RANK or asked_mode(recipe.wandb) == "disabled"
    tracker = UNTRACKED if silent else WandbTracker(recipe, runs or [cast(Run, recipe)])
    failed = True
    try:
        yield tracker
        failed = False
    finally:
        tracker.finish(failed)
