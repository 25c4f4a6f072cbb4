"""From a recipe to TRL's config and a trainer that is ready to run."""

import logging
import os
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from functools import partial
from typing import Any
from unittest.mock import patch

import trl
from datasets import Dataset
from transformers import PrinterCallback
from trl import GRPOConfig

from rl.core import ranks
from rl.core.store.records import stored_record
from rl.core.types import Decoding, Problem, UserError
from rl.sampling.backends.adapters import parts_of
from rl.sampling.backends.dropout import turn_off_dropout
from rl.sampling.backends.loading import Loaded
from rl.sampling.backends.local import LocalSampler
from rl.sampling.backends.weights import is_plain, load_weights
from rl.sampling.engine.kernels import use_bf16_products
from rl.sampling.engine.precision import gains_from_bf16
from rl.sampling.harness import training_harness
from rl.training.arguments import common_arguments, lora_config, name_base, use_one_gpu
from rl.training.batches import item_at
from rl.training.grpo.frozen import Teacher, base_harness
from rl.training.grpo.metrics import GrpoLogger
from rl.training.grpo.problems import Curriculum
from rl.training.grpo.resets import ResetCallback, add_reference_adapter
from rl.training.grpo.reward import reward_terms
from rl.training.grpo.rollouts import Rollouts, groups_per_rank
from rl.training.grpo.settings import GrpoSettings
from rl.training.grpo.trainer import GRPOTrainer
from rl.training.grpo.trl_options import trl_options
from rl.training.grpo.vllm import VllmRollouts
from rl.training.loop import Training
from rl.training.memory import DEFAULT_BATCH_TOKENS
from rl.training.settings import Train
from rl.training.sharding import check_whole_groups, uses_deepspeed


