"""Training rollouts from vLLM, through TRL's colocate and server modes."""

import math
import os
import re
import signal
import threading
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from types import FrameType
from typing import Any
from unittest.mock import patch

from transformers import AutoConfig
from trl.generation import vllm_generation

from rl.core.console import say, stderr
from rl.core.faults import RESUME
from rl.core.ranks import WORLD
from rl.core.types import Completion, SampleRequest, UserError, tokens_of
from rl.sampling.backends.checkpoints import plain_checkpoint
from rl.sampling.backends.loading import Loaded
from rl.sampling.backends.openai import MAX_STOPS
from rl.sampling.backends.text import TokenSampler
from rl.sampling.backends.vllm import DEFAULT_VARIABLES, model_shape, stop_options
from rl.training.grpo.settings import GrpoSettings

MEMORY_BESIDE_TRAINER = 0.3
GRACE_SECONDS = 30
LONGEST_THAT_FITS = -1  # as `max_model_len`, has vLLM cut the context to what its cache holds
SERVER_PROMPTS = 1024  # the most that `vllm serve` takes in one request

_colocated: dict[object, Any] = {}  # a process can hold one, which each of its trainers takes over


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
def _waiting(settings: GrpoSettings, doing: str) -> Iterator[None]:
    remote, seconds = settings.train.rollout_backend.is_remote, settings.vllm.timeout
    peer = f"The vLLM server at {settings.vllm.url}" if remote else "The colocated vLLM"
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


def _shared_llm(start: Any, model: str, **options: Any) -> Any:
    """TRL puts it to sleep, and sends its own weights before the first rollouts.

    vLLM refuses to start unless its cache holds one whole context, which training seldom needs.
    It is not cut to this trainer's need either, as a later stage or arm may need more.
    """
    options["max_model_len"] = options["max_model_len"] or LONGEST_THAT_FITS
    sizes = [options[name] for name in ("tensor_parallel_size", "max_model_len")]
    if (key := (model_shape(model), *sizes)) not in _colocated:
        if _colocated:
            raise UserError(
                f"This process already holds a colocated vLLM of another size than {model} needs, "
                f"and cannot start a second. Run the command again. {RESUME}"
            )
        for name, value in DEFAULT_VARIABLES.items():
            os.environ.setdefault(name, value)
        _colocated[key] = start(model=model, **options)
    return _colocated[key]


def _text_prefix(model: Any) -> str:
    """Of a checkpoint such as Qwen3.5's we load the text part, and vLLM loads the whole."""
    whole = AutoConfig.from_pretrained(model.name_or_path)
    return "model." if whole.model_type == model.config.model_type else "model.language_model."


class VllmRollouts(TokenSampler):
    """A sampler over the trainer's `vllm_generation`. Every rank must call it equally often.

    TRL gives a whole batch one set of sampling settings, so there are no seeds: one seed would make
    a group's samples all alike.
    """

    def __init__(self, settings: GrpoSettings, loaded: Loaded):
        self.settings, model = settings, loaded.model
        super().__init__(loaded.tokenizer, model.generation_config)
        own = getattr(model.config.get_text_config(), "max_position_embeddings", None)
        self.context_length = min(filter(None, (settings.vllm.max_length, own)), default=None)
        self.prefix = _text_prefix(model)
        self.is_remote = settings.train.rollout_backend.is_remote
        self.computed = 0  # as if vLLM shared nothing: what its cache saves is not ours to claim

    def trl_options(self, stops: Sequence[str]) -> dict[str, Any]:
        """For `GRPOConfig`."""
        vllm, mode = self.settings.vllm, self.settings.train.rollouts.removeprefix("vllm-")
        if self.is_remote and len(stops) > MAX_STOPS:
            raise UserError(
                f"The prompt has {len(stops)} stop strings, and a vLLM server takes {MAX_STOPS}. "
                "Name fewer in sampling.stop, or set train.rollouts=vllm-colocate."
            )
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

    @contextmanager
    def starting(self) -> Iterator[None]:
        """Around the making of a trainer, which starts vLLM or connects to it.

        To a server that takes adapters, TRL 1.21 would send only the adapter. The server's own
        weights may be those of an earlier stage or arm, so it must get the merged ones.
        """
        start = getattr(vllm_generation, "LLM", None)

        def shared(model: str, **options: Any) -> Any:
            """TRL's `model` is only the weights beneath any adapter, which may have prefixes."""
            with plain_checkpoint(self.settings.start) as plain:
                return _shared_llm(start, plain, **options)

        with (
            _waiting(self.settings, "start"),
            patch.object(vllm_generation, "LLM", shared, create=True),
            patch.object(
                vllm_generation, "select_adapter_sync", lambda *_, **__: False, create=True
            ),
        ):
            yield

    def attach(self, generation: Any) -> None:
        """TRL sends the weights by itself before each step's rollouts, and would wait for ever."""
        self.generation = generation
        send, named = generation.sync_weights, generation._iter_named_params

        def under_vllms_names() -> Iterator[tuple[str, Any]]:
            for name, weight in named():  # TRL 1.21 gives the checkpoint's names already
                yield re.sub(r"^model\.(?!language_model\.)", self.prefix, name), weight

        def sync_weights() -> None:
            with _waiting(self.settings, "take the new weights"):
                send()

        generation.sync_weights, generation._iter_named_params = sync_weights, under_vllms_names

    def check_room(self, prompt_lengths: Iterable[int]) -> None:
        """Refuses a colocated vLLM whose cache is so small that it would cut responses short."""
        if self.is_remote:
            return
        room = self.generation.llm.llm_engine.model_config.max_model_len
        if room == self.context_length:
            return  # the problems were chosen to fit this
        needed = max(prompt_lengths) + self.settings.sampling.max_tokens
        if needed > room:
            raise UserError(
                f"The longest prompt and its response may take {needed:,} tokens, and the "
                f"colocated vLLM has room for {room:,}. Raise vllm.memory, or lower "
                "sampling.max_tokens."
            )

    def sample(self, requests: Sequence[SampleRequest]) -> list[Completion]:
        """`requests` are whole groups, one after another."""
        prompts = [list(tokens_of(request.context)) for request in requests]
        # A server gets each group's prompt once, from all ranks together.
        group = self.settings.train.samples
        drawn: list[Any] = []
        logprobs: list[Any] = []
        size = max(SERVER_PROMPTS // WORLD, 1) * group if self.is_remote else len(prompts)
        for start in range(0, len(prompts), size):
            with _waiting(self.settings, "sample a batch"):
                reply = self.generation.generate(prompts[start : start + size], None, group)
            drawn, logprobs = drawn + reply[1], logprobs + reply[2]
        self.computed += sum(map(len, prompts)) + sum(len(tokens) - 1 for tokens in drawn)
        rows = (tuple(math.nan if top[0] is None else top[0] for top in row) for row in logprobs)
        return [
            self.codec.completion(tuple(tokens), row, request.decoding)
            for request, tokens, row in zip(requests, drawn, rows, strict=True)
        ]
