"""vLLM as an evaluation backend: token ids in, token ids out.

It runs in a child process, so that a wait on it can have a deadline and its process groups never
meet those of our ranks. Between a run's evaluations it sleeps, with no weights and no cache.
"""

import gc
import json
import os
import signal
import subprocess
import sys
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from multiprocessing import Pipe
from typing import Any

from rl.core.console import say
from rl.core.faults import RESUME, model_error
from rl.core.ranks import LOCAL_RANK, WORLD
from rl.core.types import BackendLost, Completion, SampleRequest, stable_hash, tokens_of
from rl.sampling.backends.checkpoints import load_tokenizer, plain_checkpoint, vocabulary
from rl.sampling.backends.text import Codec, TokenSampler
from rl.sampling.backends.vllm_worker import PROGRESS
from rl.sampling.settings.backends import Vllm

MEMORY_ALONE = 0.8  # leaves room for what training's CUDA context and NCCL still hold
MAX_TEMPERATURE = 2
SET_BY_TRAINING = (
    *("_name_or_path", "transformers_version", "dtype", "use_cache"),
    *("bos_token_id", "pad_token_id"),
)
# With these, vLLM would take itself for one of our ranks, and wait for the others.
LAUNCHER_KEYS = ("RANK", "LOCAL_RANK", "WORLD_SIZE", "LOCAL_WORLD_SIZE", "MASTER_", "TORCHELASTIC")
# For every vLLM that we start, unless the user has set them.
DEFAULT_VARIABLES = {
    "VLLM_NO_USAGE_STATS": "1",
    # None of our requests uses this sampler, and vLLM 0.30 needs nvcc to compile it as it starts.
    "VLLM_USE_FLASHINFER_SAMPLER": "0",
}


def stop_options(codec: Codec, stops: Sequence[str]) -> dict[str, Any]:
    """vLLM must look for stops in the text that `Codec` sees, and end at the same tokens."""
    return {
        "stop": list(stops),
        "stop_token_ids": codec.ends,
        "skip_special_tokens": False,
        "spaces_between_special_tokens": False,
    }


def sampling_options(codec: Codec, request: SampleRequest) -> dict[str, Any]:
    """The arguments of vLLM's `SamplingParams`."""
    decoding = request.decoding
    return stop_options(codec, decoding.endings) | {
        "max_tokens": decoding.max_tokens,
        "temperature": decoding.temperature,
        "top_p": decoding.top_p,
        "top_k": decoding.top_k,
        "seed": request.seed % 2**63,  # vLLM keeps it in a signed 64-bit integer
    }


def worker_environment() -> dict[str, str]:
    kept = {name: v for name, v in os.environ.items() if not name.startswith(LAUNCHER_KEYS)}
    kept.pop("VLLM_ENABLE_V1_MULTIPROCESSING", None)  # a colocated vLLM leaves this behind
    if WORLD > 1:
        visible = kept.get("CUDA_VISIBLE_DEVICES")
        if visible is None:
            kept["CUDA_VISIBLE_DEVICES"] = str(LOCAL_RANK)
        elif visible:
            kept["CUDA_VISIBLE_DEVICES"] = visible.split(",")[LOCAL_RANK]
    return DEFAULT_VARIABLES | {"VLLM_LOGGING_LEVEL": "WARNING"} | kept


class Worker:
    def __init__(self, model: str, timeout: float):
        self.model, self.timeout = model, timeout
        self.pipe, theirs = Pipe()
        module = ["-P", "-m", "rl.sampling.backends.vllm_worker"]
        with theirs:
            self.process = subprocess.Popen(
                [sys.executable, *module, str(theirs.fileno()), str(os.getpid())],
                pass_fds=[theirs.fileno()],
                stdin=subprocess.DEVNULL,
                env=worker_environment(),
                start_new_session=True,  # so that vLLM's own children can be ended with it
            )

    def ask(self, message: Any, doing: str) -> Any:
        """Returns the reply. The timeout starts again with each sample that finishes."""
        peer = f"vLLM, holding {self.model},"
        try:
            self.pipe.send(message)
            received: Any = PROGRESS
            while received == PROGRESS:
                if not self.pipe.poll(self.timeout):
                    self.pipe.close()  # or its late reply would pass for the next message's
                    raise BackendLost(
                        f"{peer} did not {doing} in {self.timeout:g} s. "
                        f"If it is only slow, raise vllm.timeout. {RESUME}"
                    )
                received = self.pipe.recv()
            reply, failure = received
        except (EOFError, OSError):
            reply, failure = None, "its process died"
        if failure:
            raise BackendLost(
                f"{peer} could not {doing}: {failure.rstrip('.')}. Its own output is above. "
                f"If it lacks memory, change vllm.memory or vllm.max_length. {RESUME}"
            )
        return reply

    def close(self) -> None:
        # Asked first, so that vLLM can remove its shared memory.
        for number in (signal.SIGTERM, signal.SIGKILL):
            with suppress(ProcessLookupError):
                os.killpg(self.process.pid, number)
            with suppress(subprocess.TimeoutExpired):
                self.process.wait(10)
        self.pipe.close()


