"""What becomes of each field of TRL's `GRPOConfig`, and what else rules the token tree out.

Every field is in one of the four tables here. One that is in none, as a later TRL's would be, rules
the tree out when it is set.
"""

import re
from collections.abc import Callable
from dataclasses import fields
from typing import Any


def _is_unset(value: Any) -> bool:
    return not value


# The tree serves a run only while each of these fields has a value that passes its test.
TREE_NEEDS: dict[str, Callable[[Any], bool]] = {
    "top_entropy_quantile": lambda value: value == 1,  # it ranks tokens before any pass has run
    "optim": lambda value: "lomo" not in str(value).lower(),  # LOMO steps in each backward pass
    "ds3_gather_for_generation": bool,
    **dict.fromkeys(
        (
            *("use_adaptive_entropy", "router_aux_loss_coef", "neftune_noise_alpha"),
            *("cast_lm_head_to_fp32", "fp16", "fp16_full_eval", "bf16_full_eval"),
            *("use_liger_kernel", "torch_compile", "torch_compile_backend", "torch_compile_mode"),
            *("fsdp", "parallelism_config", "ddp_static_graph", "auto_find_batch_size"),
        ),
        _is_unset,
    ),
}
# The same, where our sampler draws the rollouts, and not vLLM or the user's `rollout_func`.
SAMPLER_NEEDS: dict[str, Callable[[Any], bool]] = {
    "max_completion_length": bool,
    "repetition_penalty": lambda value: value == 1,
    **dict.fromkeys(
        (
            *("min_p", "generation_kwargs", "cache_implementation"),
            *("use_transformers_continuous_batching", "use_transformers_paged"),
        ),
        _is_unset,
    ),
}
# Our sampler and step do what TRL's would have done with these.
READ_BY_US = """
    temperature top_p top_k bf16 use_vllm per_device_train_batch_size gradient_accumulation_steps
    num_iterations num_generations torch_empty_cache_steps beta entropy_coef loss_type
    activation_checkpointing_kwargs gradient_checkpointing_kwargs
""".split()  # noqa: SIM905
# These act through code of TRL and transformers that runs unchanged.
LEFT_TO_TRL = """
    output_dir num_train_epochs max_steps learning_rate lr_scheduler_type lr_scheduler_kwargs
    warmup_steps optim_args weight_decay adam_beta1 adam_beta2 adam_epsilon optim_target_modules
    average_tokens_across_devices max_grad_norm label_smoothing_factor tf32 use_cache
    activation_checkpointing gradient_checkpointing liger_kernel_config

    logging_strategy logging_steps logging_first_step log_on_each_node logging_nan_inf_filter
    include_num_input_tokens_seen log_level log_level_replica disable_tqdm report_to run_name
    project trackio_space_id trackio_bucket_id trackio_static_space_id debug skip_memory_metrics
    log_completions log_multimodal num_completions_to_print log_unique_prompts
    log_completions_hub_repo

    eval_strategy eval_steps eval_delay per_device_eval_batch_size prediction_loss_only
    eval_on_start eval_do_concat_batches eval_use_gather_object eval_accumulation_steps
    include_for_metrics batch_eval_metrics num_generations_eval do_train do_eval do_predict

    save_only_model save_strategy save_steps save_on_each_node save_total_limit
    enable_jit_checkpoint push_to_hub hub_token hub_private_repo hub_model_id hub_strategy
    hub_always_push hub_revision load_best_model_at_end metric_for_best_model greater_is_better
    ignore_data_skip restore_callback_states_from_checkpoint resume_from_checkpoint

    full_determinism seed data_seed use_cpu accelerator_config dataloader_drop_last
    dataloader_num_workers dataloader_pin_memory dataloader_persistent_workers
    dataloader_prefetch_factor dataloader_multiprocessing_context dataloader_in_order
    remove_unused_columns label_names train_sampling_strategy length_column_name shuffle_dataset
    pad_to_multiple_of generation_batch_size steps_per_generation chat_template_kwargs

    ddp_find_unused_parameters ddp_bucket_cap_mb ddp_broadcast_buffers ddp_backend ddp_timeout
    fsdp_config deepspeed local_rank model_init_kwargs trust_remote_code disable_dropout

    vllm_mode vllm_model_impl vllm_enable_sleep_mode vllm_structured_outputs_regex
    vllm_server_base_url vllm_server_host vllm_server_port vllm_server_timeout vllm_group_port
    vllm_gpu_memory_utilization vllm_max_model_length vllm_tensor_parallel_size
    vllm_importance_sampling_correction vllm_importance_sampling_mode vllm_importance_sampling_cap
    vllm_importance_sampling_clip_max vllm_importance_sampling_clip_min
    transformers_continuous_batching_config max_tool_calling_iterations

    epsilon delta epsilon_high sapo_temperature_neg sapo_temperature_pos vespo_k_pos
    vespo_lambda_pos vespo_k_neg vespo_lambda_neg importance_sampling_level reward_weights
    multi_objective_aggregation scale_rewards mask_truncated_completions sync_ref_model
    ref_model_mixup_alpha ref_model_sync_steps entropy_coef_min entropy_coef_max entropy_coef_delta
    entropy_target off_policy_mask_threshold use_bias_correction_kl
""".split()  # noqa: SIM905

