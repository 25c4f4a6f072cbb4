"""Sets up TRL from a recipe, and trains."""

import logging
import os
from collections.abc import Sequence
from typing import Any

from datasets import Dataset
from transformers import PrinterCallback
from trl import GRPOConfig, GRPOTrainer

from rl import ranks
from rl.backends.loading import Loaded
from rl.config.recipe import Recipe
from rl.launch_checks import check_whole_groups
from rl.training.arguments import DEFAULT_BATCH_TOKENS, common_arguments, lora_config
from rl.training.reference import add_reference_adapter
from rl.training.rollouts import Rollouts, groups_per_rank, reward
from rl.training.trainer import TreeTrainer, use_one_gpu
from rl.training.vllm import VllmRollouts


def _stock_micro_batch(rollouts: Rollouts, rows: int, batch_tokens: int) -> int:
    """The most rows that fit the budget at their longest, and that divide the batch."""
    harness = rollouts.harness
    longest = max(harness.prompt(problem).length for problem in rollouts.problems)
    fit = max(batch_tokens // (longest + harness.decoding.max_tokens), 1)
    return max(size for size in range(1, fit + 1) if rows % size == 0)


def grpo_config(recipe: Recipe, model: Any, rows: int, micro_batch: int, **more: Any) -> GRPOConfig:
    train = recipe.train
    config = GRPOConfig(
        **common_arguments(recipe, model),
        num_generations=train.samples,
        per_device_train_batch_size=micro_batch,
        gradient_accumulation_steps=rows // micro_batch,
        max_completion_length=recipe.sampling.max_tokens,
        temperature=train.temperature,
        loss_type=train.method.loss,
        scale_rewards="group" if train.method.scale_rewards else "none",
        epsilon=train.clip_low,
        epsilon_high=train.clip_high,
        beta=train.kl,
        # Or the reference model would spread over all the GPUs in sight.
        model_init_kwargs={"device_map": None} if train.kl else None,
        disable_dropout=True,
        **more,
    )
    return use_one_gpu(config)


def _count_positions_past_padding(model: Any, args: Sequence[Any], options: dict[str, Any]) -> None:
    """TRL pads on the left and sends no positions, which corrupts absolute position embeddings."""
    if options.get("fused_lm_head"):
        options["position_ids"] = (options["attention_mask"].cumsum(1) - 1).clamp(min=0)


def _is_true_warning(record: logging.LogRecord) -> bool:
    """TRL says that it ignores `model_init_kwargs`, and then loads the reference with them."""
    return "`model_init_kwargs` will be ignored" not in record.getMessage()


def build_trainer(loaded: Loaded, rollouts: Rollouts) -> Any:
    sampler = rollouts.sampler
    if not isinstance(sampler, VllmRollouts):
        return _build_trainer(loaded, rollouts)
    with sampler.starting():
        trainer = _build_trainer(
            loaded, rollouts, **sampler.trl_options(rollouts.harness.decoding.stop)
        )
    sampler.attach(trainer.vllm_generation)
    return trainer


def _build_trainer(loaded: Loaded, rollouts: Rollouts, **more: Any) -> Any:
    """`more` goes to TRL's config."""
    os.environ.setdefault("TRL_EXPERIMENTAL_SILENCE", "1")
    logging.getLogger(GRPOTrainer.__module__).addFilter(_is_true_warning)
    recipe, model = rollouts.recipe, loaded.model
    prompts, groups = recipe.train.prompts, groups_per_rank(recipe.train.prompts)
    rows = groups * recipe.train.samples
    batch_tokens = recipe.train.batch_tokens or DEFAULT_BATCH_TOKENS[model.device.type]
    options = {
        "model": model,
        "processing_class": loaded.tokenizer,
        "rollout_func": rollouts.roll_out,
        "reward_funcs": [reward],
        # It only sets the batch's size: `rollouts` picks each step's problems.
        "train_dataset": Dataset.from_dict({"prompt": [""] * groups * ranks.WORLD}),
        "peft_config": lora_config(recipe.train),
    }
    if loaded.on_tree:
        config = grpo_config(recipe, model, rows, micro_batch=rows, **more)
        by_rows = recipe.train.method.loss != "dapo"
        trainer = TreeTrainer(
            args=config,
            batch_tokens=batch_tokens,
            updates=recipe.train.updates,
            loss_scale=groups * ranks.WORLD / prompts if by_rows else 1.0,
            **options,
        )
    else:
        check_whole_groups(recipe.train)
        micro_batch = _stock_micro_batch(rollouts, rows, batch_tokens)
        config = grpo_config(
            recipe, model, rows, micro_batch, num_iterations=recipe.train.updates, **more
        )
        trainer = GRPOTrainer(args=config, **options)
        for scorer in filter(None, (model, trainer.ref_model)):
            if hasattr(scorer.base_model, "wpe"):
                scorer.register_forward_pre_hook(_count_positions_past_padding, with_kwargs=True)
    if recipe.train.lora and recipe.train.kl and recipe.train.resets:
        add_reference_adapter(trainer.model)
    trainer.remove_callback(PrinterCallback)
    return trainer
