"""`PassAtK`: pass@k during training, and the verdict after it, for TRL's trainer or ours.

It samples from a copy of the weights, so the trainer's own model is never run or changed.
"""

import inspect
import random
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np
import torch
from datasets import IterableDataset
from transformers import Trainer, TrainerCallback
from transformers.integrations.deepspeed import is_deepspeed_zero3_enabled

from rl.core.ranks import LOCAL_RANK, RANK, on_first_rank
from rl.core.schema import is_within
from rl.core.store.files import discard
from rl.core.store.layout import FROM_MEMORY, RunFolder
from rl.core.store.records import stored_record
from rl.core.types import UserError
from rl.evaluation.spec import reported_problems
from rl.sampling.backends.chat_template import ChatTemplate
from rl.sampling.backends.in_memory import check_in_memory
from rl.sampling.engine.memory import memory_returned
from rl.study.api import Overrides, PathLike, loaded
from rl.study.checkups import Checkups
from rl.study.folders import check_folders
from rl.study.in_memory import remove_copies, stand_in, write_copy
from rl.study.lock import locked
from rl.study.plan import changed, plan
from rl.study.recipes.recipe import Recipe
from rl.study.result import Result
from rl.study.trl_rows import checked_rows, is_conversational, training_problems, verbatim
from rl.study.unused_keys import warn_of_unused_overrides

# The keys that the trainer or the callback's own arguments decide.
NOT_OVERRIDDEN = (
    *("train", "benchmarks", "arms", "seeds", "stages", "budgets", "wandb", "eval.against"),
    *("task.name", "task.path", "task.hub", "task.mix", "task.test", "task.columns.problem"),
)
AFTERWARDS = "Leave PassAtK out, and run `rlvr compare BASE CHECKPOINTS` after training."

# The lock on each folder of copies. No event tells a callback that training has failed, so the
# next training of this process, as in a notebook, takes the lock over.
_HELD: dict[Path, ExitStack] = {}


def _release(home: Path) -> None:
    _HELD.pop(home.resolve(), ExitStack()).close()


def _calling_trainer() -> Any:
    """Returns the trainer that is calling a callback. transformers does not pass it along."""
    frame = inspect.currentframe()
    while frame:
        if isinstance(trainer := frame.f_locals.get("self"), Trainer):
            return trainer
        frame = frame.f_back
    raise UserError("PassAtK is called by a trainer. Give it to one, in callbacks=[...].")


def _check_trainer(trainer: Any) -> None:
    if trainer.is_fsdp_enabled or is_deepspeed_zero3_enabled():
        raise UserError(f"PassAtK cannot read weights that FSDP or ZeRO-3 shards. {AFTERWARDS}")
    if getattr(trainer, "tools", None) or getattr(trainer, "environment_factories", None):
        raise UserError("PassAtK cannot give the model the trainer's tools. Leave it out.")
    if isinstance(trainer.train_dataset, IterableDataset):
        raise UserError(
            "PassAtK cannot tell which of its problems a streamed data set trains on. "
            "Give the trainer a datasets.Dataset."
        )
    check_in_memory(trainer.model)


def _as_trainer_asks(recipe: Recipe, trainer: Any, is_chat: bool) -> Recipe:
    """Returns the recipe with the trainer's prompt and length, where it sets none of its own."""
    args = trainer.args
    tokenizer = getattr(trainer.processing_class, "tokenizer", trainer.processing_class)
    arguments = {}
    for key, value in (args.chat_template_kwargs or {}).items() if tokenizer.chat_template else ():
        with suppress(UserError):  # TRL lets through one that the template never reads
            ChatTemplate(tokenizer).check_arguments({key: value})
            arguments[key] = value
    sampling = {"max_tokens": args.max_completion_length, "chat_template_kwargs": arguments}
    keys: dict[str, Any] = {}
    for key, value in sampling.items():
        if value and key not in recipe.sampling.model_fields_set:
            keys[f"sampling.{key}"] = value
    if "style" not in recipe.prompt.model_fields_set:
        keys["prompt.style"] = "chat" if is_chat else "few-shot"
        keys["prompt.template"] = recipe.prompt.template or "{problem}"
    return changed(recipe, keys, "The trainer's settings")


