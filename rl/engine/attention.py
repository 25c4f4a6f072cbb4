"""Runs a transformers model on packed tree nodes, by way of a custom attention function."""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor
from transformers import AttentionInterface, AttentionMaskInterface

from rl.engine.trie import Trie

TREE = "rlvr_tree"
BLOCK_NODES = {"cpu": 256, "cuda": 2048}

# (layer, query, key, value, scale), each (1, heads, nodes, dim), to (1, heads, nodes, dim)
Attend = Callable[[int, Tensor, Tensor, Tensor, float | None], Tensor]


def _attention(
    module: Any, query: Tensor, key: Tensor, value: Tensor, mask: Tensor | None, **options: Any
) -> tuple[Tensor, None]:
    attend: Attend | None = options.pop("tree", None)
    if attend is None:  # an ordinary call, such as `generate`
        return AttentionInterface()["sdpa"](module, query, key, value, mask, **options)
    # Under autocast, the rotary embedding leaves queries and keys in a wider type than values.
    query, key = query.to(value.dtype), key.to(value.dtype)
    return attend(module.layer_idx, query, key, value, options.get("scaling")).transpose(1, 2), None


AttentionInterface.register(TREE, _attention)
AttentionMaskInterface.register(TREE, AttentionMaskInterface()["sdpa"])


def packed_inputs(
    tokens: np.ndarray, positions: np.ndarray, attend: Attend, device: torch.device
) -> dict[str, Any]:
    """Keywords that make a model read `tokens` as one row, and leave who sees whom to `attend`."""
    return {
        "input_ids": torch.as_tensor(tokens, device=device)[None],
        "position_ids": torch.as_tensor(positions, device=device)[None],
        # Never read. Any 4D mask keeps transformers from building its own, of size nodes squared.
        "attention_mask": torch.zeros(1, 1, 1, 1, device=device),
        "use_cache": False,
        "tree": attend,
    }


def attend_to_ancestors(trie: Trie, device: torch.device) -> Attend:
    """Each node attends to itself and its ancestors.

    One mask over the whole trie would cost its size squared. But a block of consecutive nodes can
    only see itself and the ancestors of its first node, which costs nodes x (depth + block).
    """
    # Each block keeps a copy of its ancestors' keys for the backward pass, so deep trees get few.
    size = max(BLOCK_NODES.get(device.type, 256), int(trie.depth.max()) // 4)
    end = torch.as_tensor(trie.end, device=device)
    blocks = []
    for start in range(0, len(trie), size):
        block = np.arange(start, min(start + size, len(trie)))
        ancestors = np.flatnonzero(trie.end[:start] > start)
        keys = torch.as_tensor(np.concatenate([ancestors, block]), device=device)
        queries = keys[len(ancestors) :, None]
        blocks.append((keys, (keys <= queries) & (queries < end[keys])))

    def attend(layer: int, q: Tensor, k: Tensor, v: Tensor, scale: float | None) -> Tensor:
        if device.type != "cpu":  # CUDA's kernel for masks takes no grouped heads
            k, v = (x.repeat_interleave(q.size(1) // x.size(1), 1) for x in (k, v))
        is_grouped = q.size(1) != k.size(1)
        sdpa = partial(F.scaled_dot_product_attention, scale=scale, enable_gqa=is_grouped)
        outputs = [
            sdpa(queries, k.index_select(2, keys), v.index_select(2, keys), visible).transpose(1, 2)
            for queries, (keys, visible) in zip(q.split(size, 2), blocks, strict=True)
        ]
        # Joined in the layout that the model wants next, which saves it a copy.
        return torch.cat(outputs, 1).transpose(1, 2)

    return attend
