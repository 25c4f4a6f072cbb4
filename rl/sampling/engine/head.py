"""Log-probabilities of chosen tokens, without ever holding the full logits."""

from collections.abc import Iterator
from typing import Any

import torch
from torch import Tensor

from rl.sampling.engine.kernels import product
from rl.sampling.engine.layers import capped
from rl.sampling.engine.precision import dithered, takes_bf16

CHUNK_LOGITS = {"cpu": 2**21, "cuda": 2**27}


def _chunks(
    hidden: Tensor, weight: Tensor, bias: Tensor | None, cap: float | None
) -> Iterator[tuple[slice, Tensor]]:
    """Cut along the vocabulary, so that each row of the weight's gradient is written just once."""
    size = max(CHUNK_LOGITS.get(hidden.device.type, 2**21) // len(hidden) // 512, 1) * 512
    for start in range(0, len(weight), size):
        words = slice(start, start + size)
        offset = None if bias is None else bias[words].to(hidden.dtype)
        yield words, capped(product(hidden, weight[words].to(hidden.dtype), offset).float(), cap)


class _LogProbs(torch.autograd.Function):
    @staticmethod
    def forward(
        ctx: Any,
        hidden: Tensor,
        weight: Tensor,
        bias: Tensor | None,
        node: Tensor,
        token: Tensor,
        temperature: float,
        cap: float | None,
        with_entropy: bool,
    ) -> Tensor:
        chosen = torch.zeros(len(node), device=hidden.device)
        totals, means = [], []
        for words, logits in _chunks(hidden, weight, bias, cap):
            logits /= temperature
            column = (token - words.start).clamp(0, logits.size(1) - 1)
            chosen = torch.where(column + words.start == token, logits[node, column], chosen)
            totals.append(logits.logsumexp(1))
            if with_entropy:
                means.append((logits.softmax(1) * logits).sum(1))
        total, entropy = torch.stack(totals).logsumexp(0), None
        if with_entropy:
            entropy = total - (torch.stack(totals).softmax(0) * torch.stack(means)).sum(0)
        ctx.save_for_backward(hidden, weight, bias, node, token, total, entropy)
        ctx.temperature, ctx.cap = temperature, cap
        logprobs = chosen - total[node]
        return logprobs if entropy is None else torch.cat([logprobs, entropy[node]])

    @staticmethod
    def backward(ctx: Any, grad: Tensor) -> tuple[Tensor | None, ...]:
        hidden, weight, bias, node, token, total, entropy = ctx.saved_tensors
        grad = grad / ctx.temperature
        if entropy is not None:
            grad, for_entropy = grad.chunk(2)
            for_entropy = torch.zeros_like(total).index_add_(0, node, for_entropy)[:, None]
        per_node = torch.zeros_like(total).index_add_(0, node, grad)[:, None]
        for_hidden = torch.zeros_like(hidden, dtype=torch.float32)
        for_weight = torch.empty_like(weight) if ctx.needs_input_grad[1] else None
        for_bias = torch.empty_like(bias) if ctx.needs_input_grad[2] else None
        for words, logits in _chunks(hidden, weight, bias, ctx.cap):
            through_cap = 1 - (logits / ctx.cap).square_() if ctx.cap else None
            # d log p(token) / d logits = one_hot(token) - softmax(logits)
            logprobs, pull = logits.div_(ctx.temperature).sub_(total[:, None]), per_node
            if entropy is not None:  # d entropy / d logits = -p (log p + entropy)
                pull = per_node + for_entropy * (logprobs + entropy[:, None])
            slope = logprobs.exp_().mul_(-pull)
            column = (token - words.start).clamp(0, slope.size(1) - 1)
            inside = column + words.start == token
            slope.view(-1).index_add_(0, node * slope.size(1) + column, grad * inside)
            slope = (slope if through_cap is None else slope.mul_(through_cap)).to(hidden.dtype)
            for_hidden += product(slope, weight[words].to(hidden.dtype).T)
            if for_weight is not None:
                for_weight[words] = product(slope.T, hidden.T)
            if for_bias is not None:
                for_bias[words] = slope.sum(0)
        return for_hidden.to(hidden.dtype), for_weight, for_bias, None, None, None, None, None


def chosen_logprobs(
    head: Any,
    hidden: Tensor,
    node: Tensor,
    token: Tensor,
    temperature: float,
    cap: float | None = None,
    with_entropy: bool = False,
) -> Tensor:
    """log p(token[i]) given hidden[node[i]], under the layer `head`. Any entropies follow."""
    weight = head.weight
    if takes_bf16(head):
        hidden, weight = hidden.bfloat16(), dithered(weight)
    elif torch.is_autocast_enabled(hidden.device.type):
        hidden = hidden.to(torch.get_autocast_dtype(hidden.device.type))
    return _LogProbs.apply(hidden, weight, head.bias, node, token, temperature, cap, with_entropy)
