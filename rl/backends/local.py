"""The local backend: a transformers model in this process, on the tree where it fits."""

from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, nullcontext
from dataclasses import replace
from functools import partial
from operator import attrgetter
from typing import Any

import numpy as np
import torch

from rl.backends.text import TokenSampler
from rl.core import Completion, Decoding, SampleRequest, ScoreRequest, Tokens, tokens_of
from rl.engine.growing import GrowingTree
from rl.engine.kernels import packed_weights
from rl.engine.memory import release_free_pages
from rl.engine.sampling import Leaving, sample_tree
from rl.engine.scoring import tree_logits, tree_logprobs
from rl.engine.stock import sample_stock, stock_logprobs
from rl.engine.trie import shared_length, split_by_size

CPU_CACHE_BYTES = 2**30
GPU_CACHE_SHARE = 0.2
LOGITS_BATCH_TOKENS = 1024
LOGITS_AT_ONCE = 64
TOKENS_WORTH_PACKING = 32
# A batch's prompts take one forward pass, whose activations would otherwise outweigh the cache.
PREFILL_SHARE = 1 / 16


def uses_bf16(device: torch.device) -> bool:
    """Never on a CPU, where bf16 can be several times slower than fp32."""
    return device.type == "cuda" and torch.cuda.is_bf16_supported(including_emulation=False)


def default_batch_tokens(model: Any) -> int:
    """How many tokens' keys and values fit in the memory that we allow them."""
    config, device = model.config.get_text_config(), model.device
    heads = getattr(config, "num_attention_heads", 1)
    dim = getattr(config, "head_dim", None) or config.hidden_size // heads
    width = (getattr(config, "num_key_value_heads", None) or heads) * dim
    per_token = 2 * config.num_hidden_layers * width * (2 if uses_bf16(device) else 4)
    gpu = torch.cuda.get_device_properties(device) if device.type == "cuda" else None
    return cache_tokens(per_token, gpu.total_memory if gpu else None)


def count_parameters(model: Any) -> int:
    """Those that a token is multiplied by: all but an embedding that is not also the head."""
    embedding = model.get_input_embeddings().weight
    is_tied = embedding is model.get_output_embeddings().weight
    return sum(p.numel() for p in model.parameters() if is_tied or p is not embedding)


