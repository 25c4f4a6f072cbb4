"""The recipe's keys for samplers outside this process's own engine."""

import re
from importlib.util import find_spec
from typing import Annotated
from urllib.parse import urlsplit

from pydantic import AfterValidator, Field, NonNegativeInt, PositiveFloat, PositiveInt

from rl.core.schema import Config, Operational


def _plain_url(url: str) -> str:
    """A recipe is written to files and trackers, so no secret may ride in it, or be echoed here."""
    if any(mark in url for mark in "@?#"):
        raise ValueError(
            "has a user, a password or a query, which would be written to the run's files. "
            "Remove it. An API key goes in the environment variable that openai.key_env names."
        )
    try:
        parts = urlsplit(url)
        valid = parts.scheme in ("http", "https") and parts.hostname and parts.port != 0
    except ValueError:
        valid = False
    if not valid or not url.isprintable() or " " in url:
        raise ValueError("is not a URL. Write it as http://HOST:PORT/PATH, or with https.")
    return url.rstrip("/")


def _is_a_name(name: str) -> str:
    if not re.fullmatch(r"[A-Z_][A-Z0-9_]*", name):
        raise ValueError(
            "takes a variable's name in capitals, such as OPENAI_API_KEY, never the key itself."
        )
    return name


def auto_as(mode: str) -> AfterValidator:
    """`auto` is settled as a recipe is read, so that a run records what really sampled."""
    return AfterValidator(
        lambda given: given if given != "auto" else mode if find_spec("vllm") else "local"
    )


Url = Annotated[str, AfterValidator(_plain_url)]
KeyName = Annotated[str, AfterValidator(_is_a_name)]


class Server(Config):
    url: Url | None = None
    """For `eval.backend: openai`: the address before `/completions`, which often ends in `/v1`."""
    key_env: KeyName | None = None
    """The name of the environment variable that holds the API key. Unset, no key is sent."""
    concurrency: Annotated[int, Field(ge=1, le=1024)] = 8
    """Requests in flight at once, over all ranks."""
    timeout: Annotated[float, Field(gt=0, le=86400)] = 600
    """Seconds that one request may take, from connecting to its last byte."""
    retries: NonNegativeInt = 6
    """Further tries of a request that timed out, was rate-limited or met a server error."""


class Vllm(Config):
    url: Operational[Url | None] = None
    """For `train.rollouts: vllm-server`: where `vllm serve` listens, without `/v1`."""
    memory: Operational[Annotated[float, Field(gt=0, lt=1)] | None] = None
    """vLLM's share of each GPU. Unset: 0.3 beside the trainer, and 0.8 in evaluation."""
    tensor_parallel: Operational[PositiveInt] = 1
    """GPUs that share one copy of the model."""
    max_length: PositiveInt | None = None
    """The most tokens in a prompt and its response. Unset, it is the model's context. Beside the
    trainer, it is as much of that as fits in `vllm.memory`."""
    timeout: Operational[Annotated[PositiveFloat, Field(le=86400)]] = 1800
    """Seconds to wait for vLLM to start, to take new weights, to sample one batch of training,
    or to finish the next sample of an evaluation."""
