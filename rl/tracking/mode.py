"""Online, offline or not at all. Decided before `wandb.init`, which would prompt for a key."""

import os
from contextlib import suppress
from pathlib import Path
from typing import Any

from rl.config.recipe import Wandb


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
    mode = settings.mode if settings.mode != "auto" else os.environ.get("WANDB_MODE", "").lower()
    with suppress(Exception):
        if not mode and "mode" in (user := user_settings()).model_fields_set:
            mode = user.mode
    return {"": "auto", "dryrun": "offline", "run": "online", "shared": "online"}.get(mode, mode)


def choose_mode(settings: Wandb) -> str:
    """Nothing leaves the machine without a key, or under a WANDB_MODE that we do not know."""
    asked = asked_mode(settings)
    if asked == "disabled":
        return asked
    return "online" if asked in ("auto", "online") and _has_key() else "offline"
