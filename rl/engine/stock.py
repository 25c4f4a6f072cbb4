"""The HF fallback: transformers' `generate` and a plain forward pass, for any causal model."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import torch
from torch import Tensor

from rl.core import Decoding, Tokens
from rl.engine.draw import draw, uniforms
from rl.engine.sampling import Drawn, HasEnded, Leaving

# A model's own generation config must not bend the distribution that was asked for.
NO_PROCESSING = {"repetition_penalty": 1.0, "no_repeat_ngram_size": 0, "min_length": 0}


@torch.no_grad()
def sample_stock(
    model: Any,
    contexts: Sequence[Tokens],
    seeds: np.ndarray,
    decoding: Decoding,
    has_ended: HasEnded,
    leaving: Leaving | None = None,
) -> Drawn:
    """`sample_tree` without the sharing: the same streams and stop rule, so the same samples."""
    device, width = model.device, max(map(len, contexts))
    ids = torch.tensor([(0,) * (width - len(c)) + c for c in contexts], device=device)
    mask = torch.tensor([[0] * (width - len(c)) + [1] * len(c) for c in contexts], device=device)
    tokens = np.zeros((len(contexts), decoding.max_tokens), np.int64)
    logprobs = np.zeros(tokens.shape, np.float32)
    lengths = np.zeros(len(contexts), np.int64)
    ended = np.zeros(len(contexts), bool)

    def force_our_draw(so_far: Tensor, logits: Tensor) -> Tensor:
        step = so_far.size(1) - width
        points = torch.as_tensor(uniforms(seeds, step), device=device)
        token, logprob = draw(logits, torch.arange(len(logits), device=device), points, decoding)
        tokens[:, step], logprobs[:, step] = token.cpu().numpy(), logprob.cpu().numpy()
        lengths[~ended] = step + 1
        live = np.flatnonzero(~ended)
        ended[live] = has_ended(tokens[live, : step + 1])
        if leaving:
            ended[live] |= leaving(live, tokens[:, : step + 1])
        return torch.full_like(logits, -torch.inf).scatter_(1, token[:, None], 0)

    model.generate(
        input_ids=ids,
        attention_mask=mask,
        max_new_tokens=decoding.max_tokens,
        logits_processor=[force_our_draw],
        stopping_criteria=[lambda *_, **__: torch.tensor(ended, device=device)],
        do_sample=False,
        num_beams=1,
        synced_gpus=False,  # ZeRO-3's weights are gathered, and ranks make unequal numbers of calls
        use_cache=True,
        eos_token_id=None,
        pad_token_id=0,
        **NO_PROCESSING,
    )
    return Drawn(tokens, logprobs, lengths, int(mask.sum()) + int(lengths.sum()) - len(contexts))


def stock_logprobs(
    model: Any, rows: Sequence[tuple[Tokens, Tokens]], temperature: float
) -> tuple[Tensor, int]:
    """`tree_logprobs`, one row at a time."""
    parts = []
    for context, tokens in rows:
        ids = torch.tensor([context + tokens], device=model.device)
        logits = model(input_ids=ids[:, :-1], use_cache=False).logits[0, len(context) - 1 :]
        logprobs = (logits.float() / temperature).log_softmax(-1)
        parts.append(logprobs.gather(1, ids[0, len(context) :, None]).flatten())
    return torch.cat(parts), sum(len(context) + len(tokens) - 1 for context, tokens in rows)
