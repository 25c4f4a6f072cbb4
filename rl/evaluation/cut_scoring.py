"""Whole responses' log-probabilities under the decoding that drew them, top-p and top-k too."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace

import torch
from torch import Tensor

from rl.core.types import Decoding, ScoreRequest, Tokens
from rl.sampling.backends.local import LocalSampler
from rl.sampling.engine.attention import trie_inputs
from rl.sampling.engine.draw import kept_weights
from rl.sampling.engine.layers import head_of
from rl.sampling.engine.trie import build_trie

POSITIONS_AT_ONCE = 128  # a long response's logits would take gigabytes


def _logits(
    sampler: LocalSampler, prompt: Tokens, responses: Sequence[Tokens]
) -> Iterator[tuple[Tokens, Iterable[Tensor]]]:
    """Yields each response with the logits before its tokens, in pieces.

    A batch reads the prompt only once.
    """
    model = sampler.model
    device = model.device
    start = len(prompt) - 1  # the position that predicts a response's first token
    whole = {at: prompt + tokens[:-1] for at, tokens in enumerate(responses)}
    if not sampler.on_tree:
        for at, row in whole.items():
            logits = model(input_ids=torch.tensor([row], device=device), use_cache=False).logits
            yield responses[at], logits[0, start:].split(POSITIONS_AT_ONCE)
        return
    for batch in sampler.scoring_batches(whole):
        trie = build_trie([whole[at] for at in batch])
        hidden = model.base_model(**trie_inputs(trie, model.config, device)).last_hidden_state[0]
        for at, path in zip(batch, trie.paths, strict=True):
            yield responses[at], map(head_of(model), hidden[path[start:]].split(POSITIONS_AT_ONCE))


def _under_cut(logits: Tensor, tokens: Tensor, decoding: Decoding, was_drawn: bool) -> float:
    """Returns the log-probability of these tokens, after top-p and top-k have cut the rest."""
    logits = logits.float()
    scaled = (logits - logits.amax(1, keepdim=True)) / (decoding.temperature or 1.0)
    # Greedy decoding is a cut that keeps one token.
    cut = decoding if decoding.temperature else replace(decoding, temperature=1.0, top_k=1)
    weights = kept_weights(logits.clone(), cut)
    chosen = scaled.gather(1, tokens[:, None])
    is_cut = weights.gather(1, tokens[:, None]) == 0
    # Rounding can put a token at the edge on the other side, but one that was drawn was not cut.
    if is_cut.any() and not was_drawn:
        return -torch.inf
    # A drawn token that seems cut gets its weight back.
    total = weights.sum(1, keepdim=True) + is_cut * chosen.exp()
    return float((chosen - total.log()).double().sum())


def response_logprobs(
    sampler: LocalSampler,
    prompt: Tokens,
    responses: Sequence[Tokens],
    decoding: Decoding,
    drawn: set[Tokens],
) -> list[float]:
    """Returns each response's log-probability, or minus infinity if the cut removes it.

    `drawn` holds the responses that this model wrote itself.
    """
    if decoding.temperature and decoding.top_p >= 1 and not decoding.top_k:
        asked = [ScoreRequest(prompt, tokens, decoding.temperature) for tokens in responses]
        return list(map(sum, sampler.score(asked)))
    device = sampler.model.device
    found = {}
    with sampler.mode():
        for tokens, logits in _logits(sampler, prompt, responses):
            pieces = torch.tensor(tokens, device=device).split(POSITIONS_AT_ONCE)
            found[tokens] = sum(
                _under_cut(logits_of_piece, piece, decoding, was_drawn=tokens in drawn)
                for logits_of_piece, piece in zip(logits, pieces, strict=True)
            )
    return [found[tokens] for tokens in responses]
