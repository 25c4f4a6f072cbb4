"""Decoding's attention on a CPU: one new token for each branch, with its keys read in place."""

import math
import warnings
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import cache

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

from rl.sampling.engine.kernels import partial_attention

# A prompt is read once for all its branches if that spares this many reads of a token.
WORTH_SHARING = 256
FIXED_COST_OF_SHARING = 4  # times as many, over all prompts
# A row's pages lie far apart. It reads so many with all its heads, while the cache still has them.
TILE = 32

# (queries by row and head, the layer's keys, its values, scale) to outputs like the queries
Read = Callable[[Tensor, Tensor, Tensor, float], Tensor]
# Likewise over some of the keys, with the log-sum-exp that lets the parts be merged
PartialRead = Callable[[Tensor, Tensor, Tensor, float], tuple[Tensor, Tensor]]


@dataclass(frozen=True)
class Branches:
    """Distinct unfinished responses. Each has a token that is drawn and is yet to be computed."""

    token: np.ndarray
    prompts: list[np.ndarray]  # the pages of each distinct prompt
    prompt: np.ndarray  # each branch's, in that list
    own: np.ndarray  # (branch, place): the pages of its response
    count: np.ndarray  # how many of those are in use, the new token's included

    def __len__(self) -> int:
        return len(self.token)

    @property
    def prompt_lengths(self) -> np.ndarray:
        return np.array([len(path) for path in self.prompts])

    @property
    def position(self) -> np.ndarray:
        return self.prompt_lengths[self.prompt] + self.count - 1

    @property
    def tip(self) -> np.ndarray:
        return self.own[np.arange(len(self)), self.count - 1]

    def paths(self) -> Iterator[np.ndarray]:
        for prompt, own, count in zip(self.prompt, self.own, self.count, strict=True):
            yield np.concatenate([self.prompts[prompt], own[:count]])


def _padded(paths: list[np.ndarray]) -> tuple[np.ndarray, np.ndarray]:
    """A table of pages, and which of its cells are real. The others repeat a written page."""
    lengths = np.array([len(path) for path in paths])
    real = np.arange(lengths.max()) < lengths[:, None]
    table = np.full(real.shape, paths[0][0])
    table[real] = np.concatenate(paths)
    return table, real


