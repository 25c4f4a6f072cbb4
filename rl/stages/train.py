"""The training stages: from the starting model, or the last checkpoint, to `model/`."""

import shutil
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

from trl.models import unwrap_model_for_generation

from rl.backends.loading import Loaded, load_model
from rl.backends.reward_model import record_reward_model
from rl.config.recipe import Recipe
from rl.console import progress, say
from rl.core import Problem, UserError
from rl.faults import Stopped, signals_deferred
from rl.launch_checks import uses_deepspeed
from rl.lessons.examples import gather_examples
from rl.lessons.solutions import labelled_solutions
from rl.lessons.tokens import TokenizedExample, tokenize_examples
from rl.prompts import choose_format
from rl.ranks import LAUNCHED, RANK, WORLD, gather, on_first_rank
from rl.runs.checkpoints import rewind
from rl.runs.files import atomic
from rl.runs.layout import RunFolder
from rl.stages.folder import note
from rl.stages.leaks import record_training
from rl.tracking import UNTRACKED, Tracker
from rl.training.export import save_policy
from rl.training.grpo import build_trainer
from rl.training.journal import MetricsLogger
from rl.training.keeper import CheckpointCallback
from rl.training.latent import LatentTrainer
from rl.training.monitor import GrpoLogger
from rl.training.muon import Muon
from rl.training.order import item_at
from rl.training.prolong import ValidationCallback, start_validation
from rl.training.reward_model import RewardTrainer, tokenize_solutions
from rl.training.rollouts import start_rollouts
from rl.training.sft import SupervisedTrainer, for_sft
from rl.training.sharding import checkpoint_layout, finish_deepspeed


@dataclass(frozen=True)
class Training:
    """All that differs between the kinds of training."""

    recipe: Recipe
    material: str
    trainer: Any
    journal: Callable[..., MetricsLogger]
    seen: Callable[[], Iterable[Problem]]  # so far
    has_spent_budget: Callable[[], bool] = lambda: False


def _grpo(recipe: Recipe, loaded: Loaded) -> Training:
    rollouts = start_rollouts(recipe, loaded, recipe.task.problems("train"))
    trainer, problems = build_trainer(loaded, rollouts), rollouts.problems
    computed = (lambda: rollouts.sampler.computed + trainer.computed) if loaded.on_tree else None
    return Training(
        recipe,
        f"{len(problems)} problems",
        trainer,
        partial(GrpoLogger, rollouts=rollouts, computed=computed),
        lambda: map(partial(item_at, problems, recipe.seed), range(rollouts.drawn)),
        lambda: rollouts.has_spent_budget,
    )


def _supervised(
    recipe: Recipe,
    loaded: Loaded,
    kind: type[SupervisedTrainer],
    lessons: Sequence[TokenizedExample],
) -> Training:
    recipe = for_sft(recipe, len(lessons))
    trainer = kind(loaded, recipe, lessons)

    def seen() -> Iterable[Problem]:
        steps = range(trainer.state.global_step)
        return (lesson.problem for step in steps for lesson in trainer.batch_at(step))

    return Training(recipe, f"{len(lessons)} examples", trainer, MetricsLogger, seen)


def _reward_model(recipe: Recipe, loaded: Loaded) -> Training:
    context = loaded.sampler(None).context_length
    lessons = tokenize_solutions(labelled_solutions(recipe), loaded.tokenizer, context)
    return _supervised(recipe, loaded, RewardTrainer, lessons)


def _sft(recipe: Recipe, loaded: Loaded) -> Training:
    sampler = loaded.sampler(None)
    prompt_format, longest = (
        choose_format(recipe, sampler.has_chat_template),
        recipe.sampling.max_tokens,
    )
    examples = gather_examples(recipe)
    lessons = tokenize_examples(
        examples, prompt_format, sampler.codec, sampler.context_length, longest
    )
    return _supervised(recipe, loaded, SupervisedTrainer, lessons)


def _latent(recipe: Recipe, loaded: Loaded) -> Training:
    recipe = for_sft(recipe, len(recipe.task.problems("train")))
    trainer = LatentTrainer(loaded, recipe)
    return Training(
        recipe, f"{len(trainer.problems)} problems", trainer, MetricsLogger, trainer.seen
    )


KINDS = {"grpo": _grpo, "sft": _sft, "reward-model": _reward_model, "latent": _latent}


def _export(training: Training, folder: Path) -> None:
    trainer, recipe = training.trainer, training.recipe
    tokenizer, seen = trainer.processing_class, training.seen()

    @on_first_rank
    def write(model: Any) -> None:
        with atomic(folder) as draft:
            save_policy(model, tokenizer, draft)
            prompt_format = choose_format(recipe, bool(tokenizer.chat_template))
            record_training(draft, recipe, prompt_format, seen)
            if recipe.kind == "reward-model":
                record_reward_model(draft, recipe.reward_model)

    with unwrap_model_for_generation(trainer.model_wrapped, trainer.accelerator) as gathered:
        write(gathered)


def train_stage(recipe: Recipe, run: RunFolder, tracker: Tracker = UNTRACKED) -> None:
    train = recipe.train
    loaded = load_model(recipe.start, tree=train.engine == "tree", fp32=not uses_deepspeed(train))
    if loaded.is_latent != (recipe.kind == "latent"):
        raise UserError(
            f"kind is {recipe.kind}, and {recipe.start} is a "
            f"{'latent' if loaded.is_latent else 'language'} model. Only kind=latent trains a "
            "latent one, from model=new or from an earlier latent run."
        )
    validation = start_validation(recipe, loaded) if recipe.trains else None
    done = on_first_rank(rewind)(run, checkpoint_layout(train))
    note(run, loaded.describe() | {"ranks": WORLD})
    try:
        training = KINDS[recipe.kind](recipe, loaded)
        recipe, trainer, export = training.recipe, training.trainer, partial(_export, training)
        if train.optimizer == "muon":
            trainer.optimizer = Muon(trainer.model, train.lr)
        say(f"Training on {training.material}" + f", resuming at step {done}" * bool(done))
        tracker.start()
        with (
            signals_deferred(LAUNCHED) as signals,
            progress("Training", "steps", done, recipe.train.most_steps) as show,
        ):
            trainer.add_callback(
                ValidationCallback(trainer, recipe, validation, run.checkpoint(done))
            )
            trainer.add_callback(training.journal(run, show, tracker))
            trainer.add_callback(
                CheckpointCallback(run, recipe, training.has_spent_budget, export, signals)
            )
            trainer.train(resume_from_checkpoint=str(run.checkpoint(done)) if done else None)
        received = [number for of_rank in gather(signals) for number in of_rank]
        is_last = trainer.state.global_step >= recipe.train.most_steps
        if not received or is_last or training.has_spent_budget():
            export(run.model)
        if received:
            raise Stopped(received[0])
    finally:
        if not RANK:  # half a checkpoint may be what filled the disk
            shutil.rmtree(run.staging, ignore_errors=True)
        finish_deepspeed()