def _stock_micro_batch(rollouts: Rollouts, rows: int, batch_tokens: int) -> int:
    """The most rows that fit the budget at their longest, and that divide the batch."""
    harness = rollouts.harness
    longest = max(harness.prompt(problem).length for problem in rollouts.problems)
    fit = max(batch_tokens // (longest + harness.decoding.max_tokens), 1)
    return max(size for size in range(1, fit + 1) if rows % size == 0)


def grpo_config(
    settings: GrpoSettings, model: Any, rows: int, micro_batch: int, **more: Any
) -> GRPOConfig:
    train = settings.train
    chosen = trl_options(train)
    loss = {**train.loss.options, **chosen}
    options = {
        **common_arguments(settings, model),
        "num_generations": train.samples,
        "per_device_train_batch_size": micro_batch,
        "gradient_accumulation_steps": rows // micro_batch,
        "max_completion_length": settings.sampling.max_tokens,
        "temperature": train.temperature,
        "num_iterations": train.updates,
        "scale_rewards": "group" if train.method.scale_rewards else "none",
        "epsilon": train.clip_low,
        # For CISPO, TRL takes this as the cap itself.
        "epsilon_high": train.clip_high + (loss["loss_type"] == "cispo"),
        "beta": train.kl,
        # Or the reference model would spread over all the GPUs in sight.
        "model_init_kwargs": {"device_map": None} if train.kl else None,
    }
    try:
        return use_one_gpu(GRPOConfig(**options | more | loss))
    except ValueError as error:
        if not chosen:
            raise
        raise UserError(f"TRL refuses train.trl: {error}") from None


def _count_positions_past_padding(model: Any, args: Sequence[Any], options: dict[str, Any]) -> None:
    """TRL pads on the left and sends no positions, which corrupts absolute position embeddings."""
    if options.get("fused_lm_head"):
        options["position_ids"] = (options["attention_mask"].cumsum(1) - 1).clamp(min=0)


@contextmanager
def _true_warnings_only() -> Iterator[None]:
    """TRL says that it ignores `model_init_kwargs`, and then loads the reference with them."""

    def is_true(record: logging.LogRecord) -> bool:
        return "`model_init_kwargs` will be ignored" not in record.getMessage()

    logger = logging.getLogger(trl.GRPOTrainer.__module__)
    logger.addFilter(is_true)
    try:
        yield
    finally:
        logger.removeFilter(is_true)


@contextmanager
def _reference_as_policy(settings: GrpoSettings, model: Any) -> Iterator[None]:
    """TRL loads the KL term's reference by name, which would miss an adapter or a prefix."""
    if not settings.train.kl or settings.train.lora or is_plain(settings.start):
        yield
        return
    reference = load_weights(parts_of(settings.start), model.dtype)  # before DeepSpeed starts
    with patch(f"{trl.GRPOTrainer.__module__}.create_model_from_path", lambda *_, **__: reference):
        yield


def reward(score: list[float], **_: Any) -> list[float]:
    """TRL's reward function. `Rollouts.roll_out` has graded already, and passes its scores on."""
    return score


def _allows_bf16(train: Train) -> bool:
    return trl_options(train).get("bf16", True)


def _began_in_fp32(settings: GrpoSettings) -> bool:
    record = ranks.on_first_rank(stored_record)(settings.folder.record)
    return record.get("kernels", {}).get("precision") == "fp32"


def start_rollouts(settings: GrpoSettings, loaded: Loaded, problems: Sequence[Problem]) -> Rollouts:
    can_choose = not _began_in_fp32(settings) and loaded.on_tree
    can_choose &= not uses_deepspeed(settings.train)
    if can_choose and _allows_bf16(settings.train) and gains_from_bf16(loaded.model):
        use_bf16_products(loaded.model)
    is_local = not settings.train.rollout_backend.uses_vllm
    batch_tokens = settings.sampling.batch_tokens
    sampler = loaded.sampler(batch_tokens) if is_local else VllmRollouts(settings, loaded)
    if isinstance(sampler, LocalSampler):
        sampler.in_bf16 &= _allows_bf16(settings.train)
        sampler.stratifies = settings.train.stratified
    decoding = Decoding(settings.sampling.max_tokens, settings.train.temperature)
    harness = training_harness(settings, settings.task, decoding, sampler)
    problems = harness.that_fit(problems)
    return Rollouts(
        *(settings, harness, sampler, problems, reward_terms(settings)),
        curriculum=Curriculum.over(problems) if settings.train.curriculum else None,
        teacher=Teacher.of(settings),
        base=base_harness(settings, harness),
    )


def build_trainer(loaded: Loaded, rollouts: Rollouts) -> Any:
    sampler = rollouts.sampler
    with _reference_as_policy(rollouts.settings, loaded.model):
        if not isinstance(sampler, VllmRollouts):
            return _build_trainer(loaded, rollouts)
        with sampler.starting():
            options = sampler.trl_options(rollouts.harness.decoding.stop)
            trainer = _build_trainer(loaded, rollouts, **options)
    sampler.attach(trainer.vllm_generation)
    sampler.check_room(rollouts.harness.prompt(problem).length for problem in rollouts.problems)
    return trainer


@_true_warnings_only()
def _build_trainer(loaded: Loaded, rollouts: Rollouts, **more: Any) -> Any:
    """`more` goes to TRL's config."""
    os.environ.setdefault("TRL_EXPERIMENTAL_SILENCE", "1")
    settings, train, model = rollouts.settings, rollouts.settings.train, loaded.model
    groups = groups_per_rank(train.prompts)
    rows = groups * train.samples
    batch_tokens = settings.train.batch_tokens or DEFAULT_BATCH_TOKENS[model.device.type]
    additions, micro_batch = rollouts.additions, rows
    if loaded.on_tree:
        additions.entropy_bonus, additions.forward_kl = train.entropy, train.forward_kl
        if train.loss.normaliser == "rows":
            additions.loss_scale = groups * ranks.WORLD / train.prompts
    else:
        check_whole_groups(settings.train)
        for key, off in (("forward_kl", "0"), ("stratified", "false")):
            if getattr(train, key):
                raise UserError(
                    f"train.{key} needs the token tree, and this run takes the stock path. "
                    f"Set train.{key}={off}."
                )
        more["entropy_coef"] = train.entropy
        micro_batch = _stock_micro_batch(rollouts, rows, batch_tokens)
    trainer = GRPOTrainer(
        model,
        [reward],
        grpo_config(settings, model, rows, micro_batch, **more),
        # It only sets the batch's size: `rollouts` picks each step's problems.
        train_dataset=Dataset.from_dict({"prompt": [""] * groups * ranks.WORLD}),
        processing_class=loaded.tokenizer,
        peft_config=lora_config(settings.train),
        rollout_func=rollouts.roll_out,
        tree=loaded.on_tree,
        batch_tokens=batch_tokens,
        additions=additions,
    )
    if loaded.on_tree and not trainer.on_tree:
        raise UserError(
            "This run cannot use the token tree, as said above. Set train.engine=stock."
        )
    for scorer in filter(None, (model, trainer.ref_model)):
        if not trainer.on_tree and hasattr(scorer.base_model, "wpe"):
            scorer.register_forward_pre_hook(_count_positions_past_padding, with_kwargs=True)
    if train.lora and train.kl and train.resets:
        add_reference_adapter(trainer.model)
    if trainer.ref_model is not None:
        turn_off_dropout(trainer.ref_model)
    name_base(trainer.model, settings.start)
    trainer.remove_callback(PrinterCallback)
    return trainer


def _seen(rollouts: Rollouts) -> Iterable[Problem]:
    if rollouts.curriculum:  # its draws cannot be replayed, and any may have been among them
        return rollouts.problems
    return map(partial(item_at, rollouts.problems, rollouts.settings.seed), range(rollouts.drawn))


def prepare(problems: Sequence[Problem], settings: GrpoSettings, loaded: Loaded) -> Training:
    rollouts = start_rollouts(settings, loaded, problems)
    trainer, problems = build_trainer(loaded, rollouts), rollouts.problems
    computed = (lambda: rollouts.sampler.computed + trainer.computed) if loaded.on_tree else None
    return Training(
        settings,
        f"{len(problems)} problems",
        trainer,
        seen=partial(_seen, rollouts),
        logger=partial(GrpoLogger, rollouts=rollouts, computed=computed),
        callbacks=[ResetCallback(trainer, settings)],
        has_spent_budget=lambda: rollouts.has_spent_budget,
    )
