"""`train.trl`: options that go to TRL's `GRPOConfig`, if this trainer can honour them."""

from collections.abc import Callable
from dataclasses import fields
from typing import Any, get_type_hints

from pydantic import TypeAdapter, ValidationError

from rl.core.ranks import WORLD
from rl.core.schema import suggest
from rl.core.types import UserError
from rl.training.grpo.algorithms import LOSSES
from rl.training.grpo.obstacles import TREE_NEEDS
from rl.training.other_trainers import our_key
from rl.training.settings import Train

# We have a key for the usual values of these, and TRL has more.
ALSO_TRLS = ("loss_type", "lr_scheduler_type")
NOT_OURS_TO_GIVE = {
    "our own sampler draws the rollouts, with no cut, which would bias the gradient": (
        "top_p top_k min_p repetition_penalty generation_kwargs cache_implementation "
        "use_transformers_continuous_batching use_transformers_paged max_tool_calling_iterations "
        "vllm_structured_outputs_regex ds3_gather_for_generation"
    ),
    "the run's own order, precision, logs and checkpoints depend on it": (
        "seed shuffle_dataset ignore_data_skip logging_steps logging_strategy save_only_model "
        "resume_from_checkpoint push_to_hub use_cpu fp16 model_init_kwargs pad_to_multiple_of "
        "multi_objective_aggregation disable_dropout"
    ),
}
ALWAYS_HONOURED = (
    *ALSO_TRLS,
    *("top_entropy_quantile", "use_adaptive_entropy", "cast_lm_head_to_fp32", "use_liger_kernel"),
    *("torch_compile", "torch_compile_backend", "torch_compile_mode", "torch_empty_cache_steps"),
    *("neftune_noise_alpha", "router_aux_loss_coef"),
    *("lr_scheduler_kwargs", "importance_sampling_level", "scale_rewards"),
    *("off_policy_mask_threshold", "tf32", "full_determinism", "use_cache", "debug"),
    *("activation_checkpointing_kwargs", "log_level", "log_level_replica", "disable_tqdm"),
)


def _loss_type(train: Train) -> str:
    return str(train.trl.get("loss_type") or train.loss.options["loss_type"])


def _is_on(train: Train, name: str, default: bool = False) -> bool:
    return str(train.trl.get(name, default)).lower() in ("true", "1", "yes", "on")


def _is_off(train: Train, name: str) -> bool:
    return str(train.trl.get(name)).lower() in ("false", "0", "no", "off")


# Options that take effect only under a condition: their names, what they need, and its test.
# Any option that is neither here nor in `ALWAYS_HONOURED` is refused, and so is a later TRL's.
HONOURED_IF: list[tuple[str, str, Callable[[Train], bool]]] = [
    (
        "optim optim_args optim_target_modules adam_epsilon",
        "train.optimizer=adamw",
        lambda train: train.optimizer == "adamw",
    ),
    (
        "bf16",  # it is on already wherever it is faster
        "the value false, and train.sharding=ddp",
        lambda train: _is_off(train, "bf16") and train.sharding == "ddp",
    ),
    (
        "delta",
        "a loss that clips as PPO does",
        lambda train: _loss_type(train) not in ("cispo", "sapo", "vespo"),
    ),
    (
        "sapo_temperature_neg sapo_temperature_pos",
        "train.trl.loss_type=sapo",
        lambda train: _loss_type(train) == "sapo",
    ),
    (
        "vespo_k_pos vespo_lambda_pos vespo_k_neg vespo_lambda_neg",
        "train.trl.loss_type=vespo",
        lambda train: _loss_type(train) == "vespo",
    ),
    ("use_bias_correction_kl", "train.kl above 0", lambda train: train.kl > 0),
    (
        "entropy_coef_min entropy_coef_max entropy_coef_delta entropy_target",
        "train.trl.use_adaptive_entropy=true",
        lambda train: _is_on(train, "use_adaptive_entropy"),
    ),
    (
        "liger_kernel_config",
        "train.trl.use_liger_kernel=true",
        lambda train: _is_on(train, "use_liger_kernel"),
    ),
    (
        "ddp_find_unused_parameters ddp_bucket_cap_mb ddp_broadcast_buffers ddp_static_graph",
        "train.sharding=ddp",
        lambda train: train.sharding == "ddp",
    ),
    (
        "vllm_importance_sampling_correction",
        "train.rollouts on vLLM",
        lambda train: train.rollout_backend.uses_vllm,
    ),
    (
        "vllm_importance_sampling_mode vllm_importance_sampling_cap "
        "vllm_importance_sampling_clip_max vllm_importance_sampling_clip_min",
        "train.rollouts on vLLM, with its correction on",
        lambda train: (
            train.rollout_backend.uses_vllm
            and _is_on(train, "vllm_importance_sampling_correction", True)
        ),
    ),
    (
        "vllm_model_impl vllm_enable_sleep_mode vllm_max_model_length",
        "train.rollouts=vllm-colocate",
        lambda train: train.rollout_backend.is_colocated,
    ),
    (
        "vllm_group_port vllm_server_timeout",
        "train.rollouts=vllm-server",
        lambda train: train.rollout_backend.is_remote,
    ),
]


def _why_ignored(name: str, train: Train) -> str | None:
    """Says why this option would change nothing in this run. Returns None if it takes effect."""
    for names, need, holds in HONOURED_IF:
        if name in names.split():
            return None if holds(train) else f"has no effect without {need}. Remove it."
    if name in ALWAYS_HONOURED:
        return None
    return (
        "would have no effect, as rlvr-lab loads, batches, validates, logs and saves with its own "
        "code, and uploads no model. Remove it."
    )


def obstacle_to(name: str, value: Any, train: Train) -> str | None:
    """Says why this run cannot honour the option, and what to do. Returns None if it can."""
    if (ours := our_key(name)) and name not in ALSO_TRLS:
        return f"has a key of its own. Set {ours}."
    for why, names in NOT_OURS_TO_GIVE.items():
        if name in names.split():
            return f"cannot be set, as {why}. Remove it."
    # On the tree, a rank's share is one micro-batch, padded with rows that count for nothing.
    is_by_micro_batch = name == "loss_type" and value not in LOSSES.keys() - {"gspo"}
    is_padded = (name, value) == ("scale_rewards", "batch") and (
        train.prompts % WORLD or train.rounds > 1
    )
    is_ruled_out = name in TREE_NEEDS and not TREE_NEEDS[name](value)
    if train.engine == "tree" and (is_ruled_out or is_by_micro_batch or is_padded):
        return f"is {value}, which the token tree cannot honour. Set train.engine=stock."
    return _why_ignored(name, train)


def trl_options(train: Train) -> dict[str, Any]:
    """With TRL's own types, as the command line gives only text."""
    if not train.trl:
        return {}
    from trl import GRPOConfig

    known, types = (
        [each.name for each in fields(GRPOConfig) if each.init],
        get_type_hints(GRPOConfig),
    )
    options = {}
    for name, value in train.trl.items():
        if name not in known and not our_key(name):
            close = suggest(name, known)
            advice = close if close.startswith("Did") else "See TRL's documentation."
            raise UserError(f"train.trl.{name} is no option of TRL's GRPOConfig. {advice}")
        if obstacle := obstacle_to(name, value, train):
            raise UserError(f"train.trl.{name} {obstacle}")
        try:
            options[name] = TypeAdapter(types[name]).validate_python(value)
        except ValidationError as error:
            fix = error.errors()[0]["msg"].replace("Input", "It")
            raise UserError(f"train.trl.{name} cannot be {value!r}. {fix}.") from None
    return options
