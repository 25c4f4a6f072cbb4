"""The local backend: a transformers model in this process, on the tree where it fits."""

from collections.abc import Callable, Hashable, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from functools import cached_property
from typing import Any

import torch

from rl.core.types import Completion, SampleQueue, SampleRequest, ScoreRequest, Tokens, tokens_of
from rl.sampling.backends.text import TokenSampler
from rl.sampling.engine.cuda.trials import graph_decoder, try_decoder
from rl.sampling.engine.kernels import has_bf16_products, packed_weights
from rl.sampling.engine.layers import head_of, kv_widths, rope_switch
from rl.sampling.engine.paged import Prefill, forward
from rl.sampling.engine.pool import Pool
from rl.sampling.engine.rows import Job
from rl.sampling.engine.scheduler import Decoder, Scheduler
from rl.sampling.engine.scoring import tree_logits, tree_logprobs
from rl.sampling.engine.stock import padded_batches, sample_stock, stock_logprobs
from rl.sampling.engine.trie import split_by_size

CPU_CACHE_BYTES = 2**30
GPU_CACHE_SHARE = 0.2
LOGITS_BATCH_TOKENS = 1024
LOGITS_AT_ONCE = 64
TOKENS_WORTH_PACKING = 32


def uses_bf16(device: torch.device) -> bool:
    """Whether all work on this device is in bf16. On a CPU, only GRPO's ever is."""
    return device.type == "cuda" and torch.cuda.is_bf16_supported(including_emulation=False)


def default_batch_tokens(model: Any) -> int:
    """How many tokens' keys and values fit in the memory that we allow them."""
    device = model.device
    per_token = 2 * sum(kv_widths(model.config)) * (2 if uses_bf16(device) else 4)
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


class LocalQueue(SampleQueue):
    """The scheduler's jobs, and beside them any that only the stock path can take."""

    def __init__(self, sampler: "LocalSampler", has_turns: bool, held: ExitStack):
        self.sampler, self.codec, self._held = sampler, sampler.codec, held
        self.scheduler = Scheduler(
            sampler.model, sampler.batch_tokens, self.codec.has_ended, has_turns
        )
        self.scheduler.stratifies = sampler.stratifies
        self._stock: list[Job] = []
        self._is_packed = False

    def _job(self, key: Hashable, request: SampleRequest) -> Job:
        stream, decoding = request.stream, request.decoding

        def listener(tokens: Tokens) -> bool:
            assert stream
            if stream.on_text:
                stream.on_text(self.codec.settled(tokens, decoding))
            return stream.is_cancelled()

        context = tokens_of(request.context)
        return Job(key, context, decoding, request.seed, listener if stream else None)

    def add(self, requests: Mapping[Any, SampleRequest]) -> None:
        on_tree: list[Job] = []
        for key, request in requests.items():
            job = self._job(key, request)
            fits = len(job.context) + job.decoding.max_tokens <= self.sampler.tree_length
            (on_tree if fits else self._stock).append(job)
        sampler = self.sampler
        is_long = any(job.decoding.max_tokens >= TOKENS_WORTH_PACKING for job in on_tree)
        if not self._is_packed and (is_long or (sampler.in_bf16 and not sampler.autocasts)):
            self._held.enter_context(packed_weights(sampler.model, sampler.in_bf16, is_long))
            self.scheduler.make_decoder = sampler.make_decoder
            self._is_packed = True
        self.scheduler.add(on_tree)

    def step(self) -> dict[Any, Completion]:
        sampler, before = self.sampler, self.scheduler.computed
        with sampler.mode():
            done = self.scheduler.step() if self.scheduler.is_busy else []
            sampler.computed += self.scheduler.computed - before
            stock, self._stock = self._stock, []
            for batch in padded_batches(stock, sampler.batch_tokens):
                done += (drawn := sample_stock(sampler.model, batch, self.codec.has_ended))
                sampler.computed += sum(len(job.context) + len(job.tokens) - 1 for job in drawn)
        return {j.key: self.codec.completion(j.tokens, j.logprobs, j.decoding) for j in done}


