"""What the engine must know of a model's layers, read from its config."""

from collections.abc import Callable
from typing import Any

from torch import Tensor


def attention_windows(config: Any) -> list[int | None]:
    """For each layer, how many tokens a token sees, itself included. None if it sees all."""
    config = config.get_text_config()
    window = getattr(config, "sliding_window", None)
    kinds = getattr(config, "layer_types", None) or ["sliding_attention"] * config.num_hidden_layers
    return [window if kind == "sliding_attention" else None for kind in kinds]


def rope_switch(config: Any) -> float:
    """LongRoPE encodes every position in another way once the input is longer than this."""
    rope = getattr(config.get_text_config(), "rope_parameters", None) or {}
    is_longrope = rope.get("rope_type") == "longrope"
    return rope["original_max_position_embeddings"] if is_longrope else float("inf")


def logit_cap(config: Any) -> float | None:
    return getattr(config.get_text_config(), "final_logit_softcapping", None)


def capped(logits: Tensor, cap: float | None) -> Tensor:
    return logits.div_(cap).tanh_().mul_(cap) if cap else logits


def head_of(model: Any) -> Callable[[Tensor], Tensor]:
    """From last hidden states to logits."""
    head, cap = model.get_output_embeddings(), logit_cap(model.config)
    return lambda hidden: capped(head(hidden), cap)


def kv_widths(config: Any) -> list[int]:
    """The size of one token's keys in each layer. Gemma 4's layers differ."""
    config = config.get_text_config()
    layers = getattr(config, "per_layer_config", None) or [config] * config.num_hidden_layers

    def width(layer: Any) -> int:
        heads = getattr(layer, "num_attention_heads", 1)
        dim = getattr(layer, "head_dim", None) or layer.hidden_size // heads
        return (getattr(layer, "num_key_value_heads", None) or heads) * dim

    return list(map(width, layers))