def _sparse_read(pages: np.ndarray, lengths: np.ndarray) -> PartialRead:
    """Each row reads its own run of `pages`. Sparse products do that with no copy of the keys."""
    width = math.ceil(lengths.max() / math.ceil(lengths.max() / TILE))  # with the least padding
    tiles = -(-lengths // width)
    row, first_tile = np.arange(len(lengths)).repeat(tiles), tiles.cumsum() - tiles
    place = (np.arange(len(row)) - first_tile[row])[:, None] * width + np.arange(width)
    last = lengths[row, None] - 1
    table = pages[(lengths.cumsum() - lengths)[row, None] + np.minimum(place, last)]
    is_real = torch.from_numpy(place <= last)[:, None].float()  # exp is slow on minus infinity
    row_of_tile, offsets, in_order = map(torch.from_numpy, (row, first_tile, np.arange(len(row))))

    @cache
    def pattern_for(heads: int, key_heads: int, size: int) -> Tensor:
        """A line for each tile and head."""
        key_head = torch.arange(heads)[:, None] // (heads // key_heads)
        columns = (torch.from_numpy(table * key_heads)[:, None] + key_head).flatten()
        starts = torch.arange(0, len(columns) + 1, width)
        zeros, shape = torch.zeros(len(columns)), (len(starts) - 1, size * key_heads)
        with warnings.catch_warnings(action="ignore"):  # torch calls this layout a beta
            return torch.sparse_csr_tensor(starts, columns, zeros, shape, check_invariants=False)

    def by_row(by_tile: Tensor, mode: str) -> Tensor:
        if len(row) == len(lengths):
            return by_tile
        reduced = F.embedding_bag(in_order, by_tile.flatten(1), offsets, mode=mode)
        return reduced.view(-1, *by_tile.shape[1:])

    def read(query: Tensor, keys: Tensor, values: Tensor, scale: float) -> tuple[Tensor, Tensor]:
        heads = query.size(1)
        pattern = pattern_for(heads, keys.size(1), len(keys))
        queries = query.index_select(0, row_of_tile).flatten(0, 1)
        products = torch.sparse.sampled_addmm(
            pattern, queries, keys.flatten(0, 1).T, beta=0, alpha=scale
        )
        scores = products.values().view(len(row), heads, width)
        top = by_row(scores.amax(2, keepdim=True), "max")
        weights = scores.sub_(top.index_select(0, row_of_tile)).exp_().mul_(is_real)
        mass = by_row(weights.sum(2, keepdim=True), "sum")
        total = F.embedding_bag(
            pattern.col_indices(),
            values.flatten(0, 1),
            pattern.crow_indices(),
            mode="sum",
            per_sample_weights=weights.flatten(),
            include_last_offset=True,
        )
        return by_row(total.view(len(row), heads, -1), "sum").div_(mass), mass.log_().add_(top)

    return read


def _shared_read(prompts: list[np.ndarray], prompt: np.ndarray) -> PartialRead:
    """Puts the rows in a grid by prompt, so that a prompt's keys are read once for all its rows.

    A row whose prompt is -1 reads nothing.
    """
    table, real = _padded(prompts)
    padding = (
        None if real.all() else torch.where(torch.from_numpy(real), 0, -torch.inf)[:, None, None]
    )
    rows = np.flatnonzero(prompt >= 0)
    rows = rows[np.argsort(prompt[rows], kind="stable")]
    place = np.arange(len(rows)) - np.searchsorted(prompt[rows], prompt[rows])
    places = int(place.max()) + 1
    pages, is_left_out = (
        torch.from_numpy(table.ravel()),
        torch.from_numpy(prompt < 0)[:, None, None],
    )

    @cache
    def indices(heads: int) -> tuple[Tensor, Tensor]:
        """From (row, key head) to (prompt, key head, place), and back."""
        to_rows = np.zeros((len(prompt), heads), np.int64)
        to_rows[rows] = (prompt[rows, None] * heads + np.arange(heads)) * places + place[:, None]
        to_grid = np.zeros(len(prompts) * heads * places, np.int64)
        to_grid[to_rows[rows]] = rows[:, None] * heads + np.arange(heads)
        return torch.from_numpy(to_grid), torch.from_numpy(to_rows.ravel())

    def read(query: Tensor, keys: Tensor, values: Tensor, scale: float) -> tuple[Tensor, Tensor]:
        _, heads, dim = keys.shape
        to_grid, to_rows = indices(heads)
        # The query heads that share a key head act as several queries of that one head.
        gridded = query.reshape(len(to_rows), -1).index_select(0, to_grid)
        k, v = (
            x.index_select(0, pages).view(*table.shape, heads, -1).transpose(1, 2)
            for x in (keys, values)
        )
        output, mass = (
            x.reshape(len(to_grid), -1).index_select(0, to_rows).view(*query.shape[:2], -1)
            for x in partial_attention(gridded.view(len(k), heads, -1, dim), k, v, padding, scale)
        )
        return output, mass.masked_fill_(is_left_out, -torch.inf)

    return read


def attend_in_place(branches: Branches, window: int | None) -> Read:
    spared = (np.bincount(branches.prompt) - 1) * branches.prompt_lengths
    is_shared = spared >= WORTH_SHARING
    # With a window, each row starts at another place in the prompt.
    is_shared &= not window and spared[is_shared].sum() >= FIXED_COST_OF_SHARING * WORTH_SHARING
    table = branches.own[:, : branches.count.max()]
    seen = np.arange(table.shape[1]) < branches.count[:, None]
    if not is_shared.all():
        unshared = [p[: 1 if s else None] for p, s in zip(branches.prompts, is_shared, strict=True)]
        before, real = _padded(unshared)
        real[is_shared] = False
        table = np.hstack([before[branches.prompt], table])
        seen = np.hstack([real[branches.prompt], seen])
    if window:
        seen &= seen.cumsum(1) > seen.sum(1, keepdims=True) - window
    own = _sparse_read(table[seen].astype(np.int64), seen.sum(1))
    if not is_shared.any():
        return lambda *inputs: own(*inputs)[0]
    prompts = [branches.prompts[at] for at in np.flatnonzero(is_shared)]
    shared = _shared_read(prompts, np.where(is_shared, is_shared.cumsum() - 1, -1)[branches.prompt])

    def read(query: Tensor, keys: Tensor, values: Tensor, scale: float) -> Tensor:
        (first, first_mass), (second, second_mass) = (
            part(query, keys, values, scale) for part in (own, shared)
        )
        return first.lerp_(second, second_mass.sub_(first_mass).sigmoid_())

    return read
