"""The HF fallback: transformers' `generate` and a plain forward pass, for any causal model."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import torch
from torch import Tensor

from rl.core.types import Tokens
from rl.sampling.engine.draw import draw, uniforms
from rl.sampling.engine.rows import Job
from rl.sampling.engine.scheduler import HasEnded

# A model's own generation config must not bend the distribution that was asked for.
NO_PROCESSING = {"repetition_penalty": 1.0, "no_repeat_ngram_size": 0, "min_length": 0}


def padded_batches(jobs: Sequence[Job], budget: int) -> Iterator[list[Job]]:
    """Batches of one decoding each, whose padded rows have at most `budget` tokens."""
    for decoding in dict.fromkeys(job.decoding for job in jobs):
        batch: list[Job] = []
        longest = 0
        for job in sorted((j for j in jobs if j.decoding == decoding), key=lambda j: j.context):
            longest = max(longest, len(job.context))
            if batch and (len(batch) + 1) * (longest + decoding.max_tokens) > budget:
                yield batch
                batch, longest = [], len(job.context)
            batch.append(job)
        yield batch


@torch.no_grad()
def sample_stock(model: Any, jobs: Sequence[Job], has_ended: HasEnded) -> list[Job]:
    """Jobs of one decoding. They have the scheduler's streams and stop rule, and so its samples."""
    contexts, decoding = [job.context for job in jobs], jobs[0].decoding
    seeds = np.array([job.seed for job in jobs], np.uint64)
    device, width = model.device, max(map(len, contexts))
    ids = torch.tensor([(0,) * (width - len(c)) + c for c in contexts], device=device)
    mask = torch.tensor([[0] * (width - len(c)) + [1] * len(c) for c in contexts], device=device)
    tokens = np.zeros((len(jobs), decoding.max_tokens), np.int64)
    logprobs = np.zeros(tokens.shape, np.float32)
    lengths = np.zeros(len(jobs), np.int64)
    ended = np.zeros(len(jobs), bool)

    def force_our_draw(so_far: Tensor, logits: Tensor) -> Tensor:
        step = so_far.size(1) - width
        points = torch.as_tensor(uniforms(seeds, step), device=device)
        token, logprob = draw(logits, torch.arange(len(logits), device=device), points, decoding)
        tokens[:, step], logprobs[:, step] = token.cpu().numpy(), logprob.cpu().numpy()
        lengths[~ended] = step + 1
        live = np.flatnonzero(~ended)
        ended[live] = has_ended(tokens[live, : step + 1], decoding.endings)
        for row in live.tolist():
            if listener := jobs[row].listener:
                ended[row] |= listener(tuple(tokens[row, : step + 1].tolist()))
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
    return [
        replace(job, tokens=tuple(row[:length].tolist()), logprobs=tuple(each[:length].tolist()))
        for job, row, each, length in zip(jobs, tokens, logprobs, lengths, strict=True)
    ]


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