class VllmSampler(TokenSampler):
    schedules_itself = True
    worker: Worker  # `open_vllm` starts it, once the tokenizer has loaded

    def __init__(self, model: str):
        from transformers import GenerationConfig

        tokenizer, config = load_tokenizer(model), None
        with suppress(OSError):
            config = GenerationConfig.from_pretrained(model)
        super().__init__(tokenizer, config)

    def sample(self, requests: Sequence[SampleRequest]) -> list[Completion]:
        prompts = [tokens_of(request.context) for request in requests]
        settings = [sampling_options(self.codec, request) for request in requests]
        drawn = self.worker.ask(("sample", prompts, settings), "finish a sample")
        return [
            self.codec.completion(tokens, (), request.decoding)
            for tokens, request in zip(drawn, requests, strict=True)
        ]


def _free_gpu() -> None:
    """torch keeps what an earlier stage has let go, where another process cannot have it."""
    gc.collect()
    if torch := sys.modules.get("torch"):
        torch.cuda.empty_cache()


def model_shape(model: str) -> int:
    """Equal for models that differ in their weights alone, and so can take turns in one vLLM."""
    from transformers import AutoConfig

    from rl.sampling.backends.dropout import zero_rates

    try:
        config = AutoConfig.from_pretrained(model)
    except (OSError, ValueError) as error:
        raise model_error("read the config of", model, error) from None
    zero_rates(config)  # as training does
    kept = {key: value for key, value in config.to_dict().items() if key not in SET_BY_TRAINING}
    return stable_hash(json.dumps(kept, sort_keys=True, default=str), vocabulary(model))


@dataclass
class Standby:
    """The vLLM that sleeps between evaluations, as a start takes minutes."""

    worker: Worker | None = None
    holds: object = None  # the shape of its model, and its options
    context_length: int | None = None
    is_wanted: bool = False

    def close(self) -> None:
        if self.worker:
            self.worker.close()
        self.worker = None


_standby = Standby()


@contextmanager
def one_vllm() -> Iterator[None]:
    """The evaluations in this block share a vLLM, as long as their models have one shape."""
    _standby.is_wanted = True
    try:
        yield
    finally:
        _standby.is_wanted = False
        _standby.close()


def _worker_for(model: str, settings: Vllm) -> Worker:
    options = {
        "gpu_memory_utilization": settings.memory or MEMORY_ALONE,
        # Each rank has one GPU and its own share of the batches.
        "tensor_parallel_size": settings.tensor_parallel if WORLD == 1 else 1,
        "max_model_len": settings.max_length,
        "enable_sleep_mode": _standby.is_wanted,
        # Or the end tokens of the first model would hold for all. Each request brings its own.
        "generation_config": "vllm",
    }
    holds, worker = (model_shape(model), options), _standby.worker
    if worker and holds == _standby.holds:
        worker.model, worker.timeout = model, settings.timeout
        worker.ask(("load", model), "load the weights")
        return worker
    _standby.close()
    say(f"Starting vLLM with {model}")
    worker = _standby.worker = Worker(model, settings.timeout)
    _standby.holds = holds
    _standby.context_length = worker.ask({"model": model} | options, "start")
    return worker


@contextmanager
def open_vllm(model: str, settings: Vllm) -> Iterator[VllmSampler]:
    with plain_checkpoint(model) as plain, _open_plain(plain, settings) as sampler:
        yield sampler


@contextmanager
def _open_plain(model: str, settings: Vllm) -> Iterator[VllmSampler]:
    sampler, is_asleep = VllmSampler(model), False
    _free_gpu()
    try:
        sampler.worker = _worker_for(model, settings)
        sampler.context_length = _standby.context_length
        yield sampler
        if _standby.is_wanted:
            sampler.worker.ask(("sleep",), "give back the GPU")
            is_asleep = True
    finally:
        if not is_asleep:
            _standby.close()