@contextmanager
def _random_streams_kept() -> Iterator[None]:
    """Our sampling has streams of its own, but loading a model or a grader may use the global."""
    of_python, of_numpy = random.getstate(), np.random.get_state()
    try:
        with torch.random.fork_rng([LOCAL_RANK] if torch.cuda.is_available() else []):
            yield
    finally:
        random.setstate(of_python)
        np.random.set_state(of_numpy)


class PassAtK(TrainerCallback):
    """Measures the base, logs pass@1 and pass@k `every` so many steps, and ends with a verdict.

    `problems` are held-out rows in the trainer's form, with a `prompt` and an answer. `overrides`
    are recipe keys, as `rl.run` takes them. Unset, `out` is `pass-at-k` in the trainer's folder.
    """

    def __init__(
        self,
        problems: Any,
        overrides: Overrides = None,
        *,
        out: PathLike | None = None,
        every: int | None = None,
    ):
        self._rows, self._overrides = checked_rows(problems), overrides
        self._result: Result | None = None
        self._checkups: Checkups | None = None
        self._initial: tuple[Any, str] | None = None  # a temporary folder, and the copy in it
        with self._call() as (recipe, changes):
            for key in changes:
                if key == "task" or is_within(key, NOT_OVERRIDDEN):
                    raise UserError(f"PassAtK cannot take {key}. Remove it from the overrides.")
            if every is not None:
                recipe = changed(recipe, {"eval.every": every}, "PassAtK")
            if recipe.eval.backend != "local":
                raise UserError("PassAtK samples with our own engine. Remove eval.backend.")
            self._changed = changes.keys() - {"eval.every"}
            self._recipe = recipe.model_copy(update={"task": verbatim(recipe.task)})
            self._out = out or changes.get("out")
            reported_problems(plan(self._recipe).recipe)  # so that bad rows are refused now
            self._recipe.task.problems("validation")

    @property
    def result(self) -> Result:
        """The report's findings, once training has ended."""
        if self._result is None:
            raise UserError("PassAtK has no result until trainer.train() has finished.")
        return self._result

    @contextmanager
    def _call(self) -> Iterator[Any]:
        """All work is done in this block, which leaves the process as it found it."""
        keys = {"task": {"problems": self._rows}, "eval": {"backend": "local"}}
        models = [stand_in("base"), stand_in("trained")]
        with (
            _random_streams_kept(),
            memory_returned(),
            loaded(keys, self._overrides, None, models=models) as recipe_and_changes,
        ):
            yield recipe_and_changes

    def _recipe_for(self, trainer: Any) -> Recipe:
        """Returns the recipe in its folder, after refusing a trainer or a folder that is unfit."""
        _check_trainer(trainer)
        if sum(isinstance(each, PassAtK) for each in trainer.callback_handler.callbacks) > 1:
            raise UserError("A trainer takes one PassAtK. Join their rows, with a source column.")
        # The trainer uploads all of its folder, but for names that begin with an underscore.
        name = "_pass-at-k" if trainer.args.push_to_hub else "pass-at-k"
        out = self._out or Path(trainer.args.output_dir, name)
        recipe = changed(self._recipe, {"out": str(out)}, "PassAtK")
        on_first_rank(check_folders)([plan(recipe)], None)
        return _as_trainer_asks(recipe, trainer, is_conversational(self._rows))

    def on_init_end(self, args: Any, state: Any, control: Any, **_: Any) -> None:
        """Copies the model, as `resume_from_checkpoint` replaces it before the next event."""
        trainer = _calling_trainer()
        with self._call():
            recipe = self._recipe_for(trainer)
            warn_of_unused_overrides(recipe, self._changed)
            home = recipe.folder.root / FROM_MEMORY
            home.mkdir(parents=True, exist_ok=True)
            # It is removed even if training never starts.
            scratch = None if RANK else TemporaryDirectory(dir=home, ignore_cleanup_errors=True)
            home = Path(scratch.name) if scratch else home
            copy = write_copy(trainer.model, trainer.processing_class, home, "base")
            self._initial = scratch, copy

    def on_train_begin(self, args: Any, state: Any, control: Any, **_: Any) -> None:
        trainer = _calling_trainer()
        self._result = None
        with self._call():
            recipe = self._recipe_for(trainer)
            home = recipe.folder.root / FROM_MEMORY
            _release(home)
            with ExitStack() as held:
                held.enter_context(locked(home))
                try:
                    self._checkups = self._begin(trainer, recipe, home)
                finally:
                    self._initial = None
                _HELD[home.resolve()] = held.pop_all()
        if not state.global_step:
            self._log(trainer, "base")

    def _begin(self, trainer: Any, recipe: Recipe, home: Path) -> Checkups:
        state, initial = trainer.state, self._initial and self._initial[1]
        base = now = write_copy(trainer.model, trainer.processing_class, home, "base")
        try:
            if state.global_step:
                initial = None if _is_made_from_checkpoint(trainer) else initial
                base = _base_on_resume(recipe.folder, initial, now)
            recipe = changed(recipe, {"model": base, "train.steps": state.max_steps}, "PassAtK")
            training = training_problems(trainer.train_dataset)
            checkups = Checkups.begin(recipe, training, state.global_step)
        except UserError:
            on_first_rank(discard)(Path(now).parent)
            raise
        remove_copies(home, but_for=base)
        return checkups

    def on_step_begin(self, args: Any, state: Any, control: Any, **_: Any) -> None:
        """Measures the step that has just ended, whose checkpoint is safely written by now."""
        every, step = self._recipe.eval.every, state.global_step
        if every and step and step % every == 0:
            self._measure(f"step-{step}")

    def on_epoch_end(self, args: Any, state: Any, control: Any, **_: Any) -> None:
        """Measures the last step now, as some of `report_to` are closed when training ends."""
        if control.should_training_stop and state.global_step:
            best = _best_step(args, state)
            self._measure("trained" if best == state.global_step else f"step-{state.global_step}")

    def on_train_end(self, args: Any, state: Any, control: Any, **_: Any) -> None:
        assert self._checkups
        with self._call():
            home = self._checkups.recipe.folder.root / FROM_MEMORY
            self._result = self._checkups.conclude(self._copy(), _best_step(args, state))
            on_first_rank(discard)(home)
            _release(home)
            if not RANK:
                from rl.verdict.report import print_report

                print_report(self._result._report)

    def _copy(self) -> str:
        assert self._checkups
        trainer, home = _calling_trainer(), self._checkups.recipe.folder.root / FROM_MEMORY
        return write_copy(trainer.model, trainer.processing_class, home, "trained")

    def _measure(self, name: str) -> None:
        assert self._checkups
        with self._call():
            copy = self._copy()
            self._checkups.evaluate(name, copy)
            on_first_rank(discard)(Path(copy))
        self._log(_calling_trainer(), name)

    def _log(self, trainer: Any, name: str) -> None:
        """Logs a row of its own. TRL's `log` would also flush the metrics that it is averaging."""
        assert self._checkups
        scores = self._checkups.scores(name)
        should_log = trainer.control.should_log
        Trainer.log(trainer, {f"eval_pass@{k}": score for k, score in scores.items()})
        trainer.control.should_log = should_log


