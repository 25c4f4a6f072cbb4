"""Online, offline or not at all. Decided before `wandb.init`, which would prompt for a key."""

import os
from contextlib import suppress
from pathlib import Path
from typing import Any

from rl.core.tracking.settings import Wandb

# These describe a run, and so ask for one. The API key and the server's address are only a login.
RUN_VARIABLES = (
    *("WANDB_PROJECT", "WANDB_ENTITY", "WANDB_NAME", "WANDB_RUN_GROUP", "WANDB_JOB_TYPE"),
    *("WANDB_TAGS", "WANDB_NOTES"),
)


def user_settings() -> Any:
    """Read afresh. `wandb.setup` would freeze them for the user's own later runs."""
    import wandb

    path = Path(os.environ.get("WANDB_CONFIG_DIR", "~/.config/wandb"), "settings").expanduser()
    settings = wandb.Settings(settings_system=str(path), silent=True)
    settings.update_from_system_settings()
    settings.update_from_env_vars(os.environ)
    return settings


def _has_key() -> bool:
    with suppress(Exception):  # a wandb that is missing or misconfigured says so when it starts
        from wandb.sdk.lib.wbauth import read_netrc_auth

        user = user_settings()
        return bool(user.api_key or user.identity_token_file or read_netrc_auth(host=user.base_url))
    return False


def asked_mode(settings: Wandb) -> str:
    """Returns the mode that the user asked for, or `auto` if they asked for none."""
    mode = settings.mode if settings.mode != "auto" else os.environ.get("WANDB_MODE", "").lower()
    with suppress(Exception):  # `wandb offline` and `wandb disabled` store their mode in a file
        if not mode and (stored := user_settings().mode) != "online":
            mode = stored
    names = [settings.project, settings.entity, settings.name, *map(os.environ.get, RUN_VARIABLES)]
    if not mode:
        return "online" if any(names) else "auto"
    return {"dryrun": "offline", "run": "online", "shared": "online"}.get(mode, mode)


def choose_mode(settings: Wandb) -> str:
    """Nothing leaves the machine unless the user has asked for it and has a key."""
    asked = asked_mode(settings)
    if asked == "disabled":
        return asked
    return "online" if asked == "online" and _has_key() else "offline"
