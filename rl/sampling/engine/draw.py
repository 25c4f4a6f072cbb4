"""From logits to tokens. Each sample draws from its own stream, whatever batch it is in."""

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

from rl.core.types import Decoding

BUCKET = 256
FIRST_NUCLEUS_GUESS = 64


def uniforms(seeds: np.ndarray, position: int | np.ndarray) -> np.ndarray:
    """Number `position` of each seed's SplitMix64 stream, in [0, 1)."""
    x = seeds + np.array(position + 1, np.uint64, ndmin=1) * np.uint64(0x9E3779B97F4A7C15)
    x = (x ^ (x >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
    x = (x ^ (x >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
    return ((x ^ (x >> np.uint64(31))) >> np.uint64(11)) / 2.0**53


def stratified(uniform: np.ndarray, source: np.ndarray) -> np.ndarray:
    """Spaces the numbers of the n samples that draw from one source 1/n apart, around a circle.

    Each is still uniform, so each sample is exact. But together they follow the distribution
    closely: a token of probability p is drawn n p times, rounded up or down.
    """
    order = np.argsort(source, kind="stable")
    _, first, counts = np.unique(source[order], return_index=True, return_counts=True)
    first, counts = first.repeat(counts), counts.repeat(counts)
    spaced = np.empty_like(uniform)
    spaced[order] = (uniform[order[first]] + (np.arange(len(order)) - first) / counts) % 1
    return spaced


def _nucleus_floor(weights: Tensor, mass: Tensor, guess: int = FIRST_NUCLEUS_GUESS) -> Tensor:
    """The least weight among the fewest tokens that hold `mass`. Sorts only as far as it must."""
    if weights.is_cpu and guess > FIRST_NUCLEUS_GUESS:  # numpy sorts all as fast as torch a part
        guess = weights.size(1)
        top = torch.from_numpy(np.sort(weights.numpy())).flip(1)
    else:
        top = weights.topk(min(guess, weights.size(1))).values
    held = top.cumsum(1)
    floor = top.gather(1, (held[:, :-1] < mass).sum(1, keepdim=True))
    short = (held[:, -1:] < mass).flatten().nonzero().flatten()
    if len(short) and guess < weights.size(1):
        floor[short] = _nucleus_floor(weights[short], mass[short], guess * 16)
    return floor


def kept_weights(logits: Tensor, decoding: Decoding) -> Tensor:
    """In proportion to each token's chance, and 0 for those that are cut. Consumes `logits`."""
    weights = logits.float()
    weights = weights.sub_(weights.amax(1, keepdim=True)).div_(decoding.temperature).exp_()
    if 0 < decoding.top_k < weights.size(1):
        weights *= weights >= weights.topk(decoding.top_k).values[:, -1:]
    if decoding.top_p < 1:
        weights *= weights >= _nucleus_floor(weights, decoding.top_p * weights.sum(1, keepdim=True))
    return weights


def _invert(weights: Tensor, target: Tensor) -> tuple[Tensor, Tensor]:
    """Where each row's running sum passes the share `target` of its total, and how far in."""
    weights = weights.double()
    held = weights.cumsum(1)
    point = target.clamp(0, 1 - 1e-15) * held[:, -1:]
    index = (held[:, :-1] <= point).sum(1, keepdim=True)
    return index, 1 - (held.gather(1, index) - point) / weights.gather(1, index)


def draw(logits: Tensor, row: Tensor, uniform: Tensor, decoding: Decoding) -> tuple[Tensor, Tensor]:
    """For each sample, a token from logits[row] and its log-probability. Consumes `logits`."""
    if decoding.temperature == 0:
        return logits.argmax(1)[row], torch.zeros_like(uniform)
    weights = kept_weights(logits, decoding)
    # A bucket first and then a token in it: two short double-precision sums, not one long one.
    if spare := -weights.size(1) % BUCKET:
        weights = F.pad(weights, (0, spare))
    buckets = weights.view(len(weights), -1, BUCKET)
    masses = buckets.sum(2)[row]
    bucket, rest = _invert(masses, uniform[:, None])
    token = (bucket * BUCKET + _invert(buckets[row, bucket.flatten()], rest)[0]).flatten()
    return token, (weights[row, token] / masses.sum(1)).log()