def cache_tokens(per_token: int, gpu_memory: float | None) -> int:
    if gpu_memory:
        return min(int(GPU_CACHE_SHARE * gpu_memory) // per_token, 2**18)
    return min(CPU_CACHE_BYTES // per_token, 2**15)


def batches_within(
    contexts: Sequence[Tokens], new_tokens: Sequence[int], budget: int, shared: bool
) -> Iterator[list[int]]:
    """Indices in batches within the token budget, with equal and similar contexts together."""
    batch: list[int] = []
    prompts = longest = new = prefill = 0
    for index in sorted(range(len(contexts)), key=contexts.__getitem__):
        context, previous = contexts[index], contexts[batch[-1]] if batch else None
        if not shared or context != previous:
            prompts, longest = prompts + 1, max(longest, len(context))
            if shared and previous:
                prefill += len(context) - shared_length(previous, context)
        new += new_tokens[index]
        if batch and (prompts * longest + new > budget or prefill > PREFILL_SHARE * budget):
            yield batch
            batch, prompts, longest, new, prefill = [], 1, len(context), new_tokens[index], 0
        batch.append(index)
    if batch:
        yield batch


class LocalSampler(TokenSampler):
    can_score = True

    def __init__(self, model: Any, tokenizer: Any, on_tree: bool, batch_tokens: int | None = None):
        super().__init__(tokenizer, model.generation_config)
        self.model, self.on_tree = model, on_tree
        self.batch_tokens = batch_tokens or default_batch_tokens(model)
        self.context_length = getattr(model.config, "max_position_embeddings", None)
        self.parameters = count_parameters(model)
        self.computed = 0  # tokens that sampling has put through the model

    def sample(self, requests: Sequence[SampleRequest]) -> list[Completion]:
        alike: dict[Decoding, list[int]] = defaultdict(list)
        for index, request in enumerate(requests):
            # On the tree, samples with different limits can share a batch.
            limit = 0 if self.on_tree else request.decoding.max_tokens
            alike[replace(request.decoding, max_tokens=limit)].append(index)
        replies: dict[int, Completion] = {}
        for indices in alike.values():
            decoding = max((requests[i].decoding for i in indices), key=attrgetter("max_tokens"))
            long = self.on_tree and decoding.max_tokens >= TOKENS_WORTH_PACKING
            with self._mode(), packed_weights(self.model) if long else nullcontext():
                for at, reply in self._sample_alike([requests[i] for i in indices], decoding):
                    replies[indices[at]] = reply
        return [replies[index] for index in range(len(requests))]

    def _sample_alike(
        self, requests: Sequence[SampleRequest], decoding: Decoding
    ) -> Iterator[tuple[int, Completion]]:
        contexts = [tokens_of(request.context) for request in requests]
        seeds = np.array([request.seed for request in requests], np.uint64)
        sample = sample_tree if self.on_tree else sample_stock
        has_ended = partial(self.codec.has_ended, stops=decoding.endings)
        room = [decoding.max_tokens] * len(requests)
        batches = batches_within(contexts, room, self.batch_tokens, self.on_tree)
        for number, batch in enumerate(batches):
            if number:
                release_free_pages()
            leaving = self._leaving([requests[i] for i in batch])
            drawn = sample(
                self.model, [contexts[i] for i in batch], seeds[batch], decoding, has_ended, leaving
            )
            self.computed += drawn.computed
            for row, (index, length) in enumerate(zip(batch, drawn.lengths, strict=True)):
                tokens = tuple(drawn.tokens[row, :length].tolist())
                logprobs = tuple(drawn.logprobs[row, :length].tolist())
                yield index, self.codec.completion(tokens, logprobs, decoding)

    def _leaving(self, requests: Sequence[SampleRequest]) -> Leaving:
        limits = np.array([request.decoding.max_tokens for request in requests])
        has_listeners = any(request.stream for request in requests)

        def leaving(live: np.ndarray, drawn: np.ndarray) -> np.ndarray:
            leaves = limits[live] <= drawn.shape[1]
            for place, row in enumerate(live if has_listeners else ()):
                if stream := requests[row].stream:
                    leaves[place] |= stream.is_cancelled()
                    if stream.on_text:
                        tokens = tuple(drawn[row].tolist())
                        stream.on_text(self.codec.settled(tokens, requests[row].decoding))
            return leaves

        return leaving

    @torch.no_grad()
    def score(self, requests: Sequence[ScoreRequest]) -> list[tuple[float, ...]]:
        logprobs_of = tree_logprobs if self.on_tree else stock_logprobs
        replies: list[tuple[float, ...]] = [()] * len(requests)
        for temperature in sorted({request.temperature for request in requests}):
            indices = [
                i for i, r in enumerate(requests) if r.temperature == temperature and r.tokens
            ]
            rows = [(requests[i].context, requests[i].tokens) for i in indices]
            lengths = [len(row[1]) for row in rows]
            whole = {at: context + tokens[:-1] for at, (context, tokens) in enumerate(rows)}
            for batch in split_by_size(whole, self.batch_tokens // 8):
                with self._mode():
                    logprobs, _ = logprobs_of(self.model, [rows[i] for i in batch], temperature)
                for i, part in zip(
                    batch, logprobs.cpu().split([lengths[i] for i in batch]), strict=True
                ):
                    replies[indices[i]] = tuple(part.tolist())
        return replies

    def next_logits(self, contexts: Sequence[Tokens]) -> Iterator[tuple[list[int], torch.Tensor]]:
        """Batch by batch: the indices of some contexts, and their next token's logits in fp32."""
        for batch in split_by_size(dict(enumerate(contexts)), LOGITS_BATCH_TOKENS):
            chosen = [contexts[at] for at in batch]
            with torch.no_grad(), self._mode():
                if self.on_tree:
                    logits = tree_logits(self.model, chosen)
                else:
                    rows = (torch.tensor([each], device=self.model.device) for each in chosen)
                    logits = torch.stack([self.model(row).logits[0, -1] for row in rows])
            yield batch, logits.float().clone()

    def tree_reader(self) -> Callable[[Sequence[Tokens]], Iterator[torch.Tensor]]:
        """A function from contexts to their next token's logits, in order and in pieces.

        It keeps what it has computed, so a context that extends an earlier one costs little.
        """
        tree, head = GrowingTree(self.model), self.model.get_output_embeddings()

        def read(contexts: Sequence[Tokens]) -> Iterator[torch.Tensor]:
            if not self.on_tree or not contexts:
                yield from (logits for each in contexts for _, logits in self.next_logits([each]))
                return
            with torch.no_grad(), self._mode():
                hidden = tree.hidden_after(contexts)
            for piece in hidden.split(LOGITS_AT_ONCE):
                with torch.no_grad(), self._mode():
                    logits = head(piece)
                yield logits.float()

        return read

    def _mode(self) -> AbstractContextManager[Any]:
        """Inference mode makes small operations cheaper, but would turn autocast's cache off."""
        bf16 = uses_bf16(self.model.device)
        return torch.autocast("cuda", torch.bfloat16) if bf16 else torch.inference_mode()