class LocalSampler(TokenSampler):
    can_score = True

    def __init__(
        self,
        model: Any,
        tokenizer: Any,
        on_tree: bool,
        batch_tokens: int | None = None,
        warn: Callable[[str], None] = print,
    ):
        super().__init__(tokenizer, model.generation_config)
        self.model, self.on_tree, self.warn = model, on_tree, warn
        self.in_bf16 = uses_bf16(model.device) or has_bf16_products(model)
        self.stratifies = False  # only ever in training, as pass@k needs independent samples
        self.batch_tokens = batch_tokens or default_batch_tokens(model)
        self.context_length = getattr(
            model.config.get_text_config(), "max_position_embeddings", None
        )
        # The longest input whose keys can be cached on the tree.
        self.tree_length = rope_switch(model.config) if on_tree else 0
        self.schedules_itself = on_tree and model.device.type == "cuda"
        self.parameters = count_parameters(model)
        self.computed = 0  # tokens that sampling has put through the model

    @property
    def autocasts(self) -> bool:
        """A GPU samples under autocast, where a CPU takes only its linear layers in bf16."""
        return self.in_bf16 and uses_bf16(self.model.device)

    @cached_property
    def make_decoder(self) -> Callable[[Any, Pool], Decoder] | None:
        """For long samples on a GPU. Short ones gain more by merging, which the plain path does."""
        if self.model.device.type != "cuda":
            return None
        with self.mode():
            obstacle = try_decoder(self.model)
        if obstacle:
            self.warn(f"Sampling without Triton kernels and CUDA graphs, as {obstacle}.")
        return None if obstacle else graph_decoder

    @contextmanager
    def queue(self, has_turns: bool = False) -> Iterator[LocalQueue]:
        """Its pool lasts as long as this block, in which the weights must stand still."""
        with ExitStack() as held:
            yield LocalQueue(self, has_turns, held)

    def sample(self, requests: Sequence[SampleRequest]) -> list[Completion]:
        replies: dict[int, Completion] = {}
        with self.queue() as queue:
            queue.add(dict(enumerate(requests)))
            while len(replies) < len(requests):
                replies |= queue.step()
        return [replies[index] for index in range(len(requests))]

    def scoring_batches(self, sequences: Mapping[int, Tokens]) -> list[list[int]]:
        """Their keys, in groups whose tree fits in one forward pass."""
        return split_by_size(sequences, self.batch_tokens // 8, rope_switch(self.model.config))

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
            for batch in self.scoring_batches(whole):
                with self.mode():
                    logprobs, _ = logprobs_of(self.model, [rows[i] for i in batch], temperature)
                for i, part in zip(
                    batch, logprobs.cpu().split([lengths[i] for i in batch]), strict=True
                ):
                    replies[indices[i]] = tuple(part.tolist())
        return replies

    def next_logits(self, contexts: Sequence[Tokens]) -> Iterator[tuple[list[int], torch.Tensor]]:
        """Batch by batch: the indices of some contexts, and their next token's logits in fp32."""
        for batch in split_by_size(
            dict(enumerate(contexts)), LOGITS_BATCH_TOKENS, rope_switch(self.model.config)
        ):
            chosen = [contexts[at] for at in batch]
            with self.mode():
                if self.on_tree:
                    logits = tree_logits(self.model, chosen)
                else:
                    rows = (torch.tensor([each], device=self.model.device) for each in chosen)
                    logits = torch.stack([self.model(row).logits[0, -1] for row in rows])
            yield batch, logits.float().clone()

    def tree_reader(self, pages: int) -> Callable[[Sequence[Tokens]], Iterator[torch.Tensor]]:
        """A function from contexts to their next token's logits, in order and in pieces.

        It keeps what it has computed, so a context that extends an earlier one costs little.
        `pages` is at least the number of distinct prefixes among all that it will be asked.
        """
        pool, head = Pool(pages), head_of(self.model)

        def read(contexts: Sequence[Tokens]) -> Iterator[torch.Tensor]:
            if not contexts or max(map(len, contexts)) > self.tree_length:
                yield from (logits for each in contexts for _, logits in self.next_logits([each]))
                return
            with self.mode():
                prefills = [Prefill(each, *pool.open(each)) for each in contexts]
                hidden, _ = forward(self.model, pool, prefills)
            for piece in hidden.split(LOGITS_AT_ONCE):
                with self.mode():
                    logits = head(piece)
                yield logits.float()

        return read

    @contextmanager
    def mode(self) -> Iterator[None]:
        """Every forward pass outside training runs in this block, which keeps no graph.

        Inference mode makes small operations cheaper, but would turn autocast's cache off.
        """
        if self.autocasts:
            with torch.no_grad(), torch.autocast(self.model.device.type, torch.bfloat16):
                yield
        else:
            with torch.inference_mode():
                yield
