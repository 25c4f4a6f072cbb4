"""One forward pass over the trie: the log-probabilities that training and scoring need."""

from collections.abc import Sequence
from contextlib import nullcontext
from typing import Any
from unittest.mock import patch

import numpy as np
import torch
from torch import Tensor

from rl.core.types import Tokens
from rl.sampling.engine.attention import trie_inputs
from rl.sampling.engine.head import chosen_logprobs
from rl.sampling.engine.layers import head_of, logit_cap
from rl.sampling.engine.trie import build_trie


def tree_logprobs(
    model: Any,
    rows: Sequence[tuple[Tokens, Tokens]],
    temperature: float,
    with_entropy: bool = False,
) -> tuple[Tensor, int]:
    """The log-probs of each (context, tokens) row's tokens, end to end, and the trie's size.

    With `with_entropy`, the entropy at each of those tokens follows them.

    `model` may be wrapped by DDP, DeepSpeed or peft. It is called as a whole, with only the
    head's arithmetic swapped, so that their hooks see an ordinary forward pass.
    """
    inner = getattr(model, "module", model)
    head, config = inner.get_output_embeddings(), inner.config
    device, cap = head.weight.device, logit_cap(config)
    trie = build_trie([context + tokens[:-1] for context, tokens in rows])
    before = [path[len(context) - 1 :] for path, (context, _) in zip(trie.paths, rows, strict=True)]
    needed, node = (
        torch.as_tensor(x, device=device)
        for x in np.unique(np.concatenate(before), return_inverse=True)
    )
    token = torch.tensor([token for _, tokens in rows for token in tokens], device=device)

    def read_out(hidden: Tensor) -> Tensor:
        hidden = hidden[0].index_select(0, needed)
        return chosen_logprobs(head, hidden, node, token, temperature, cap, with_entropy)

    # The model would cap what the head returns, and that is no longer the logits.
    uncapped = patch.object(config.get_text_config(), "final_logit_softcapping", None)
    with patch.object(head, "forward", read_out), uncapped if cap else nullcontext():
        return model(**trie_inputs(trie, config, device)).logits, len(trie)


def tree_logits(model: Any, contexts: Sequence[Tokens]) -> Tensor:
    """The logits of the token after each context, with shared prefixes computed once."""
    trie = build_trie(contexts)
    hidden = model.base_model(**trie_inputs(trie, model.config, model.device)).last_hidden_state[0]
    return head_of(model)(hidden[[int(path[-1]) for path in trie.paths]])
