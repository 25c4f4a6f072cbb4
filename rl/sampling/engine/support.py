"""Decides whether the tree can serve a model. A wrong yes would corrupt results in silence."""

from collections.abc import Callable
from contextlib import nullcontext
from typing import Any
from unittest.mock import patch

import numpy as np
import torch

from rl.core.types import Decoding, Tokens
from rl.sampling.engine.attention import TREE
from rl.sampling.engine.kernels import use_fast_kernels
from rl.sampling.engine.layers import attention_windows
from rl.sampling.engine.pool import Pool
from rl.sampling.engine.rows import Job
from rl.sampling.engine.scheduler import Decoder, Scheduler, sample_all
from rl.sampling.engine.scoring import tree_logprobs
from rl.sampling.engine.stock import stock_logprobs

MakeDecoder = Callable[[Any, Pool], Decoder]

PROBE_CONTEXTS = [(5, 6, 7, 8), (5, 6, 9), (5, 6, 9)]
PROBE_SHIFTS = (0, -2, -4)  # added to those tokens, for a second and a third opinion
PROBE_WINDOW, PROBE_PAGES = 3, 128


def _obstacle_in_config(model: Any) -> str | None:
    config = model.config.get_text_config()
    if not model.is_backend_compatible() or not model._supports_sdpa:
        return "its attention cannot be replaced"
    kinds = set(getattr(config, "layer_types", None) or ())
    if others := kinds - {"full_attention", "sliding_attention"}:
        return f"it has {', '.join(sorted(others))} layers"
    if getattr(config, "attn_logit_softcapping", None):
        return "it caps its attention scores"
    # This rescales every position by the longest one in the batch, which a short probe cannot see.
    if (getattr(config, "rope_parameters", None) or {}).get("rope_type") == "dynamic":
        return "its position encoding depends on the batch"
    if getattr(config, "output_router_logits", False):
        return "it trains with a router loss"
    return None


def probe_error(model: Any, make_decoder: MakeDecoder | None = None) -> float:
    """The gap in log-probability between the tree and a plain forward pass.

    A trained model can magnify float32's rounding to 0.01 on some tokens. A real misfit shows on
    any tokens, so only a gap that all the probes find counts.
    """
    errors = []
    for shift in PROBE_SHIFTS:
        contexts = [tuple(token + shift for token in context) for context in PROBE_CONTEXTS]
        errors.append(_largest_gap(model, contexts, make_decoder))
        if errors[-1] < tolerance(model):
            return errors[-1]
    return min(errors)


@torch.no_grad()
def _largest_gap(model: Any, contexts: list[Tokens], make_decoder: MakeDecoder | None) -> float:
    scheduler = Scheduler(model, PROBE_PAGES, lambda tails, _: np.zeros(len(tails), bool))
    scheduler.make_decoder = make_decoder
    jobs = [Job(seed, context, Decoding(3), seed) for seed, context in enumerate(contexts)]
    # Both paths read the window from the config, and a short probe can only pass a short one.
    narrow = patch.object(model.config.get_text_config(), "sliding_window", PROBE_WINDOW)
    with narrow if any(attention_windows(model.config)) else nullcontext():
        jobs = sample_all(scheduler, jobs)
        rows = [(job.context, job.tokens) for job in jobs]
        plain, scored = (
            each(model, rows, 1.0)[0].cpu() for each in (stock_logprobs, tree_logprobs)
        )
    sampled = torch.tensor([job.logprobs for job in jobs]).flatten()
    return float((torch.stack([scored, sampled]) - plain).abs().max())


def put_on_tree(model: Any, implementation: str = TREE) -> None:
    """For a model that is known to fit, such as a copy of one that passed `try_tree`."""
    model.set_attn_implementation(implementation)
    use_fast_kernels(model)


def tolerance(model: Any) -> float:
    is_exact = model.dtype == torch.float32 and not torch.is_autocast_enabled(model.device.type)
    return 1e-3 if is_exact else 0.5


def try_tree(model: Any) -> str | None:
    """Put `model` on the tree. If it does not fit, leave it usable as it was and say why."""
    if obstacle := _obstacle_in_config(model):
        return obstacle
    before, was_training = model.config._attn_implementation, model.training
    put_on_tree(model.eval())
    try:
        error = probe_error(model)
        if not error < tolerance(model):
            obstacle = f"its log-probabilities on the tree are off by {error:.2g}"
    except (AttributeError, IndexError, KeyError, RuntimeError, TypeError, ValueError) as error:
        obstacle = f"it fails on the tree with {type(error).__name__}: {error}"
    if obstacle:
        model.set_attn_implementation(before)
    model.train(was_training)
    return obstacle