def _best_step(args: Any, state: Any) -> int:
    """Returns the step whose weights the model has when training has ended."""
    return (args.load_best_model_at_end and state.best_global_step) or state.global_step


def _is_made_from_checkpoint(trainer: Any) -> bool:
    """Returns whether the trainer was given one of its own checkpoints as the model."""
    source = Path(trainer.model.name_or_path).resolve()
    is_own = source.parent == Path(trainer.args.output_dir).resolve()
    return is_own and source.name.startswith("checkpoint-")


@on_first_rank
def _base_on_resume(run: RunFolder, initial: str | None, resumed: str) -> str:
    """Returns the copy of the weights at step 0, when the model holds a checkpoint's.

    An unfinished run has kept its copy. Otherwise they are the `initial` ones, with which the
    trainer was made. `resumed` is a copy of the checkpoint's.
    """
    home, stored = run.root / FROM_MEMORY, stored_record(run.record).get("recipe")
    measured = stored and Path(stored["model"]).parent.name
    if measured and (home / measured / "base").exists():
        return str(home / measured / "base")
    digest = initial and Path(initial).parent.name
    if not initial or (digest != measured if measured else digest == Path(resumed).parent.name):
        raise UserError(
            "PassAtK needs the weights at step 0, and the trainer was not made with them. Make "
            "it with the base model and callbacks=[check], and then resume from the checkpoint."
        )
    discard(home / str(digest))
    Path(initial).parent.rename(home / str(digest))
    return str(home / str(digest) / "base")
