"""Muon (Jordan et al.), which trains a small new model in a fraction of AdamW's steps.

torch has one, but it takes only matrices, and works in bf16, which most CPUs have to emulate.
"""

from typing import Any

import torch
from torch import Tensor

MOMENTUM = 0.9
# The typical entry of an AdamW update. Matching it lets one learning rate serve both optimisers.
ADAMW_RMS = 0.2


def orthogonalised(matrix: Tensor) -> Tensor:
    """The same singular vectors, with singular values near 1, by five Newton-Schulz steps."""
    if matrix.size(0) > matrix.size(1):
        return orthogonalised(matrix.T).T
    x = matrix / (matrix.norm() + 1e-7)
    for _ in range(5):
        gram = x @ x.T
        x = torch.addmm(x, torch.addmm(gram, gram, gram, beta=-4.775, alpha=2.0315), x, beta=3.4445)
    return x


class Muon(torch.optim.AdamW):
    """Muon for the matrices between the embeddings and the head, and AdamW for the rest."""

    def __init__(
        self, model: Any, lr: float, decay: float = 0, betas: tuple[float, float] = (0.9, 0.999)
    ):
        ends = (model.get_input_embeddings().weight, model.get_output_embeddings().weight)
        inner: list[Tensor] = []
        rest: list[Tensor] = []
        for weight in filter(lambda weight: weight.requires_grad, model.parameters()):
            is_inner = weight.ndim == 2 and not any(weight is end for end in ends)
            (inner if is_inner else rest).append(weight)
        super().__init__(
            [{"params": inner}, {"params": rest}], lr, betas, weight_decay=decay, fused=True
        )

    @torch.no_grad()
    def step(self, closure: None = None) -> None:  # type: ignore[override]
        group = self.param_groups[0]
        for weight in group["params"]:
            if weight.grad is None:
                continue
            state = self.state[weight]
            if not state:  # AdamW loads no state that lacks a step
                state.update(step=torch.zeros(()), momentum=torch.zeros_like(weight))
            momentum = state["momentum"].lerp_(weight.grad, 1 - MOMENTUM)
            update = orthogonalised(weight.grad.lerp(momentum, MOMENTUM))
            weight.mul_(1 - group["lr"] * group["weight_decay"])
            weight.sub_(update, alpha=group["lr"] * ADAMW_RMS * max(weight.shape) ** 0.5)
            weight.grad = None  # so that AdamW passes it by
        super().step()
