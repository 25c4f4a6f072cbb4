"""What the stages tell of their work. The wandb run starts only once there is some."""

import os
import secrets
import shlex
from collections.abc import Iterator, Sequence
from contextlib import contextmanager

from rl.config.recipe import Recipe
from rl.console import say, warn
from rl.core import stable_hash
from rl.ranks import RANK
from rl.runs.files import Json, read_json, read_rows, write_json
from rl.runs.layout import RunFolder
from rl.tracking import events
from rl.tracking.link import Link
from rl.tracking.mode import asked_mode, choose_mode

PATIENCE = 120.0
PATIENCE_WHEN_STOPPING = 20.0  # launchers kill what is left after 30 s


class Tracker:
    """This one tracks nothing."""

    def start(self) -> None:
        """A stage has work, and is past all that could refuse it."""

    def step(self, run: RunFolder, row: Json, samples: Sequence[Json]) -> None:
        """One row of `run`'s metrics, and the samples behind it."""

    def report(self) -> None:
        """The report has been written."""

    def finish(self, failed: bool) -> None:
        """The command is ending."""


UNTRACKED = Tracker()


class WandbTracker(Tracker):
    def __init__(self, recipe: Recipe, runs: Sequence[Recipe]):
        self.recipe = recipe
        self.top = RunFolder(RunFolder.at(recipe.out).root.resolve())
        self.trains = {RunFolder.at(part.out): part.train for part in runs}
        self.link: Link | None = None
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

    def start(self) -> None:
        if not (self.link or self.has_failed):
            with self._guarded():
                self._start()

    def _start(self) -> None:
        recipe, settings, stored = self.recipe, self.recipe.wandb, self._stored()
        self.state = {"id": secrets.token_hex(6)} | stored
        write_json(self.top.tracking, self.state)
        mode = choose_mode(settings)
        self.link = Link(self.top.wandb, PATIENCE + 5, self._fail)
        options = {
            "id": self.state["id"],
            "mode": mode,
            "resume": "allow" if mode == "online" else None,
            "dir": str(self.top.root),
            "project": settings.project or os.environ.get("WANDB_PROJECT") or "rlvr-lab",
            "entity": settings.entity,
            "name": settings.name or os.environ.get("WANDB_NAME") or self.top.root.name,
            "config": recipe.model_dump(mode="json"),
            "allow_val_change": True,  # a resume may ask for more steps
        }
        self.link.send(("init", options))
        for run in self.trains:
            self.link.send(events.axis(self._prefix(run)))
            for row in () if stored else read_rows(run.metrics):  # trained while it was disabled
                self.link.send(events.metrics(self._prefix(run), row))
        if mode == "offline":
            why = "" if asked_mode(settings) == "offline" else ", as it has no key"
            pattern = f"{shlex.quote(str(self.top.wandb))}/offline-run-*"
            say(f"wandb logs offline{why}. To upload: wandb login && wandb sync {pattern}")

    def step(self, run: RunFolder, row: Json, samples: Sequence[Json]) -> None:
        if not self.link or self.has_failed:
            return
        step, train = row["step"], self.trains[run]
        with self._guarded():
            self.link.send(events.metrics(self._prefix(run), row))
            if samples and (step in (1, train.steps) or step % train.save_every == 0):
                self.link.send(events.training_samples(self._prefix(run), step, samples))

    def report(self) -> None:
        with self._guarded():
            digest = f"{stable_hash(read_json(self.top.report('json'))):016x}"
            if self._stored().get("report") != digest:
                self.start()
            if self.link and not self.has_failed:
                for event in events.results(self.top):
                    self.link.send(event)
                self.state["report"] = digest

    def finish(self, failed: bool) -> None:
        if not self.link:
            return
        with self._guarded():
            self.link.send(("finish", {"exit_code": int(failed)}))
            if self.link.close(PATIENCE_WHEN_STOPPING if failed else PATIENCE):
                write_json(self.top.tracking, self.state)


@contextmanager
def tracking(recipe: Recipe, runs: Sequence[Recipe] = ()) -> Iterator[Tracker]:
    silent = RANK or asked_mode(recipe.wandb) == "disabled"
    tracker = UNTRACKED if silent else WandbTracker(recipe, runs or [recipe])
    failed = True
    try:
        yield tracker
        failed = False
    finally:
        tracker.finish(failed)
