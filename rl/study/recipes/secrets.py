"""Refuses a recipe that holds a secret.

A recipe is copied into the run's record, its checkpoints, the model card, wandb and a Slurm
script. No key needs a secret, so one check at the entrance covers them all.
"""

import os
import re
from collections.abc import Iterator, Mapping
from typing import Any

from rl.core.types import UserError

# These keys take options under any name. Elsewhere, an unknown key is refused without its value.
SECRET_OPTION = re.compile(
    r"(?:^|\.)(?:trl|chat_template_kwargs|options)\.(?:.*\.)?"
    r"(?:(?:(?:hub|hf|access|auth|use_auth|api)_)?token|\w*(?:api_?key|password|secret)"
    r"|authorization)$",
    re.IGNORECASE,
)
URL_WITH_SECRET = re.compile(
    r"://[^/\s]*@|://\S*[?&][\w-]*(?:token|key|secret|password|signature|sig)=", re.IGNORECASE
)
# The tokens of Hugging Face, GitHub, wandb, and OpenAI and its like.
TOKEN = re.compile(r"\b(?:hf_|gh[pousr]_|(?:github_pat_|wandb_v1_|sk-)[\w-]*)[A-Za-z0-9]{24}")
SECRET_VARIABLE = re.compile(r"(?:API_KEY|ACCESS_KEY|TOKEN|SECRET|PASSWORD)$")
SHORTEST_SECRET = 16  # shorter values, such as EMPTY, stand in for a key and may be ordinary words


def _values(key: str, value: Any) -> Iterator[tuple[str, Any]]:
    """Yields each value with its dotted key. The names of inner keys count as values too."""
    if isinstance(value, Mapping):
        for name, inner in value.items():
            yield key, str(name)
            yield from _values(f"{key}.{name}" if key else str(name), inner)
    elif isinstance(value, list | tuple):
        for inner in value:
            yield from _values(key, inner)
    else:
        yield key, value


def _secret_in(key: str, text: str) -> str | None:
    """Describes the secret in this value, without showing it."""
    if URL_WITH_SECRET.search(text):
        return "a URL that has a user, a password or a query with a key"
    if TOKEN.search(text) or SECRET_OPTION.search(key):
        return "an access token"
    for name, secret in os.environ.items():
        if len(secret) >= SHORTEST_SECRET and SECRET_VARIABLE.search(name) and secret in text:
            return f"the value of {name}"
    return None


def refuse_secrets(keys: Mapping[str, Any]) -> None:
    """Raises a `UserError` that names the first key with a secret, and never its value."""
    for key, value in _values("", keys):
        if isinstance(value, str) and (secret := _secret_in(key, value)):
            raise UserError(
                f"{key or 'A key of the recipe'} holds {secret}, which would be written to the "
                "run's files. Remove it. The hub's token goes in HF_TOKEN, wandb's key in "
                "WANDB_API_KEY, and a server's in the variable that openai.key_env names."
            )
