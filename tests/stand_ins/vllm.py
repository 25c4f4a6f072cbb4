"""Stands in for vLLM's engine: its names and keywords, over a transformers model on the CPU.

`tests/backends/test_real_vllm.py` checks these keywords against vLLM's own.
"""

import os
import random
import time
from dataclasses import dataclass
from types import SimpleNamespace as Bag

from rl.backends.loading import load_model
from rl.backends.weights import is_plain
from rl.core import Decoding, SampleRequest, Span


@dataclass(kw_only=True)
class SamplingParams:
    n: int = 1
    repetition_penalty: float = 1.0
    temperature: float = 1.0
    top_p: float = 1.0
    top_k: int = 0
    min_p: float = 0.0
    seed: int | None = None
    stop: list[str] | None = None
    stop_token_ids: list[int] | None = None
    max_tokens: int = 16
    logprobs: int | None = None
    skip_special_tokens: bool = True
    spaces_between_special_tokens: bool = True


class LLM:
    def __init__(
        self,
        model,
        *,
        trust_remote_code=False,
        tensor_parallel_size=1,
        seed=0,
        gpu_memory_utilization=0.9,
        # The real one passes these on to EngineArgs.
        max_model_len=None,
        max_num_seqs=None,
        max_num_batched_tokens=None,
        enable_sleep_mode=False,
        model_impl="auto",
        distributed_executor_backend=None,
        logprobs_mode="raw_logprobs",
        generation_config="auto",
    ):
        if gpu_memory_utilization > 0.95:
            raise ValueError("Free memory is less than desired GPU memory utilization")
        assert is_plain(model)
        self.sampler = load_model(model, tree=True).sampler(None)
        self.can_sleep = enable_sleep_mode
        self.random, self.asleep = random.Random(seed), False
        runner = Bag(model=Bag(load_weights=self.load_weights))
        self.llm_engine = Bag(
            model_config=Bag(max_model_len=max_model_len or self.sampler.context_length),
            model_executor=Bag(driver_worker=Bag(model_runner=runner)),
        )

    def load_weights(self, weights):
        for name, weight in weights:
            self.sampler.model.get_parameter(name).data.copy_(weight)

    def sleep(self, level=1):
        assert self.can_sleep
        self.asleep = True
        for weight in self.sampler.model.parameters() if level == 2 else ():
            weight.data.zero_()

    def collective_rpc(self, method, timeout=None, args=(), kwargs=None):
        assert method == "reload_weights" and is_plain(kwargs["weights_path"])
        self.load_weights(load_model(kwargs["weights_path"], tree=False).model.named_parameters())

    def wake_up(self, tags=None):
        self.asleep = tags == ["weights"]

    def reset_prefix_cache(self):
        pass

    def generate(self, prompts, sampling_params=None, *, use_tqdm=True):
        assert not self.asleep
        time.sleep(float(os.environ.get("STAND_IN_DELAY", "0")))
        if not isinstance(sampling_params, list):
            sampling_params = [sampling_params] * len(prompts)
        ids = [prompt["prompt_token_ids"] for prompt in prompts]
        assert all(asked.n == 1 for asked in sampling_params)
        replies = self.sampler.sample(list(map(self._request, ids, sampling_params)))
        return [
            Bag(prompt_token_ids=prompt, outputs=[_output(reply.span)])
            for prompt, reply in zip(ids, replies, strict=True)
        ]

    def _request(self, ids, asked):
        seed = self.random.getrandbits(63) if asked.seed is None else asked.seed
        assert seed < 2**63
        assert not asked.skip_special_tokens
        decoding = Decoding(
            asked.max_tokens, asked.temperature, asked.top_p, asked.top_k, tuple(asked.stop or ())
        )
        return SampleRequest((Span("prompt", "", tuple(ids)),), decoding, seed)


def _output(span):
    pairs = zip(span.tokens, span.logprobs, strict=True)
    logprobs = [{token: Bag(logprob=logprob, rank=1)} for token, logprob in pairs]
    return Bag(token_ids=list(span.tokens), logprobs=logprobs)
