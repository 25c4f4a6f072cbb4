"""Times GRPO steps: as `rlvr train` takes them, and in a TRL script with our trainer or TRL's."""

import time
from collections.abc import Sequence
from functools import partial
from statistics import fmean
from typing import Any

from datasets import Dataset
from transformers import AutoModelForCausalLM, AutoTokenizer, PrinterCallback, TrainerCallback
from trl import GRPOConfig, GRPOTrainer

import rl
from rl.core.types import stable_hash
from rl.sampling.backends.loading import Loaded, load_model
from rl.sampling.backends.stops import cut_at_stop
from rl.sampling.engine.precision import gains_from_bf16
from rl.sampling.prompts import choose_format
from rl.study.recipes.recipe import Recipe
from rl.training.batches import item_at
from rl.training.grpo.reward import Term
from rl.training.grpo.setup import build_trainer, start_rollouts
from rl.training.grpo.step_batch import StepBatch
from rl.training.sharding import uses_deepspeed
from scripts.benchmarks.floor import counting_tokens, floor_seconds
from scripts.benchmarks.workloads import Step, Timing


class Stopwatch(TrainerCallback):
    def __init__(self) -> None:
        self.seconds: list[float] = []

    def on_step_begin(self, *_: object, **__: object) -> None:
        self.started = time.perf_counter()

    def on_step_end(self, *_: object, **__: object) -> None:
        self.seconds.append(time.perf_counter() - self.started)


def time_steps(trainer: GRPOTrainer) -> list[float]:
    stopwatch = Stopwatch()
    trainer.add_callback(stopwatch)
    trainer.remove_callback(PrinterCallback)
    trainer.train()
    return stopwatch.seconds


def noise(text: str) -> float:
    return stable_hash(text) / 2**64


def stop_tokens(tokenizer: Any, stops: Sequence[str]) -> list[int]:
    """Stock code has no cheap stop strings, so every token that holds one is made an end token."""
    words = tokenizer.batch_decode([[token] for token in range(len(tokenizer))])
    return [token for token, word in enumerate(words) if any(stop in word for stop in stops)]


def recipe_trainer(recipe: Recipe, endless: bool = False) -> tuple[Loaded, GRPOTrainer]:
    loaded = load_model(recipe.model, tree=True, fp32=not uses_deepspeed(recipe.train))
    loaded.tune_for_training()
    rollouts = start_rollouts(recipe, loaded, recipe.task.problems("train"))
    if endless:
        rollouts.sampler.codec.ends = []
        rollouts.terms = {"noise": Term(1.0, lambda graded: noise(graded.rollout.text))}
    return loaded, build_trainer(loaded, rollouts)


def ours(work: Step, recipe: Recipe, skipping: bool = True) -> Timing:
    _, trainer = recipe_trainer(recipe, work.endless)
    if not skipping:
        StepBatch.by_signal = lambda step, _, split=StepBatch.by_signal: split(step, True)
    with counting_tokens(trainer.model) as rows:
        seconds = fmean(time_steps(trainer))
    return Timing(seconds, floor_seconds(trainer.model, rows) / work.steps)


def ours_in_fp32(work: Step, recipe: Recipe) -> Timing:
    """It differs from `ours` only on a processor that has instructions for bf16."""
    train = recipe.train.model_copy(update={"trl": {"bf16": False}})
    return ours(work, recipe.model_copy(update={"train": train}))


def ours_without_skipping(work: Step, recipe: Recipe) -> Timing | None:
    return None if work.endless else ours(work, recipe, skipping=False)


def script(work: Step, recipe: Recipe, cls: type[GRPOTrainer], steps: int, **changes: Any) -> Any:
    """fp32, no activation checkpointing, a fused optimiser, and one group in a micro-batch."""
    train, prompt_format = recipe.train, choose_format(recipe, has_chat_template=False)
    tokenizer = AutoTokenizer.from_pretrained(recipe.model, padding_side="left")
    model = AutoModelForCausalLM.from_pretrained(recipe.model, dtype="float32")
    model.generation_config.eos_token_id = stop_tokens(tokenizer, prompt_format.stop) or None
    pool = recipe.task.problems("train")
    problems = [item_at(pool, recipe.seed, at) for at in range(steps * train.prompts)]

    def reward(completions: list[Any], index: list[int], **_: object) -> list[float]:
        if prompt_format.style == "chat":
            completions = [message["content"] for (message,) in completions]
        if work.endless:
            return [noise(text) for text in completions]
        return [
            recipe.task.grade(cut_at_stop(text, prompt_format.stop)[0], problems[i]).score
            for text, i in zip(completions, index, strict=True)
        ]

    configure = partial(
        GRPOConfig,
        recipe.out,
        max_steps=steps,
        num_generations=train.samples,
        per_device_train_batch_size=train.samples,
        gradient_accumulation_steps=train.prompts,
        max_completion_length=recipe.sampling.max_tokens,
        learning_rate=train.lr,
        lr_scheduler_type="constant",
        loss_type="grpo",
        optim="adamw_torch_fused",
        use_cpu=True,
        bf16=False,
        activation_checkpointing=False,
        use_cache=True,
        shuffle_dataset=False,
        save_strategy="no",
        disable_tqdm=True,
        report_to="none",
    )
    rows = [
        {"prompt": prompt_format.render(problem), "index": i} for i, problem in enumerate(problems)
    ]
    data = Dataset.from_list(rows)
    return cls(model, reward, configure(**changes), data, processing_class=tokenizer)


def stock_trl(work: Step, recipe: Recipe, **changes: Any) -> Timing:
    if work.endless:
        changes["generation_kwargs"] = {"min_new_tokens": recipe.sampling.max_tokens}
    return Timing(min(time_steps(script(work, recipe, GRPOTrainer, work.stock_steps, **changes))))


def ours_in_a_script(work: Step, recipe: Recipe) -> Timing:
    """The script of `stock_trl`, with its import changed, in the precision that `ours` takes."""
    in_bf16 = gains_from_bf16(AutoModelForCausalLM.from_pretrained(recipe.model))
    trainer = script(work, recipe, rl.GRPOTrainer, work.steps, bf16=in_bf16)
    assert trainer.on_tree
    if work.endless:
        trainer.generation_config.eos_token_id = []
    return Timing(fmean(time_steps(trainer)))
