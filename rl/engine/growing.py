"""A token tree that keeps its keys and values, so that each node passes through the model once."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

from rl.core import Tokens
from rl.engine.attention import packed_inputs

ROOT = -1


class GrowingTree:
    """For a few thousand nodes: each new one has a row of the mask over all of them."""

    def __init__(self, model: Any):
        self.model = model
        self.nodes: dict[tuple[int, int], int] = {}  # by parent and token
        self.cache: dict[int, Tensor] = {}  # by layer: (key or value, 1, head, node, dim)
        self.hidden: list[Tensor] = []  # by node

    def hidden_after(self, contexts: Sequence[Tokens]) -> Tensor:
        """The state from which the head reads each context's next token."""
        new: list[tuple[int, list[int]]] = []  # each one's token, and the nodes that it sees
        ends = []
        for context in contexts:
            path = [ROOT]
            for token in context:
                is_new = (path[-1], token) not in self.nodes
                path.append(self.nodes.setdefault((path[-1], token), len(self.nodes)))
                if is_new:
                    new.append((token, path[1:]))
            ends.append(path[-1])
        if new:
            self._grow(new)
        return torch.stack([self.hidden[end] for end in ends])

    def _grow(self, new: Sequence[tuple[int, list[int]]]) -> None:
        device = self.model.device
        mask = np.zeros((len(new), len(self.nodes)), bool)
        for row, (_, path) in zip(mask, new, strict=True):
            row[path] = True
        visible = torch.as_tensor(mask, device=device)

        def attend(layer: int, q: Tensor, k: Tensor, v: Tensor, scale: float | None) -> Tensor:
            both = torch.stack([k, v])
            if layer in self.cache:
                both = torch.cat([self.cache[layer], both], 3)
            self.cache[layer] = both
            k, v = both.repeat_interleave(q.size(1) // k.size(1), 2)
            return F.scaled_dot_product_attention(q, k, v, visible, scale=scale)

        tokens, depths = np.array([(token, len(path) - 1) for token, path in new]).T
        inputs = packed_inputs(tokens, depths, attend, device)
        self.hidden += self.model.base_model(**inputs).last_hidden_state[0].unbind()
