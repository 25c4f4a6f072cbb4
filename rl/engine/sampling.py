"""Sampling on the tree: samples that have drawn the same tokens so far share one branch."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from torch import Tensor

from rl.core import Decoding, Tokens
from rl.engine.attention import packed_inputs
from rl.engine.cache import TreeCache
from rl.engine.draw import draw, uniforms
from rl.engine.trie import build_trie

HEAD_ROWS = {"cpu": 128, "cuda": 2048}

# Given the tokens drawn so far, one sample a row, says which rows have ended.
HasEnded = Callable[[np.ndarray], np.ndarray]
# Given the live samples and the tokens of all, says which of those leave before they have ended.
Leaving = Callable[[np.ndarray, np.ndarray], np.ndarray]


@dataclass(frozen=True)
class Drawn:
    """What a batch drew, one sample a row. A row is padding beyond its length."""

    tokens: np.ndarray
    logprobs: np.ndarray
    lengths: np.ndarray
    computed: int  # tokens that went through the model


def _next_tokens(
    head: Any, hidden: Tensor, row: np.ndarray, uniform: np.ndarray, decoding: Decoding
) -> tuple[np.ndarray, np.ndarray]:
    """Each sample's draw from the distribution at its row, holding few rows' logits at a time."""
    token, logprob = np.empty(len(row), np.int64), np.empty(len(row), np.float32)
    size = HEAD_ROWS.get(hidden.device.type, 128)
    for start in range(0, len(hidden), size):
        here = (start <= row) & (row < start + size)
        rows, points = (
            torch.as_tensor(x[here], device=hidden.device) for x in (row - start, uniform)
        )
        drawn = draw(head(hidden[start : start + size]), rows, points, decoding)
        token[here], logprob[here] = (x.cpu().numpy() for x in drawn)
    return token, logprob


@torch.no_grad()
def sample_tree(
    model: Any,
    contexts: Sequence[Tokens],
    seeds: np.ndarray,
    decoding: Decoding,
    has_ended: HasEnded,
    leaving: Leaving | None = None,
) -> Drawn:
    """One sample for each context, with the stream of the seed beside it."""
    body, head = model.base_model, model.get_output_embeddings()
    device = head.weight.device
    distinct = {context: index for index, context in enumerate(dict.fromkeys(contexts))}
    prompts = build_trie(list(distinct))
    prompt = np.array([distinct[context] for context in contexts])
    prompt_length = np.array([len(context) for context in distinct])

    layers = model.config.num_hidden_layers
    cache = TreeCache(prompts, layers, len(contexts), decoding.max_tokens - 1, device)
    inputs = packed_inputs(prompts.token, prompts.depth, cache.prefill(), device)
    hidden = body(**inputs).last_hidden_state[0, [int(path[-1]) for path in prompts.paths]]
    computed = len(prompts)

    tokens = np.zeros((len(contexts), decoding.max_tokens), np.int64)
    logprobs = np.zeros(tokens.shape, np.float32)
    lengths = np.zeros(len(contexts), np.int64)
    live, row = np.arange(len(contexts)), prompt  # the samples still going, and each one's branch
    for step in range(decoding.max_tokens):
        token, logprob = _next_tokens(head, hidden, row, uniforms(seeds[live], step), decoding)
        tokens[live, step], logprobs[live, step], lengths[live] = token, logprob, step + 1

        # Equal draws on one branch stay merged. `first` is one of each new branch's samples.
        _, first, branch = np.unique(row << 32 | token, return_index=True, return_inverse=True)
        stays = ~has_ended(tokens[live[first], : step + 1])[branch]
        if leaving:
            stays &= ~leaving(live, tokens[:, : step + 1])
        going = np.bincount(branch[stays], minlength=len(first)) > 0
        if step + 1 == decoding.max_tokens or not going.any():
            break
        new_row = np.full(len(first), -1)
        new_row[going] = cache.fork(row[first[going]])
        leaders = live[first[going]][np.argsort(new_row[going])]
        live, row = live[stays], new_row[branch][stays]

        owner = prompt[leaders]
        positions = prompt_length[owner] + step
        inputs = packed_inputs(tokens[leaders, step], positions, cache.step(owner), device)
        hidden = body(**inputs).last_hidden_state[0]
        computed += len(leaders)
    return Drawn(tokens, logprobs, lengths, computed)
