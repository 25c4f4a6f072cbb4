"""Runs a transformers model on packed tree nodes, by way of a custom attention function."""

from collections.abc import Callable
from typing import Any

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor
from transformers import AttentionInterface, AttentionMaskInterface

from rl.sampling.engine.layers import attention_windows
from rl.sampling.engine.trie import Trie

TREE, FLEX_TREE = "rlvr_tree", "rlvr_tree_in_one_mask"
BLOCK_NODES = {"cpu": 256, "cuda": 2048}

# (attention module, query, key, value, scale) to the output. Each is (1, heads, nodes, dim).
Attend = Callable[[Any, Tensor, Tensor, Tensor, float], Tensor]


def _attention(
    module: Any, query: Tensor, key: Tensor, value: Tensor, mask: Tensor | None, **options: Any
) -> tuple[Tensor, None]:
    attend: Attend | None = options.pop("tree", None)
    if attend is None:  # an ordinary call, such as `generate`
        return AttentionInterface()["sdpa"](module, query, key, value, mask, **options)
    # Under autocast, the rotary embedding leaves queries and keys in a wider type than values.
    query, key = query.to(value.dtype), key.to(value.dtype)
    scale = options.get("scaling") or query.size(3) ** -0.5
    return attend(module, query, key, value, scale).transpose(1, 2), None


for name in (TREE, FLEX_TREE):
    AttentionInterface.register(name, _attention)
    AttentionMaskInterface.register(name, AttentionMaskInterface()["sdpa"])


def packed_inputs(
    tokens: np.ndarray | Tensor,
    positions: np.ndarray | Tensor,
    attend: Attend,
    device: torch.device,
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


def masked_attention(
    query: Tensor, key: Tensor, value: Tensor, visible: Tensor, scale: float
) -> Tensor:
    groups = query.size(1) // key.size(1)
    if not query.is_cpu:  # CUDA's kernel for masks takes no grouped heads
        key, value, groups = key.repeat_interleave(groups, 1), value.repeat_interleave(groups, 1), 1
    return F.scaled_dot_product_attention(
        query, key, value, visible, scale=scale, enable_gqa=groups > 1
    )


def _attend_to_ancestors(trie: Trie, windows: list[int | None], device: torch.device) -> Attend:
    """Each node attends to itself and its ancestors, as far back as the layer's window goes.

    One mask over the whole trie would cost its size squared. But a block of consecutive nodes can
    only see itself and the ancestors of its first node, which costs nodes x (depth + block).
    """
    # Each block keeps a copy of its ancestors' keys for the backward pass, so deep trees get few.
    size = max(BLOCK_NODES.get(device.type, 256), int(trie.depth.max()) // 4)
    end, depth = (torch.as_tensor(x, device=device) for x in (trie.end, trie.depth))

    def block_at(start: int, window: int | None) -> tuple[Tensor, Tensor]:
        block = np.arange(start, min(start + size, len(trie)))
        ancestors = np.flatnonzero(trie.end[:start] > start)
        if window:
            ancestors = ancestors[trie.depth[ancestors] > trie.depth[block].min() - window]
        keys = torch.as_tensor(np.concatenate([ancestors, block]), device=device)
        queries = keys[len(ancestors) :, None]
        visible = (keys <= queries) & (queries < end[keys])
        return keys, visible & (depth[queries] - depth[keys] < window) if window else visible

    starts = range(0, len(trie), size)
    blocks = {window: [block_at(start, window) for start in starts] for window in set(windows)}

    def attend(module: Any, q: Tensor, k: Tensor, v: Tensor, scale: float) -> Tensor:
        own = blocks[windows[module.layer_idx]]
        outputs = [
            masked_attention(rows, k.index_select(2, keys), v.index_select(2, keys), visible, scale)
            for rows, (keys, visible) in zip(q.split(size, 2), own, strict=True)
        ]
        # Joined in the layout that the model wants next, which saves it a copy.
        return torch.cat([each.transpose(1, 2) for each in outputs], 1).transpose(1, 2)

    return attend


def _attend_by_flex(trie: Trie, windows: list[int | None], device: torch.device) -> Attend:
    from rl.sampling.engine.cuda.flex import attend_under, trie_mask

    masks = {window: trie_mask(trie, window, device) for window in set(windows)}
    return lambda module, *inputs: attend_under(masks[windows[module.layer_idx]], *inputs)


def trie_inputs(trie: Trie, config: Any, device: torch.device) -> dict[str, Any]:
    """Keywords that make a model read the whole trie in one pass."""
    make = _attend_by_flex if config._attn_implementation == FLEX_TREE else _attend_to_ancestors
    attend = make(trie, attention_windows(config), device)
    return packed_inputs(trie.token, trie.depth, attend, device)
