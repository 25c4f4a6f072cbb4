"""The fastest exact kernels that this machine has, each with a plain-torch fall-back."""

import platform
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache
from types import MethodType
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from rl.sampling.engine.precision import dithered, takes_bf16

SMALL_WEIGHT = 2**16  # below this many elements, oneDNN's set-up outweighs its speed

# Private, but the only fused attention that returns its log-sum-exp.
_fused_attention = getattr(torch.ops.aten, "_scaled_dot_product_flash_attention_for_cpu", None)


def _onednn(x: Tensor, weight: Tensor, bias: Tensor | None = None) -> Tensor:
    return torch.ops.mkldnn._linear_pointwise(x, weight, bias, "none", [], "")


def _pack(weight: Tensor) -> Tensor:
    return torch.ops.mkldnn._reorder_linear_weight(weight.detach(), 64)


@cache
def has_onednn() -> bool:
    """Its operators are private, so they are tried before they are trusted.

    The choice never rests on a timing, which could flip on resume and change the rounding.
    """
    if platform.machine().lower() not in ("x86_64", "amd64"):
        return False
    x = torch.linspace(-1, 1, 256).view(16, 16)
    try:
        products = _onednn(x, x), _onednn(x, _pack(x))
    except (AttributeError, RuntimeError):
        return False
    return all(torch.allclose(product, x @ x.T, atol=1e-5) for product in products)


def _suits_onednn(weight: Tensor) -> bool:
    return (
        weight.is_cpu
        and weight.dtype == torch.float32
        and weight.numel() >= SMALL_WEIGHT
        and not torch.is_autocast_enabled("cpu")
        and has_onednn()
    )


def product(x: Tensor, weight: Tensor, bias: Tensor | None = None) -> Tensor:
    """`F.linear`, for use outside autograd."""
    return _onednn(x, weight, bias) if _suits_onednn(weight) else F.linear(x, weight, bias)


class _Linear(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, x: Tensor, weight: Tensor, bias: Tensor | None) -> Tensor:
        ctx.save_for_backward(x, weight)
        return _onednn(x, weight, bias)

    @staticmethod
    def backward(ctx: Any, grad: Tensor) -> tuple[Tensor | None, ...]:
        x, weight = ctx.saved_tensors
        for_x, for_weight, for_bias = ctx.needs_input_grad
        rows = grad.reshape(-1, grad.size(-1))
        return (
            _onednn(grad, weight.T) if for_x else None,
            _onednn(rows.T, x.reshape(-1, x.size(-1)).T) if for_weight else None,
            rows.sum(0) if for_bias else None,
        )


def _forward(layer: Any, x: Tensor) -> Tensor:
    if not _suits_onednn(layer.weight):
        return F.linear(
            x, getattr(layer, "cast", layer.weight) if x.is_cuda else layer.weight, layer.bias
        )
    packed = None if torch.is_grad_enabled() else layer.__dict__.get("packed")
    if packed is not None and packed.dtype == x.dtype:
        return _onednn(x, packed, layer.bias)
    # Only the product is in bf16. Attention reads its keys in place, which needs fp32.
    if packed is not None:
        result = _onednn(x.bfloat16(), packed).float()
    elif takes_bf16(layer):
        result = F.linear(x.bfloat16(), dithered(layer.weight)).float()
    elif torch.is_grad_enabled():
        return _Linear.apply(x, layer.weight, layer.bias)
    else:
        return _onednn(x, layer.weight, layer.bias)
    return result if layer.bias is None else result + layer.bias


def _linear_layers(model: nn.Module) -> list[Any]:
    return [module for module in model.modules() if type(module) is nn.Linear]


def use_fast_kernels(model: nn.Module) -> None:
    for layer in _linear_layers(model):
        layer.forward = MethodType(_forward, layer)


def use_bf16_products(model: nn.Module, is_on: bool = True) -> None:
    """For a model that is on the tree, and that `gains_from_bf16`."""
    for layer in _linear_layers(model):
        layer.takes_bf16 = is_on and _suits_onednn(layer.weight)


def has_bf16_products(model: nn.Module) -> bool:
    return any(map(takes_bf16, _linear_layers(model)))


def pack_weights(model: nn.Module, in_bf16: bool = False, reorder: bool = True) -> list[Any]:
    """Keep a copy of the weights in the form that oneDNN reads fastest. They must not change.

    Reordering them pays only over some dozens of forward passes.
    """
    suited = (layer for layer in _linear_layers(model) if _suits_onednn(layer.weight))
    layers = [layer for layer in suited if "packed" not in layer.__dict__]
    for layer in layers:
        weight = layer.weight.detach()
        if takes_bf16(layer):
            weight = dithered(weight)
        elif in_bf16:  # as autocast rounds them, in a user's own script
            weight = weight.bfloat16()
        layer.packed = _pack(weight) if reorder else weight
    return layers


@contextmanager
def packed_weights(model: nn.Module, in_bf16: bool = False, reorder: bool = True) -> Iterator[None]:
    """For a model in training, whose weights stand still only for a while."""
    layers = pack_weights(model, in_bf16, reorder)
    # Autocast would cast fp32 weights again for each token, in a CUDA graph too.
    on_gpu = [layer for layer in _linear_layers(model) if layer.weight.is_cuda]
    wide = [layer for layer in on_gpu if in_bf16 and layer.weight.dtype == torch.float32]
    for layer in wide:
        layer.cast = layer.weight.detach().bfloat16()
    try:
        yield
    finally:
        for layer in layers:
            del layer.packed
        for layer in wide:
            del layer.cast


def linear_kernel(model: nn.Module) -> str:
    fast = any(_suits_onednn(layer.weight) for layer in _linear_layers(model))
    return "onednn" if fast else "torch"


def partial_attention(
    query: Tensor, key: Tensor, value: Tensor, mask: Tensor | None, scale: float
) -> tuple[Tensor, Tensor]:
    """Attention over some of the keys, with the log-sum-exp that lets the parts be merged."""
    if query.is_cpu and query.dtype == torch.float32 and _fused_attention:
        output, total = _fused_attention(query, key, value, attn_mask=mask, scale=scale)
        return output, total[..., None]
    # In fp32, as fused kernels do: bf16 would round a score of 256 to the nearest 2.
    with torch.autocast(query.device.type, enabled=False):
        scores = (query.float() * scale) @ key.float().mT
    if mask is not None:
        scores += mask
    total = scores.logsumexp(-1, keepdim=True)
    return scores.sub_(total).exp_().to(value.dtype) @ value, total
