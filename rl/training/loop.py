"""Any kind of training: from the starting model, or the last checkpoint, to `model/`."""

import shutil
from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any, TypeVar

from trl.models import unwrap_model_for_generation

from rl.core.console import progress, say
from rl.core.faults import Stopped, signals_deferred
from rl.core.ranks import LAUNCHED, RANK, WORLD, extend_step_patience, gather, on_first_rank
from rl.core.store.checkpoints import rewind
from rl.core.store.evaluations import set_aside
from rl.core.store.files import atomic
from rl.core.store.layout import RunFolder
from rl.core.store.records import note
from rl.core.tracking import Tracker
from rl.core.types import Problem, UserError
from rl.evaluation.leaks import record_training
from rl.sampling.backends.loading import Loaded, load_model, quiet_transformers
from rl.sampling.backends.model_types import LANGUAGE, type_of_model
from rl.sampling.engine.kernels import has_bf16_products
from rl.sampling.engine.memory import memory_returned
from rl.sampling.engine.precision import release_dither
from rl.training.checkpointing import CheckpointCallback, NoStepLeft
from rl.training.health import check_health
from rl.training.kinds import KINDS
from rl.training.metrics import MetricsLogger
from rl.training.muon import Muon
from rl.training.saving import save_policy
from rl.training.settings import TrainingSettings
from rl.training.sharding import checkpoint_layout, finish_deepspeed, uses_deepspeed
from rl.training.validation import validation_callbacks

S = TypeVar("S", bound=TrainingSettings)


@dataclass(frozen=True)
class Training:
    """All that differs between the kinds of training."""

    settings: TrainingSettings
    data: str  # such as "500 problems"
    trainer: Any
    seen: Callable[[], Iterable[Problem]]  # so far
    logger: Callable[..., MetricsLogger] = MetricsLogger
    callbacks: Sequence[Any] = ()  # they see the step's validation, and may add to its metrics
    has_spent_budget: Callable[[], bool] = lambda: False
    describe: Callable[[Path], None] = lambda _: None  # writes more beside the exported weights


def _export(training: Training, folder: Path) -> None:
    """Writes the whole model and its training record to `folder`. Every rank must call it."""
    trainer, seen = training.trainer, training.seen()
    tokenizer = trainer.processing_class

    @on_first_rank
    def write(model: Any) -> None:
        with atomic(folder) as draft:
            save_policy(model, tokenizer, draft)
            record_training(draft, training.settings, bool(tokenizer.chat_template), seen)
            training.describe(draft)

    with unwrap_model_for_generation(trainer.model_wrapped, trainer.accelerator) as gathered:
        write(gathered)


def _drop_later_results(run: RunFolder, step: int) -> None:
    """Sets aside the evaluations of weights after `step`, which are about to be replaced."""
    later = [f"step-{each}" for each in on_first_rank(run.evaluated_steps)() if each > step]
    for name in ("trained", *later):
        set_aside(run.eval(name))


def _check_model_type(settings: TrainingSettings) -> None:
    """Refuses a model of a type that this kind of stage does not train."""
    found, wanted = type_of_model(settings.start), KINDS[settings.kind].model_type
    if found == wanted:
        return
    other = wanted if found == LANGUAGE else found
    trainer = next(name for name, kind in KINDS.items() if kind.model_type == other)
    raise UserError(
        f"kind is {settings.kind}, and {settings.start} is a {found} model. Only kind={trainer} "
        f"trains a {other} one, from model=new or from an earlier {trainer} run."
    )


@quiet_transformers()
@memory_returned()
def train_model(settings: S, prepare: Callable[[S, Loaded], Training], tracker: Tracker) -> None:
    """Trains from the last checkpoint or the starting model, and exports the result.

    `prepare` builds the trainer for one kind of training. A signal ends the training at a
    checkpoint, and then raises `Stopped`.
    """
    train, run = settings.train, settings.folder
    loaded = load_model(settings.start, tree=train.engine == "tree", fp32=not uses_deepspeed(train))
    _check_model_type(settings)
    loaded.tune_for_training()
    done = rewind(run, checkpoint_layout(train))
    _drop_later_results(run, done)
    extend_step_patience(settings.vllm.timeout)
    trainer = None
    try:
        training = prepare(settings, loaded)
        own = training.settings
        trainer = training.trainer
        described = loaded.describe()
        in_bf16 = trainer.args.bf16 or has_bf16_products(loaded.model)
        described["kernels"]["precision"] = "bf16" if in_bf16 else "fp32"
        note(run, described | {"ranks": WORLD})
        export = partial(_export, training)
        validation = validation_callbacks(own, loaded, trainer)
        check = partial(check_health, loaded, trainer, run)
        if train.optimizer == "muon":
            trainer.optimizer = Muon(trainer.model, train.lr, train.weight_decay, train.adam_betas)
        resuming = f", resuming at step {done}" if done else ""
        say(f"Training on {training.data}{resuming}")
        tracker.start(run)
        with (
            signals_deferred(LAUNCHED) as signals,
            progress("Training", "steps", done, own.train.most_steps) as show,
        ):
            logger = training.logger(run, show, tracker)
            checkpoints = CheckpointCallback(
                own, training.has_spent_budget, lambda: logger.has_stopped, check, export, signals
            )
            # Each reads what those before it have added to the step's row of the trainer's log.
            for callback in (*validation, *training.callbacks, logger, checkpoints):
                trainer.add_callback(callback)
            with suppress(NoStepLeft):
                trainer.train(resume_from_checkpoint=str(run.checkpoint(done)) if done else None)
        received: list[int] = []
        for of_rank in gather(signals):
            received.extend(of_rank)
        is_last = trainer.state.global_step >= own.train.most_steps or logger.has_stopped
        if not received or is_last or training.has_spent_budget():
            check()
            export(run.model)
        if received:
            raise Stopped(received[0])
    finally:
        if not RANK:  # half a checkpoint may be what filled the disk
            shutil.rmtree(run.staging, ignore_errors=True)
        release_dither()
        finish_deepspeed(trainer)
