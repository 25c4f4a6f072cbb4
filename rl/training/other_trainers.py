"""TRL's and verl's names for our keys. A recipe that uses one is told ours."""

# Ours, then theirs. A name of verl's is given by as much of its end as is distinct.
THEIRS = {
    "model": "model_name_or_path model.path",
    "out": "output_dir default_local_dir",
    "seed": "data_seed",
    "task.path": "train_files",
    "task.validation.path": "val_files",
    "task.hub": "dataset_name",
    "sampling.max_tokens": "max_completion_length max_response_length max_new_tokens",
    "sampling.chat_template_kwargs": "chat_template_kwargs apply_chat_template_kwargs",
    "train.algorithm": "loss_type adv_estimator loss_mode loss_agg_mode",
    "train.samples": "num_generations rollout.n",
    "train.prompts": "train_batch_size generation_batch_size steps_per_generation",
    "train.batch_tokens": "per_device_train_batch_size gradient_accumulation_steps "
    "ppo_micro_batch_size_per_gpu ppo_max_token_len_per_gpu",
    "train.steps": "max_steps num_train_epochs total_training_steps total_epochs",
    "train.updates": "num_iterations ppo_epochs ppo_mini_batch_size",
    "train.lr": "learning_rate optim.lr",
    "train.schedule": "lr_scheduler_type",
    "train.warmup_steps": "warmup_steps lr_warmup_steps",
    "train.max_grad_norm": "max_grad_norm grad_clip",
    "train.weight_decay": "weight_decay",
    "train.adam_betas": "adam_beta1 adam_beta2 optim.betas",
    "train.temperature": "temperature",
    "train.kl": "beta kl_loss_coef kl_coef use_kl_loss",
    "train.clip_low": "epsilon clip_ratio clip_ratio_low",
    "train.clip_high": "epsilon_high clip_ratio_high",
    "train.entropy": "entropy_coef entropy_coeff",
    "train.mask_truncated": "mask_truncated_completions",
    "train.reset_every": "sync_ref_model ref_model_sync_steps ref_model_mixup_alpha",
    "train.lora": "lora_r lora_rank use_peft",
    "train.lora_modules": "target_modules lora_target_modules",
    "train.rollouts": "use_vllm vllm_mode rollout.name",
    "train.sharding": "deepspeed fsdp actor.strategy",
    "train.activation_checkpointing": "activation_checkpointing gradient_checkpointing "
    "enable_gradient_checkpointing",
    "train.save_every": "save_steps save_strategy save_freq",
    "train.validate_every": "eval_steps eval_strategy test_freq",
    "reward.custom": "reward_funcs reward_weights custom_reward_function.path "
    "custom_reward_function.name",
    "vllm.memory": "vllm_gpu_memory_utilization gpu_memory_utilization",
    "vllm.tensor_parallel": "vllm_tensor_parallel_size tensor_model_parallel_size",
    "vllm.url": "vllm_server_base_url vllm_server_host vllm_server_port",
    "wandb.mode": "report_to trainer.logger",
    "wandb.project": "project_name",
    "wandb.name": "run_name experiment_name",
    "rlvr launch --ranks": "n_gpus_per_node num_processes",
    "rlvr launch --nodes": "nnodes num_machines",
}
OURS = {name: ours for ours, names in THEIRS.items() for name in names.split()}


def our_key(theirs: str) -> str | None:
    parts = theirs.split(".")
    return OURS.get(".".join(parts[-2:])) or OURS.get(parts[-1])
