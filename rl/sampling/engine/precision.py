"""Matrix products in bf16 on a CPU, for a model whose weights and activations stay in fp32."""

from functools import cache
from typing import Any

import torch
from torch import Tensor

WIDE_ENOUGH = 512  # the hidden size. Narrower models spend their time elsewhere
DROPPED_BITS = 2**16


def gains_from_bf16(model: Any) -> bool:
    """Whether this model is on a CPU that has instructions for bf16, and is wide enough to gain.

    With them a matrix product is nearly twice as fast as in fp32, and without them far slower.
    """
    flags, embedding = torch.cpu.get_capabilities(), model.get_input_embeddings().weight
    has_instructions = bool(flags.get("avx512_bf16") or flags.get("amx_bf16"))
    return has_instructions and embedding.is_cpu and embedding.size(1) >= WIDE_ENOUGH


def takes_bf16(layer: Any) -> bool:
    return layer.__dict__.get("takes_bf16", False)


@cache
def _dither(shape: torch.Size) -> Tensor:
    generator = torch.Generator().manual_seed(0)
    with torch.inference_mode(False):
        return torch.randint(DROPPED_BITS, shape, generator=generator, dtype=torch.int32)


def release_dither() -> None:
    """Frees the thresholds, which take four bytes for each weight of each distinct shape."""
    _dither.cache_clear()


class _Dithered(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, weight: Tensor) -> Tensor:
        bits = weight.view(torch.int32) + _dither(weight.shape)
        return bits.bitwise_right_shift_(16).short().view(torch.bfloat16)

    @staticmethod
    def backward(ctx: Any, grad: Tensor) -> Tensor:
        return grad.float()


def dithered(weight: Tensor) -> Tensor:
    """Rounds fp32 weights to bf16, each at a random but fixed threshold, so that there is no bias.

    Checkpoints are published in bf16, and RL moves a weight by a fraction of the gap to the next
    such number. Rounding to the nearest would hide most of an update from the policy, and the
    fp32 weights, which are the ones that are saved, would be pushed far past their goal.
    """
    return _Dithered.apply(weight)
