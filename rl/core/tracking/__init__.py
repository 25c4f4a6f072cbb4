"""Tracks a recipe in wandb, which starts only once a stage has work to do.

Each arm and seed is a wandb run of its own. They share a group with the run of the whole study.
"""

import os
import secrets
import shlex
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from copy import deepcopy
from pathlib import Path
from typing import Any, Protocol, cast

from rl.core.console import say, warn
from rl.core.ranks import RANK
from rl.core.store.checkpoints import STOPPED
from rl.core.store.files import Json, read_json, read_rows, write_json
from rl.core.store.layout import RunFolder
from rl.core.tracking import logs
from rl.core.tracking.background import BackgroundRuns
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

    def start(self, run: RunFolder | None = None) -> None:
        """A stage has work, and is past its checks. `run` is its folder, if it trains."""

    def step(self, run: RunFolder, row: Json, samples: Sequence[Json]) -> None:
        """One row of `run`'s metrics, and the samples behind it."""

    def alert(self, run: RunFolder, title: str, text: str) -> None:
        """The step that `run` has just logged shows that something is wrong."""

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
    @property
    def sampling(self) -> Any: ...
    def model_dump(self, *, mode: str) -> Json: ...


class WandbTracker(Tracker):
    """It names each wandb run by its folder's path within the study, which is "" for the top."""

    def __init__(self, recipe: TrackedSettings, runs: Sequence[Run], members: Sequence[Run]):
        self.recipe = recipe
        self.top = RunFolder(RunFolder.at(recipe.out).root.resolve())
        self.trains = {RunFolder.at(part.out): part.train for part in runs}
        self.members = {self._path(RunFolder.at(each.out)): each for each in members}
        self.configs = {"": recipe.model_dump(mode="json")}
        for name, member in self.members.items():
            arm = {"arm": name.partition("/")[0]} if self.configs[""].get("arms") else {}
            self.configs[name] = member.model_dump(mode="json") | arm
        self.wandb: BackgroundRuns | None = None
        self.settings: Json = {}  # what all of its wandb runs share
        self.opened: list[str] = []  # in this command. The last is open now
        self.has_failed = False
        self.state: Json = {}  # the ids, and a digest of the last report that wandb took
        self.reported: Json = {}  # this command's digest, which is stored once wandb has finished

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

    def _path(self, run: RunFolder) -> str:
        return "/".join(run.root.resolve().relative_to(self.top.root).parts)

    def _place(self, run: RunFolder) -> tuple[str, str]:
        """Returns the wandb run that a folder logs to, and its prefix there, which is a stage's."""
        path = Path(self._path(run))
        name = next((name for name in self.members if path.is_relative_to(name)), "")
        return name, "".join(f"{part}/" for part in path.relative_to(name).parts)

    def set_length(self, max_tokens: int, benchmark: str | None = None) -> None:
        if benchmark is None:
            self.configs[""]["sampling"]["max_tokens"] = max_tokens
            for name, member in self.members.items():
                if "max_tokens" not in member.sampling.model_fields_set:
                    self.configs[name]["sampling"]["max_tokens"] = max_tokens
        else:
            self.configs[""]["benchmarks"][benchmark]["sampling.max_tokens"] = max_tokens
        if self.wandb and self.opened:
            self.wandb.submit(logs.update_config, deepcopy(self.configs[self.opened[-1]]))

    def start(self, run: RunFolder | None = None) -> None:
        if not self.has_failed and (run or not self.opened):
            with self._guarded():
                self._open(self._place(run)[0] if run else "")

    def _connect(self) -> BackgroundRuns:
        keys, user = self.recipe.wandb, user_settings()
        self.state = {"id": secrets.token_hex(6)} | self._stored()
        mode = choose_mode(keys)
        self.settings = {
            "mode": mode,
            "resume": "allow",  # offline too, where `wandb sync` reads it
            "base_url": user.base_url,  # the server whose key was found
            "root_dir": str(self.top.root),
            "project": keys.project or os.environ.get("WANDB_PROJECT") or "rlvr-lab",
            "entity": keys.entity or user.entity,
            "run_name": keys.name or user.run_name or self.top.root.name,
            "finish_timeout": FINISH_SECONDS,
        }
        if self.members:
            group = f"{self.settings['run_name']}-{self.state['id'][:6]}"
            self.settings["run_group"] = user.run_group or self.state.setdefault("group", group)
        if mode == "offline":
            why = WHY_OFFLINE.get(asked_mode(keys), "")
            pattern = f"{shlex.quote(str(self.top.wandb))}/offline-run-*"
            say(f"wandb logs offline{why}. To upload: wandb login && wandb sync {pattern}")
        return BackgroundRuns(self.top.wandb, self._fail)

    def _open(self, name: str) -> BackgroundRuns:
        """Makes this wandb run the open one. A new one is given the steps that it has missed."""
        wandb = self.wandb = self.wandb or self._connect()
        if self.opened[-1:] == [name]:
            return wandb
        own = {"run_id": self.state["id"]}
        is_new = not self.top.tracking.exists()
        if name:
            ids = self.state.setdefault("members", {})
            is_new = name not in ids
            own["run_id"] = ids.setdefault(name, secrets.token_hex(6))
            own["run_name"] = f"{self.settings['run_name']}/{name}"
        write_json(self.top.tracking, self.state)
        wandb.open(self.settings | own, deepcopy(self.configs[name]), name not in self.opened)
        self.opened.append(name)
        for folder in self.trains:
            owner, prefix = self._place(folder)
            if owner == name:
                wandb.submit(logs.define_axis, prefix)
                for row in read_rows(folder.metrics) if is_new else ():
                    wandb.submit(logs.log_step, prefix, row)
        return wandb

    def step(self, run: RunFolder, row: Json, samples: Sequence[Json]) -> None:
        if not self.wandb or self.has_failed:
            return
        step, train = row["step"], self.trains[run]
        is_shown = step in (1, train.steps) or step % train.save_every == 0 or STOPPED in row
        with self._guarded():
            shown = list(samples) if is_shown else []
            self.wandb.submit(logs.log_step, self._place(run)[1], dict(row), shown)

    def alert(self, run: RunFolder, title: str, text: str) -> None:
        if self.wandb and not self.has_failed:
            self.wandb.submit(logs.alert, title, f"{self._path(run)}: {text}".removeprefix(": "))

    def report(self) -> None:
        with self._guarded():
            digest = f"{stable_hash(read_json(self.top.report('json'))):016x}"
            if self.has_failed or (not self.wandb and self._stored().get("report") == digest):
                return
            # The open run comes first, which spares it a resume.
            for name in dict.fromkeys([*self.opened[-1:], *self.members, ""]):
                folder = RunFolder(self.top.root / name)
                if folder.report("json").exists():
                    self._open(name).submit(logs.log_report, folder)
            self.reported = {"report": digest}

    def _fill_in_members(self) -> None:
        """Logs the arms and seeds that were copied from another, or trained with wandb disabled."""
        for folder in self.trains:
            name, _ = self._place(folder)
            if name and name not in self.state.get("members", ()) and folder.metrics.exists():
                self._open(name)

    def finish(self, failed: bool) -> None:
        if not self.wandb:
            return
        if not (failed or self.has_failed):
            with self._guarded():
                self._fill_in_members()
        with self._guarded():
            for_each = FINISH_SECONDS * len(self.configs)
            if self.wandb.finish(int(failed), FINISH_SECONDS_WHEN_STOPPING if failed else for_each):
                write_json(self.top.tracking, self.state | self.reported)


@contextmanager
def tracking(
    recipe: TrackedSettings, runs: Sequence[Run] = (), members: Sequence[Run] = ()
) -> Iterator[Tracker]:
    """`runs` are all that may train, and `members` are the recipe's arms and seeds."""
    silent = RANK or asked_mode(recipe.wandb) == "disabled"
    tracker = UNTRACKED if silent else WandbTracker(recipe, runs or [cast(Run, recipe)], members)
    failed = True
    try:
        yield tracker
        failed = False
    finally:
        tracker.finish(failed)