# Entries of a model's own generation config that TRL overrides, or that do not affect sampling.
HARMLESS_IN_GENERATION = re.compile(
    r"(bos|eos|pad)_token_id|do_sample|temperature|top_[pk]|repetition_penalty"
    r"|max_(length|new_tokens)|use_cache|cache_implementation|output_\w+|transformers_version|_\w+"
)
ATTENTION_DROPOUT = re.compile(r"(attention|attn)_?(dropout|pdrop)")


def _obstacle_in_config(trainer: Any, is_sampling: bool) -> str | None:
    from trl import GRPOConfig

    needs = TREE_NEEDS | SAMPLER_NEEDS if is_sampling else TREE_NEEDS
    known = {*TREE_NEEDS, *SAMPLER_NEEDS, *READ_BY_US, *LEFT_TO_TRL}
    for field in fields(GRPOConfig):
        name, value = field.name, getattr(trainer.args, field.name)
        is_new = field.init and name not in known and value != field.default
        if is_new or (name in needs and not needs[name](value)):
            return f"{name} is {getattr(value, 'value', value)}"
    return None


def _obstacle_in_launch(trainer: Any) -> str | None:
    """`accelerate launch` can turn these on without the config."""
    accelerator = trainer.accelerator
    if accelerator.device.type not in ("cpu", "cuda"):
        return f"the device is {accelerator.device.type}"
    if accelerator.distributed_type not in ("NO", "MULTI_CPU", "MULTI_GPU", "DEEPSPEED"):
        return f"the run is distributed by {accelerator.distributed_type.value}"
    if accelerator.mixed_precision not in ("no", "bf16"):
        return f"the precision is {accelerator.mixed_precision}"
    if accelerator.state.dynamo_plugin.backend != "NO":
        return "the model is compiled"
    if trainer.use_vllm and trainer.vllm_generation.return_sampling_mask:
        return "TRL corrects vLLM's log-probabilities for top_p, top_k or min_p"
    return None


def _has_attention_dropout(model: Any) -> bool:
    for name, module in model.named_modules():
        if ATTENTION_DROPOUT.search(name) and getattr(module, "p", 0.0) > 0:
            return True
        for key, value in vars(module).items():
            if ATTENTION_DROPOUT.search(key) and isinstance(value, float) and value:
                return True
    return False


def _obstacle_in_model(trainer: Any, is_sampling: bool) -> str | None:
    model = trainer.language_model
    if trainer._is_vlm:
        return "the model takes images"
    if trainer.aux_loss_enabled:
        return "the model trains with a router loss"
    if getattr(model, "is_quantized", False):
        return "the model is quantised"
    if hasattr(model, "_orig_mod"):
        return "the model is compiled"
    weights = list(model.parameters())
    if len({each.device for each in weights}) > 1:
        return "the model is spread over several devices"
    if any(hasattr(each, "ds_id") or hasattr(each, "placements") for each in weights):
        return "the model was sharded as it was loaded"
    for adapter in getattr(trainer.model, "peft_config", {}).values():
        if adapter.peft_type != "LORA" or adapter.alora_invocation_tokens:
            return "the adapter is not a plain LoRA"
    if _has_attention_dropout(model):
        return "the model has dropout in its attention"
    for name, value in model.generation_config.to_diff_dict().items() if is_sampling else ():
        if not HARMLESS_IN_GENERATION.fullmatch(name) and (name, value) != ("min_p", 0):
            return f"the model's generation config sets {name}"
    return None


def obstacle_to_sampler(config: Any) -> str | None:
    """Says what our sampler cannot honour in the trainer's generation config."""
    given = config.to_diff_dict()
    read = ("max_new_tokens", "temperature", "top_p", "top_k", "eos_token_id")
    for name in read:
        if given.get(name) is None:  # transformers then takes the model's value, or a top_k of 50
            return f"{name} is None"
    harmless = ("bos_token_id", "pad_token_id", "disable_compile", "transformers_version")
    assumed = {"do_sample": True, "repetition_penalty": 1}
    for name, value in given.items():
        if name not in read + harmless and value != assumed.get(name):
            return f"the trainer's generation config sets {name}"
    return None


def obstacle_to_tree(trainer: Any) -> str | None:
    """Says what keeps this trainer on TRL's own path, short of trying the model on the tree."""
    is_sampling = not trainer.use_vllm and trainer.rollout_func is None
    return (
        _obstacle_in_config(trainer, is_sampling)
        or _obstacle_in_launch(trainer)
        or _obstacle_in_model(trainer, is_sampling)
    )
