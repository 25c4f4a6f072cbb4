"""Each part of the tuned path is tried against the plain one before it is used."""

from typing import Any

import torch
from torch import Tensor

from rl.core.types import Decoding
from rl.sampling.engine.attention import FLEX_TREE, TREE
from rl.sampling.engine.draw import draw
from rl.sampling.engine.pool import Pool
from rl.sampling.engine.scheduler import Decoder
from rl.sampling.engine.scoring import tree_logprobs
from rl.sampling.engine.support import probe_error, tolerance

TRIAL_DRAWS = 64


def _failure(error: Exception) -> str:
    cause = str(error).strip().partition("\n")[0]
    return f"it fails with {type(error).__name__}: {cause}"


def graph_decoder(model: Any, pool: Pool) -> Decoder:
    from rl.sampling.engine.cuda.decoder import GraphDecoder

    return GraphDecoder(model, pool, "inductor" if model.device.type == "cuda" else None)


def try_decoder(model: Any) -> str | None:
    """Why `graph_decoder` cannot be trusted here, if it cannot."""
    logits = 3 * torch.randn(TRIAL_DRAWS, 3000, generator=torch.Generator().manual_seed(0)).to(
        model.device
    )
    rows = torch.arange(len(logits), device=model.device)
    points, settings = (rows.double() + 0.5) / len(rows), torch.tensor([[0.7, 0.9, 50]] * len(rows))
    plain, _ = draw(logits.clone(), rows, points, Decoding(1, 0.7, 0.9, 50))
    try:
        from rl.sampling.engine.cuda.draw import fused_draw

        if (fused_draw(logits, settings.to(logits), points)[0] != plain).sum() > 1:
            return "its draws differ from the plain ones"
        error = probe_error(model, graph_decoder)
    except Exception as fault:  # compilers and drivers raise types of their own
        return _failure(fault)
    return None if error < tolerance(model) else f"its log-probabilities are off by {error:.2g}"


def try_flex(model: Any) -> str | None:
    """Gives a model on the tree one FlexAttention mask, or says why it cannot have it."""
    rows = [((5, 6, 7), tuple(range(n, n + 9)) * 12) for n in range(2)]  # more than one block
    embedding, found = model.get_input_embeddings(), []

    def watch(module: Any, inputs: Any, output: Tensor) -> Tensor:
        found.append(output.detach().requires_grad_())
        return found[-1]

    def logprobs_and_gradient(implementation: str) -> tuple[Tensor, Tensor]:
        model.set_attn_implementation(implementation)
        with embedding.register_forward_hook(watch):
            logprobs, _ = tree_logprobs(model, rows, 1.0)
        return logprobs.detach(), torch.autograd.grad(logprobs.sum(), found[-1])[0].float()

    was_training, obstacle = model.training, None
    model.eval()
    plain, plain_gradient = logprobs_and_gradient(TREE)
    try:
        logprobs, gradient = logprobs_and_gradient(FLEX_TREE)
        error = max(
            (logprobs - plain).abs().mean(),
            (gradient - plain_gradient).norm() / plain_gradient.norm(),
        )
        if not error < tolerance(model) / 2:
            obstacle = f"its results are off by {error:.2g}"
    except Exception as fault:  # as above
        obstacle = _failure(fault)
    model.set_attn_implementation(TREE if obstacle else FLEX_TREE)
    model.train(was_training)
    return obstacle
