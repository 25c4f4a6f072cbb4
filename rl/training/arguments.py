"""What every trainer is told alike: the optimiser, the precision, the sharding and LoRA."""

import os
import warnings
from pathlib import Path
from typing import Any

import torch
from peft import LoraConfig

from rl.core.ranks import LAUNCHED, WORLD, gather
from rl.sampling.backends.local import uses_bf16
from rl.sampling.backends.model_types import is_language_model
from rl.training.memory import Device, Workload, checkpoints_activations, shape_of_model
from rl.training.settings import Train, TrainingSettings
from rl.training.sharding import start_deepspeed


def _checkpoints(settings: TrainingSettings, model: Any) -> bool:
    if model.device.type != "cuda" or not is_language_model(settings.start):
        return bool(settings.train.activation_checkpointing)
    least = min(gather(torch.cuda.get_device_properties(model.device).total_memory))
    device, shape = (
        Device("cuda", least, uses_bf16(model.device)),
        shape_of_model(model, settings.train),
    )
    return checkpoints_activations(Workload(settings, shape, device, WORLD if LAUNCHED else None))


def common_arguments(settings: TrainingSettings, model: Any) -> dict[str, Any]:
    train, on_cpu = settings.train, model.device.type == "cpu"
    schedule = "constant_with_warmup" if train.schedule == "constant" else train.schedule
    router_logits = getattr(model.config, "output_router_logits", None)
    has_router = hasattr(model.config, "output_router_logits")
    return {
        "output_dir": str(settings.folder.staging),
        "seed": settings.seed,
        "max_steps": train.most_steps,
        "router_aux_loss_coef": None if router_logits else 0.0,
        "optim": "adamw_torch_fused",
        "learning_rate": train.lr,
        "weight_decay": train.weight_decay,
        "adam_beta1": train.adam_betas[0],
        "adam_beta2": train.adam_betas[1],
        "lr_scheduler_type": schedule,
        "warmup_steps": train.warmup_steps,
        "max_grad_norm": train.max_grad_norm,
        "deepspeed": start_deepspeed(train),
        "ddp_find_unused_parameters": None if has_router else False,
        "use_cpu": on_cpu,
        "bf16": uses_bf16(model.device),
        "activation_checkpointing": _checkpoints(settings, model),
        "pad_to_multiple_of": None,
        "use_cache": True,  # or the exported config would turn it off for `generate`
        "ignore_data_skip": True,
        "dataloader_pin_memory": False,
        "logging_steps": 1,
        "logging_nan_inf_filter": False,
        "save_strategy": "no",
        "disable_tqdm": True,
        "report_to": "none",
    }


def lora_config(train: Train) -> LoraConfig | None:
    if not train.lora:
        return None
    return LoraConfig(
        r=train.lora,
        lora_alpha=train.lora_alpha,
        target_modules=list(train.lora_modules) or "all-linear",
        task_type="CAUSAL_LM",
    )


def name_base(model: Any, start: str) -> None:
    """Has a new adapter name the model that it is trained on, from any working directory.

    PEFT names only the whole weights, even if another adapter was merged into them.
    """
    is_folder = os.path.isdir(start)  # noqa: PTH112 (never raises)
    for config in getattr(model, "peft_config", {}).values():
        config.base_model_name_or_path = str(Path(start).absolute()) if is_folder else start
        # At each checkpoint, PEFT would say so of a base that is itself an adapter.
        warnings.filterwarnings("ignore", "Could not find a config file")


def use_one_gpu(config: Any) -> Any:
    """A lone process that sees several GPUs would try `nn.DataParallel`, which TRL refuses."""
    config._n_gpu = min(config.n_gpu, 1)
    return config
