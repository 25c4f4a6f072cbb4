"""Decides whether the tree can serve a model. A wrong yes would corrupt results in silence."""

from typing import Any

import numpy as np
import torch

from rl.core import Decoding
from rl.engine.attention import TREE
from rl.engine.kernels import use_fast_kernels
from rl.engine.sampling import sample_tree
from rl.engine.scoring import tree_logprobs
from rl.engine.stock import stock_logprobs

PROBE_CONTEXTS = [(5, 6, 7, 8), (5, 6, 9), (5, 6, 9)]


def _obstacle_in_config(model: Any) -> str | None:
    config = model.config
    if not model.is_backend_compatible() or not model._supports_sdpa:
        return "its attention cannot be replaced"
    kinds = set(getattr(config, "layer_types", None) or ())
    if others := kinds - {"full_attention"}:
        return f"it has {', '.join(sorted(others))} layers"
    if not kinds and getattr(config, "sliding_window", None):
        return "it has a sliding window"
    if any(getattr(config, f"{where}_logit_softcapping", None) for where in ("attn", "final")):
        return "it caps its logits"
    # These rescale every position by the longest one in the batch, which a short probe cannot see.
    if (getattr(config, "rope_parameters", None) or {}).get("rope_type") in ("dynamic", "longrope"):
        return "its position encoding depends on the batch"
    if getattr(config, "output_router_logits", False):
        return "it trains with a router loss"
    return None


@torch.no_grad()
def probe_error(model: Any) -> float:
    """The largest gap in log-probability between the tree and a plain forward pass."""
    seeds = np.arange(len(PROBE_CONTEXTS), dtype=np.uint64)
    drawn = sample_tree(model, PROBE_CONTEXTS, seeds, Decoding(3), lambda x: np.zeros(len(x), bool))
    rows = list(zip(PROBE_CONTEXTS, map(tuple, drawn.tokens.tolist()), strict=True))
    plain = stock_logprobs(model, rows, 1.0)[0].cpu()
    scored = tree_logprobs(model, rows, 1.0)[0].cpu()
    sampled = torch.as_tensor(drawn.logprobs).flatten()
    return float((torch.stack([scored, sampled]) - plain).abs().max())


def put_on_tree(model: Any) -> None:
    """For a model that is known to fit, such as a copy of one that passed `try_tree`."""
    model.set_attn_implementation(TREE)
    use_fast_kernels(model)


def try_tree(model: Any) -> str | None:
    """Put `model` on the tree. If it does not fit, leave it usable as it was and say why."""
    if obstacle := _obstacle_in_config(model):
        return obstacle
    before, was_training = model.config._attn_implementation, model.training
    put_on_tree(model.eval())
    try:
        error = probe_error(model)
        if not error < (1e-3 if model.dtype == torch.float32 else 0.5):
            obstacle = f"its log-probabilities on the tree are off by {error:.2g}"
    except (AttributeError, IndexError, KeyError, RuntimeError, TypeError, ValueError) as error:
        obstacle = f"it fails on the tree with {type(error).__name__}: {error}"
    if obstacle:
        model.set_attn_implementation(before)
    model.train(was_training)
    return obstacle
