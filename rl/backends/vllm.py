"""vLLM as an evaluation backend: token ids in, token ids out.

It runs in a child process. Ending that gives back all of the GPU before the next stage, a wait on
it can have a deadline, and its process groups never meet those of our ranks.
"""

import gc
import os
import signal
import subprocess
import sys
from collections.abc import Iterator, Sequence
from contextlib import closing, contextmanager, suppress
from multiprocessing import Pipe
from typing import Any

from rl.backends.text import Codec, TokenSampler
from rl.config.backends import Vllm
from rl.console import say
from rl.core import BackendLost, Completion, SampleRequest, tokens_of
from rl.faults import RESUME, model_error
from rl.ranks import LOCAL_RANK, WORLD
from rl.runs.model_files import check_model_files

MEMORY_ALONE = 0.8  # leaves room for what training's CUDA context and NCCL still hold
# With these, vLLM would take itself for one of our ranks, and wait for the others.
LAUNCHER_KEYS = ("RANK", "LOCAL_RANK", "WORLD_SIZE", "LOCAL_WORLD_SIZE", "MASTER_", "TORCHELASTIC")


def stop_options(codec: Codec, stops: Sequence[str]) -> dict[str, Any]:
    """vLLM must look for stops in the text that `Codec` sees, and end at the same tokens."""
    return {
        "stop": list(stops),
        "stop_token_ids": codec.ends,
        "skip_special_tokens": False,
        "spaces_between_special_tokens": False,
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
    return {"VLLM_NO_USAGE_STATS": "1", "VLLM_LOGGING_LEVEL": "WARNING"} | kept


class Worker:
    def __init__(self, model: str, timeout: float):
        self.peer, self.timeout = f"vLLM, holding {model},", timeout
        self.pipe, theirs = Pipe()
        module = ["-P", "-m", "rl.backends.vllm_worker"]
        with theirs:
            self.process = subprocess.Popen(
                [sys.executable, *module, str(theirs.fileno()), str(os.getpid())],
                pass_fds=[theirs.fileno()],
                stdin=subprocess.DEVNULL,
                env=worker_environment(),
                start_new_session=True,  # so that vLLM's own children can be ended with it
            )

    def ask(self, message: Any, doing: str) -> Any:
        try:
            self.pipe.send(message)
            if not self.pipe.poll(self.timeout):
                self.pipe.close()  # or its late reply would pass for the next message's
                raise BackendLost(
                    f"{self.peer} did not {doing} in {self.timeout:g} s. "
                    f"If it is only slow, raise vllm.timeout. {RESUME}"
                )
            reply, failure = self.pipe.recv()
        except (EOFError, OSError):
            reply, failure = None, "its process died"
        if failure:
            raise BackendLost(
                f"{self.peer} could not {doing}: {failure.rstrip('.')}. Its own output is above. "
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
        from transformers import AutoTokenizer, GenerationConfig

        check_model_files(model)
        try:
            tokenizer = AutoTokenizer.from_pretrained(model)
        except (OSError, ValueError) as error:
            raise model_error("load the tokenizer of", model, error) from None
        config = None
        with suppress(OSError):
            config = GenerationConfig.from_pretrained(model)
        super().__init__(tokenizer, config)

    def sample(self, requests: Sequence[SampleRequest]) -> list[Completion]:
        prompts = [tokens_of(request.context) for request in requests]
        drawn = self.worker.ask((prompts, list(map(self._settings, requests))), "sample a batch")
        return [
            self.codec.completion(tokens, (), request.decoding)
            for tokens, request in zip(drawn, requests, strict=True)
        ]

    def _settings(self, request: SampleRequest) -> dict[str, Any]:
        decoding = request.decoding
        return stop_options(self.codec, decoding.endings) | {
            "max_tokens": decoding.max_tokens,
            "temperature": decoding.temperature,
            "top_p": decoding.top_p,
            "top_k": decoding.top_k,
            "seed": request.seed % 2**63,  # vLLM keeps it in a signed 64-bit integer
        }


def _free_gpu() -> None:
    """torch keeps what an earlier stage has let go, where another process cannot have it."""
    gc.collect()
    if torch := sys.modules.get("torch"):
        torch.cuda.empty_cache()


@contextmanager
def open_vllm(model: str, settings: Vllm) -> Iterator[VllmSampler]:
    sampler = VllmSampler(model)
    _free_gpu()
    options = {
        "model": model,
        "gpu_memory_utilization": settings.memory or MEMORY_ALONE,
        # Each rank has one GPU and its own share of the batches.
        "tensor_parallel_size": settings.tensor_parallel if WORLD == 1 else 1,
        "max_model_len": settings.max_length,
    }
    say(f"Starting vLLM with {model}")
    with closing(Worker(model, settings.timeout)) as worker:
        sampler.worker, sampler.context_length = worker, worker.ask(options, "start")
        yield sampler
