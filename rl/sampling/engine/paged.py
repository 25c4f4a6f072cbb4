"""One forward pass over the pool, in plain torch: prompts to prefill, and branches to decode."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cache
from typing import Any

import numpy as np
import torch
from torch import Tensor

from rl.core.types import Tokens
from rl.sampling.engine.attention import BLOCK_NODES, masked_attention, packed_inputs
from rl.sampling.engine.branches import Branches, Read, attend_in_place
from rl.sampling.engine.layers import attention_windows
from rl.sampling.engine.pool import Pool


@dataclass(frozen=True)
class Prefill:
    """A context, of which the tokens from `start` on are yet to be computed."""

    tokens: Tokens
    path: np.ndarray  # their pages
    start: int


Stretch = tuple[np.ndarray, int]  # a path, and where its queries start


def _blocks(stretches: Sequence[Stretch], size: int) -> Iterator[list[Stretch]]:
    """Neighbours share one mask, unless they have so little in common that it is mostly empty."""
    block: list[Stretch] = []
    queries = keys = 0
    for whole, first in stretches:
        for start in range(first, len(whole), size):
            path, previous = whole[: start + size], block[-1][0] if block else whole[:0]
            common = min(len(path), len(previous))
            new = len(path) - int(np.count_nonzero(path[:common] == previous[:common]))
            if block and (queries + len(path) - start > size or keys + new > len(path) + 2 * size):
                yield block
                block, queries, keys, new = [], 0, 0, len(path)
            block.append((path, start))
            queries, keys = queries + len(path) - start, keys + new
    if block:
        yield block


def _mask(block: Sequence[Stretch], window: int | None) -> tuple[np.ndarray, np.ndarray]:
    """The pages that a block reads, and which of them each of its queries sees."""
    pages, column = np.unique(np.concatenate([path for path, _ in block]), return_inverse=True)
    depth = np.concatenate([np.arange(len(path)) for path, _ in block])
    # For each path, the depth of each page on it, and infinity for the other pages.
    depths = np.full((len(block), len(pages)), np.inf, np.float32)
    depths[np.cumsum(depth == 0) - 1, column] = depth
    queries = [np.arange(start, len(path), dtype=np.float32) for path, start in block]
    back = np.concatenate(queries)[:, None] - depths.repeat(list(map(len, queries)), 0)
    return pages, (back >= 0) & (back < (window or np.inf))


def _attend_in_blocks(stretches: Sequence[Stretch], window: int | None, device: Any) -> Read:
    blocks = [
        [torch.as_tensor(x, device=device) for x in _mask(block, window)]
        for block in _blocks(stretches, BLOCK_NODES.get(device.type, 256))
    ]

    def read(query: Tensor, keys: Tensor, values: Tensor, scale: float) -> Tensor:
        outputs = []
        for rows, (pages, visible) in zip(
            query.split([len(visible) for _, visible in blocks]), blocks, strict=True
        ):
            inputs = rows, keys.index_select(0, pages), values.index_select(0, pages)
            q, k, v = (x.transpose(0, 1)[None] for x in inputs)
            outputs.append(masked_attention(q, k, v, visible, scale)[0].transpose(0, 1))
        return torch.cat(outputs)

    return read


def _distinct(prefills: Sequence[Prefill]) -> tuple[list[Prefill], list[int]]:
    """What to compute so that no page is written twice, and the row of each one's last token."""
    row_of: dict[int, int] = {}
    needed = []
    for each in prefills:
        # A cached context has lost its last hidden state, so that token is computed again.
        start = min(each.start, len(each.path) - 1)
        if int(each.path[-1]) not in row_of:
            needed.append(Prefill(each.tokens, each.path, start))
            pages = each.path[start:].tolist()
            row_of |= zip(pages, range(len(row_of), len(row_of) + len(pages)), strict=True)
    return needed, [row_of[int(each.path[-1])] for each in prefills]


def forward(
    model: Any, pool: Pool, prefills: Sequence[Prefill], branches: Branches | None = None
) -> tuple[Tensor, int]:
    """The last hidden state of each branch and then of each context, and the tokens computed."""
    device, windows = model.device, attention_windows(model.config)
    prefills, ends = _distinct(prefills)
    decoded = len(branches) if branches else 0
    parts: list[tuple[Any, ...]] = []
    parts += [(branches.token, branches.position, branches.tip)] if branches else []
    parts += [
        (each.tokens[each.start :], np.arange(each.start, len(each.path)), each.path[each.start :])
        for each in prefills
    ]
    tokens, positions, written = (np.concatenate(column) for column in zip(*parts, strict=True))
    pages = torch.as_tensor(written, dtype=torch.int64, device=device)
    longest = int(positions.max()) + 1

    @cache
    def reads(window: int | None, is_sparse: bool) -> list[tuple[slice, Read]]:
        """Layers of one kind share their masks and indices."""
        stretches = [(each.path, each.start) for each in prefills]
        if branches and not is_sparse:
            stretches[:0] = [(path, len(path) - 1) for path in branches.paths()]
        found = []
        if branches and is_sparse:
            found.append((slice(decoded), attend_in_place(branches, window)))
        if stretches:
            rows = slice(decoded * is_sparse, None)
            found.append((rows, _attend_in_blocks(stretches, window, device)))
        return found

    def attend(module: Any, q: Tensor, k: Tensor, v: Tensor, scale: float) -> Tensor:
        layer = module.layer_idx
        query, key, value = (x[0].transpose(0, 1) for x in (q, k, v))
        pool.write(layer, pages, key, value)
        window = windows[layer] if (windows[layer] or longest) < longest else None
        outputs = [
            read(query[rows], *pool.layers[layer], scale)
            for rows, read in reads(window, has_sparse_kernels(value))
        ]
        return (torch.cat(outputs) if outputs[1:] else outputs[0]).transpose(0, 1)[None]

    inputs = packed_inputs(tokens, positions, attend, device)
    hidden = model.base_model(**inputs).last_hidden_state[0]
    return hidden[[*range(decoded), *(decoded + end for end in ends)]], len(tokens)


def has_sparse_kernels(like: Tensor) -> bool:
    return like.is_cpu and like.dtype == torch.float32
