"""One forward pass over the trie: the log-probabilities that training and scoring need."""

from collections.abc import Sequence
from typing import Any
from unittest.mock import patch

import numpy as np
import torch
from torch import Tensor

from rl.core import Tokens
from rl.engine.attention import attend_to_ancestors, packed_inputs
from rl.engine.head import chosen_logprobs
from rl.engine.trie import build_trie


def tree_logprobs(
    model: Any, rows: Sequence[tuple[Tokens, Tokens]], temperature: float
) -> tuple[Tensor, int]:
    """The log-probs of each (context, tokens) row's tokens, end to end, and the trie's size.

    `model` may be wrapped by DDP, DeepSpeed or peft. It is called as a whole, with only the
    head's arithmetic swapped, so that their hooks see an ordinary forward pass.
    """
    head = getattr(model, "module", model).get_output_embeddings()
    device = head.weight.device
    trie = build_trie([context + tokens[:-1] for context, tokens in rows])
    before = [path[len(context) - 1 :] for path, (context, _) in zip(trie.paths, rows, strict=True)]
    needed, node = (
        torch.as_tensor(x, device=device)
        for x in np.unique(np.concatenate(before), return_inverse=True)
    )
    token = torch.tensor([token for _, tokens in rows for token in tokens], device=device)

    def read_out(hidden: Tensor) -> Tensor:
        return chosen_logprobs(head, hidden[0].index_select(0, needed), node, token, temperature)

    inputs = packed_inputs(trie.token, trie.depth, attend_to_ancestors(trie, device), device)
    with patch.object(head, "forward", read_out):
        return model(**inputs).logits, len(trie)


def tree_logits(model: Any, contexts: Sequence[Tokens]) -> Tensor:
    """The logits of the token after each context, with shared prefixes computed once."""
    head, trie = model.get_output_embeddings(), build_trie(contexts)
    device = head.weight.device
    inputs = packed_inputs(trie.token, trie.depth, attend_to_ancestors(trie, device), device)
    hidden = model.base_model(**inputs).last_hidden_state[0]
    return head(hidden[[int(path[-1]) for path in trie.paths]])
