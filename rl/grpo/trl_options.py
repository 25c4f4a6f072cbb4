"""`train.trl`: options that go to TRL's `GRPOConfig`, if this trainer can honour them."""

from dataclasses import fields
from typing import Any, get_type_hints

from pydantic import TypeAdapter, ValidationError

from rl.config.other_trainers import our_key
from rl.config.train import Train
from rl.core import UserError
from rl.grpo.algorithms import LOSSES
from rl.ranks import WORLD
from rl.schema import suggest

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
        "resume_from_checkpoint push_to_hub use_cpu bf16 fp16 model_init_kwargs pad_to_multiple_of "
        "multi_objective_aggregation disable_dropout"
    ),
}
STOCK_ONLY = (
    *("top_entropy_quantile", "use_adaptive_entropy", "cast_lm_head_to_fp32", "use_liger_kernel"),
    *("torch_compile", "neftune_noise_alpha", "activation_offloading"),
)


def _obstacle(name: str, value: Any, train: Train) -> str | None:
    if (ours := our_key(name)) and name not in ALSO_TRLS:
        return f"has a key of its own. Set {ours}."
    for why, names in NOT_OURS_TO_GIVE.items():
        if name in names.split():
            return f"cannot be set, as {why}. Remove it."
    # The tree takes a batch in passes, and pads a rank's share with rows that count for nothing.
    is_by_pass = name == "loss_type" and value not in LOSSES.keys() - {"gspo"}
    is_padded = (name, value) == ("scale_rewards", "batch") and (
        train.prompts % WORLD or train.rounds > 1
    )
    if train.engine == "tree" and (name in STOCK_ONLY or is_by_pass or is_padded):
        return f"is {value}, which the token tree cannot honour. Set train.engine=stock."
    return None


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
        if obstacle := _obstacle(name, value, train):
            raise UserError(f"train.trl.{name} {obstacle}")
        try:
            options[name] = TypeAdapter(types[name]).validate_python(value)
        except ValidationError as error:
            fix = error.errors()[0]["msg"].replace("Input", "It")
            raise UserError(f"train.trl.{name} cannot be {value!r}. {fix}.") from None
    return options
