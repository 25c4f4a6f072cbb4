"""Where each step's metrics go: the metrics file, the tracker and the progress bar."""

import math
import time
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from statistics import fmean
from typing import Any

from transformers import TrainerCallback

from rl.core.ranks import gather, on_first_rank
from rl.core.store.checkpoints import STOPPED
from rl.core.store.files import Json, append_rows, read_rows, write_rows
from rl.core.store.layout import RunFolder
from rl.core.tracking import Tracker
from rl.core.types import UserError
from rl.training.health import way_on

WINDOW = 10  # steps in a running mean
LOGGED = ("loss", "grad_norm", "learning_rate", "validation")


@dataclass
class MetricsLogger(TrainerCallback):
    """On its own it records the trainer's metrics, which is all that SFT has."""

    run: RunFolder
    show: Callable[[int, str], None]
    tracker: Tracker
    rows: list[Json] = field(default_factory=list, init=False)
    has_stopped: bool = field(default=False, init=False)  # early, for lack of a gradient

    def metrics(self, logged: Json) -> Mapping[str, float]:
        """`logged` is the trainer's own row. What is added to it goes into checkpoints."""
        return {key: logged[key] for key in LOGGED if logged.get(key) is not None}

    def samples(self) -> Sequence[Json]:
        """This rank's, behind the step."""
        return []

    def record_samples(self, step: int) -> None:
        """Only on the first rank."""

    def recent(self, key: str) -> float:
        return fmean(row[key] for row in self.rows[-WINDOW:])

    def progress(self) -> str:
        return f"loss {self.recent('loss'):.3f}"

    def should_stop(self, row: Json) -> bool:
        """Whether to end the training with this row, which is not in `rows` yet."""
        return False

    def diagnose(self) -> None:
        """Warn of what `rows` show. Only on the first rank."""

    def on_train_begin(self, args: Any, state: Any, control: Any, **_: Any) -> None:
        """A resumed run takes up its earlier rows."""
        self.rows = on_first_rank(lambda: list(read_rows(self.run.metrics)))()

    def on_step_begin(self, args: Any, state: Any, control: Any, **_: Any) -> None:
        self.started = time.perf_counter()

    def on_log(self, args: Any, state: Any, control: Any, logs: Any = None, **_: Any) -> None:
        if "loss" not in logs:  # the summary at the end
            return
        row = {
            "step": state.global_step,
            **self.metrics(state.log_history[-1]),
            "seconds": time.perf_counter() - self.started,
        }
        broken = [key for key, value in row.items() if not math.isfinite(value)]
        if broken := max(gather(broken)):
            self._give_up(row["step"], broken, [s for own in gather(self.samples()) for s in own])
        self.has_stopped = self._record(row)

    @on_first_rank
    def _record(self, row: Json) -> bool:
        """Returns to every rank whether the training stops here."""
        if self.should_stop(row):
            row[STOPPED] = 1
        append_rows(self.run.metrics, [row])
        self.tracker.step(self.run, row, self.samples())
        self.rows.append(row)
        self.record_samples(row["step"])
        self.show(row["step"], self.progress())
        self.diagnose()
        return STOPPED in row

    @on_first_rank
    def _give_up(self, step: int, broken: list[str], samples: list[Json]) -> None:
        message = f"Training stopped at step {step}, where {', '.join(broken)} is not finite."
        if samples:
            write_rows(self.run.failed_batch, samples)
            message += f" That step's samples are in {self.run.failed_batch}."
        raise UserError(f"{message} {way_on(self.run, step)}")
