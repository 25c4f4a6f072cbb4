"""The training pass's attention on a GPU: the whole trie under one FlexAttention mask."""

from collections.abc import Callable
from functools import cache
from typing import Any

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor
from torch.nn.attention.flex_attention import BlockMask, flex_attention

from rl.engine.trie import Trie

BLOCK = 128
# Each model, precision and gradient mode compiles anew. Past its limit, which is 8 by default,
# torch runs attention unfused, and so holds a score for every pair of nodes.
RECOMPILE_LIMIT = 64


@cache
def _kernel(is_cuda: bool) -> Callable[..., Any]:
    if not is_cuda:
        return flex_attention
    # torch 2.13 takes `recompile_limit`, but its overloads leave it out.
    return torch.compile(  # type: ignore[call-overload]
        flex_attention, dynamic=True, recompile_limit=RECOMPILE_LIMIT
    )


def _padded_length(nodes: int) -> int:
    """Whole blocks, and at least three.

    torch would compile separately for one block, and for as many as the model has key heads,
    which is two in small Qwen models.
    """
    return max(nodes + -nodes % BLOCK, 3 * BLOCK)


def _listed(blocks: np.ndarray, device: torch.device) -> tuple[Tensor, Tensor]:
    """For each block of queries, how many blocks of keys are marked, and which."""
    both = blocks.sum(1), np.argsort(~blocks, 1, kind="stable")
    counts, which = (torch.as_tensor(x, dtype=torch.int32, device=device)[None, None] for x in both)
    return counts, which


def trie_mask(trie: Trie, window: int | None, device: torch.device) -> BlockMask:
    """It is padded to whole blocks, with nodes that see only themselves."""
    padding = np.arange(len(trie), _padded_length(len(trie)))
    end, depth = np.append(trie.end, padding + 1), np.append(trie.depth, 0 * padding)
    reach = window or len(end)
    ends, depths, starts = (
        end.reshape(-1, BLOCK),
        depth.reshape(-1, BLOCK),
        np.arange(0, len(end), BLOCK),
    )
    queries = starts[:, None]
    # Blocks that may have a visible pair, and those in which every pair is visible.
    some = (starts <= queries) & (queries < ends.max(1))
    some &= depths.min(1)[:, None] - depths.max(1) < reach
    every = (starts < queries) & (queries + BLOCK <= ends.min(1))
    every &= depths.max(1)[:, None] - depths.min(1) < reach
    # The window is in a tensor, so that all layers share one kernel.
    end_of, depth_of, too_deep = (
        torch.as_tensor(x, dtype=torch.int32, device=device) for x in (end, depth, depth + reach)
    )

    def is_visible(batch: Tensor, head: Tensor, query: Tensor, key: Tensor) -> Tensor:
        return (key <= query) & (query < end_of[key]) & (depth_of[query] < too_deep[key])

    lists = *_listed(some & ~every, device), *_listed(every, device)
    return BlockMask.from_kv_blocks(*lists, BLOCK_SIZE=BLOCK, mask_mod=is_visible)


def attend_under(mask: BlockMask, q: Tensor, k: Tensor, v: Tensor, scale: float) -> Tensor:
    nodes = q.size(2)
    # With nothing to add, `F.pad` keeps transposed strides, which would be compiled separately.
    padded = (F.pad(x, (0, 0, 0, _padded_length(nodes) - nodes)).contiguous() for x in (q, k, v))
    return _kernel(q.is_cuda)(*padded, block_mask=mask, scale=scale, enable_gqa=True)[:, :, :nodes]
