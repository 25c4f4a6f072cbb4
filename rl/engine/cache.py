"""The KV cache of one batch of sampling: each prompt once, and a row for each live branch."""

import numpy as np
import torch
from torch import Tensor

from rl.engine.attention import Attend, attend_to_ancestors
from rl.engine.kernels import partial_attention
from rl.engine.trie import Trie


def _grid_indices(prompt: np.ndarray, prompts: int, heads: int) -> tuple[np.ndarray, np.ndarray]:
    """Puts the rows in a grid by prompt, so that a prompt's keys are read once for all its rows.

    Returns flat indices from (row, head) to (prompt, head, slot), and back.
    """
    order = np.argsort(prompt, kind="stable")
    slot = np.empty(len(prompt), np.int64)
    slot[order] = np.arange(len(prompt)) - np.searchsorted(prompt[order], prompt[order])
    slots = int(slot.max()) + 1
    to_rows = (prompt[:, None] * heads + np.arange(heads)) * slots + slot[:, None]
    to_grid = np.zeros(prompts * heads * slots, np.int64)
    to_grid[to_rows.ravel()] = np.arange(to_rows.size)
    return to_grid, to_rows


class TreeCache:
    """All branches have the same length and fill rows 0..n, so reading them needs no copy."""

    def __init__(self, prompts: Trie, layers: int, rows: int, length: int, device: torch.device):
        self.prompts, self.device = prompts, device
        self.shape = (layers, rows, length)
        self.length = 0
        self.shared = torch.empty(0)  # (layer, key or value, prompt, head, position, dim)
        self.branches = torch.empty(0)  # (layer, key or value, row, head, position, dim)

        lengths = np.array([len(path) for path in prompts.paths])
        real = np.arange(lengths.max()) < lengths[:, None]
        nodes = np.zeros(real.shape, np.int64)
        nodes[real] = np.concatenate(prompts.paths)
        self.nodes = torch.as_tensor(nodes, device=device)
        padding = torch.as_tensor(np.where(real, 0, -np.inf), dtype=torch.float32, device=device)
        self.padding = None if real.all() else padding[:, None, None]

    def prefill(self) -> Attend:
        """Attention over the prompts' trie that keeps what it sees."""
        attend_in_trie = attend_to_ancestors(self.prompts, self.device)

        def attend(layer: int, q: Tensor, k: Tensor, v: Tensor, scale: float | None) -> Tensor:
            if layer == 0:  # whole, as a tensor for each layer would leave holes between them
                (layers, rows, length), (prompts, width) = self.shape, self.nodes.shape
                self.shared = v.new_empty(layers, 2, prompts, v.size(1), width, v.size(3))
                self.branches = v.new_empty(layers, 2, rows, v.size(1), length, v.size(3))
            for kept, new in zip(self.shared[layer], (k, v), strict=True):
                kept.copy_(new[0][:, self.nodes].transpose(0, 1))
            return attend_in_trie(layer, q, k, v, scale)

        return attend

    def fork(self, parent: np.ndarray) -> np.ndarray:
        """Give a row to each new branch, given its parent's row, moving as few rows as can be."""
        row = np.full(len(parent), -1)
        first_children = np.unique(parent, return_index=True)[1]
        first_children = first_children[parent[first_children] < len(parent)]
        row[first_children] = parent[first_children]
        moved = row < 0
        row[moved] = np.setdiff1d(np.arange(len(parent)), row[first_children])
        if self.length and moved.any():
            source, target = (torch.as_tensor(x[moved], device=self.device) for x in (parent, row))
            for layer in self.branches[..., : self.length, :]:
                layer.index_copy_(1, target, layer.index_select(1, source))
        return row

    def step(self, prompt: np.ndarray) -> Attend:
        """Attention for one more token on every branch, given each row's prompt."""
        position, rows, heads = self.length, len(prompt), self.branches.size(3)
        self.length += 1
        to_grid, to_rows = (
            torch.as_tensor(x.ravel(), device=self.device)
            for x in _grid_indices(prompt, len(self.nodes), heads)
        )

        def attend(layer: int, q: Tensor, k: Tensor, v: Tensor, scale: float | None) -> Tensor:
            dim = k.size(3)
            scale = scale or dim**-0.5
            keys, values = self.branches[layer, :, :rows, :, : position + 1]
            keys[:, :, position] = k[0].transpose(0, 1)
            values[:, :, position] = v[0].transpose(0, 1)
            # The query heads that share a key head act as several queries of that one head.
            query = q[0].transpose(0, 1).reshape(rows, heads, -1, dim)
            branch, branch_mass = partial_attention(query, keys, values, None, scale)
            gridded = query.flatten(0, 1).index_select(0, to_grid)
            gridded = gridded.view(len(self.nodes), heads, -1, dim)
            keys, values = self.shared[layer]
            shared, shared_mass = (
                x.reshape(len(to_grid), -1).index_select(0, to_rows).view(*query.shape[:3], -1)
                for x in partial_attention(gridded, keys, values, self.padding, scale)
            )
            merged = shared.lerp_(branch, (branch_mass - shared_mass).sigmoid_().to(branch.dtype))
            return merged.view(1, rows, -1, dim).transpose(1, 2)

        return attend
