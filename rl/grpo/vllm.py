"""Training rollouts from vLLM, through TRL's colocate and server modes."""

import math
import os
import signal
import threading
from collections.abc import Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager
from types import FrameType
from typing import Any

from rl.backends.loading import Loaded
from rl.backends.text import TokenSampler
from rl.backends.vllm import stop_options
from rl.config.recipe import Recipe
from rl.console import say, stderr
from rl.core import Completion, SampleRequest, UserError, tokens_of
from rl.faults import RESUME

MEMORY_BESIDE_TRAINER = 0.3
GRACE_SECONDS = 30


@contextmanager
def _deadline(seconds: float, message: str) -> Iterator[None]:
    """An alarm ends a wait on a socket. Nothing ends one inside NCCL, but leaving the process."""

    def interrupt(number: int, frame: FrameType | None) -> None:
        raise UserError(message)

    def leave() -> None:
        stderr.quiet = False
        say(f"Error: {message}", "red")
        os._exit(2)

    backstop = threading.Timer(seconds + GRACE_SECONDS, leave)
    backstop.daemon = True
    backstop.start()
    if alarmed := threading.current_thread() is threading.main_thread():
        earlier = signal.signal(signal.SIGALRM, interrupt)
        signal.setitimer(signal.ITIMER_REAL, seconds)
    try:
        yield
    finally:
        backstop.cancel()
        if alarmed:
            signal.setitimer(signal.ITIMER_REAL, 0)
            signal.signal(signal.SIGALRM, earlier)


@contextmanager
def _waiting(recipe: Recipe, doing: str) -> Iterator[None]:
    remote, seconds = recipe.train.rollouts == "vllm-server", recipe.vllm.timeout
    peer = f"The vLLM server at {recipe.vllm.url}" if remote else "The colocated vLLM"
    fix = (
        "Check its log, and that it has GPUs of its own. The manual's Backends page has its flags."
        if remote
        else "If it lacks memory, change vllm.memory or vllm.max_length."
    )
    late = f"{peer} did not {doing} in {seconds:g} s. If it is only slow, raise vllm.timeout."
    try:
        with _deadline(seconds, f"{late} {fix} {RESUME}"):
            yield
    except UserError:
        raise
    except Exception as error:
        # TRL's client raises a bare Exception for a reply that is not 200.
        of_client = remote and (isinstance(error, OSError) or type(error) is Exception)
        of_vllm = any(sign in str(error) for sign in ("vLLM", "memory utilization", "KV"))
        if not (of_client or of_vllm):
            raise
        raise UserError(f"{peer} could not {doing}: {str(error)[:500]}\n{fix} {RESUME}") from None


class VllmRollouts(TokenSampler):
    """A sampler over the trainer's `vllm_generation`. Every rank must call it equally often.

    TRL gives a whole batch one set of sampling settings, so there are no seeds: one seed would make
    a group's samples all alike.
    """

    def __init__(self, recipe: Recipe, loaded: Loaded):
        self.recipe, model = recipe, loaded.model
        super().__init__(loaded.tokenizer, model.generation_config)
        limits = (recipe.vllm.max_length, getattr(model.config, "max_position_embeddings", None))
        self.context_length = min(filter(None, limits), default=None)
        self.computed = 0  # as if vLLM shared nothing: what its cache saves is not ours to claim

    def trl_options(self, stops: Sequence[str]) -> dict[str, Any]:
        """For `GRPOConfig`."""
        vllm, mode = self.recipe.vllm, self.recipe.train.rollouts.removeprefix("vllm-")
        return {
            "use_vllm": True,
            "vllm_mode": mode,
            "generation_kwargs": stop_options(self.codec, stops),
            # TRL's default weighs whole samples, and so drops long ones, where rounding adds up.
            "vllm_importance_sampling_mode": "token_truncate",
            "vllm_server_base_url": vllm.url,
            "vllm_server_timeout": vllm.timeout,
            "vllm_gpu_memory_utilization": vllm.memory or MEMORY_BESIDE_TRAINER,
            "vllm_tensor_parallel_size": vllm.tensor_parallel if mode == "colocate" else 1,
            "vllm_max_model_length": vllm.max_length and self.context_length,
            # Asleep, it holds no weights or cache: in the backward pass, and in later stages.
            "vllm_enable_sleep_mode": mode == "colocate",
        }

    def starting(self) -> AbstractContextManager[None]:
        """Around the making of a trainer, which starts vLLM or connects to it."""
        return _waiting(self.recipe, "start")

    def attach(self, generation: Any) -> None:
        """TRL sends the weights by itself before each step's rollouts, and would wait for ever."""
        self.generation = generation
        send = generation.sync_weights

        def sync_weights() -> None:
            with _waiting(self.recipe, "take the new weights"):
                send()

        generation.sync_weights = sync_weights

    def sample(self, requests: Sequence[SampleRequest]) -> list[Completion]:
        prompts = [list(tokens_of(request.context)) for request in requests]
        with _waiting(self.recipe, "sample a batch"):
            _, drawn, logprobs, _, _ = self.generation.generate(prompts, None, 1)
        self.computed += sum(map(len, prompts)) + sum(len(tokens) - 1 for tokens in drawn)
        rows = (tuple(math.nan if top[0] is None else top[0] for top in row) for row in logprobs)
        return [
            self.codec.completion(tuple(tokens), row, request.decoding)
            for request, tokens, row in zip(requests, drawn, rows, strict=True)
        ]
