"""Finds a model's file that a download or a copy has cut short.

transformers seldom says which file it failed on, and takes defaults for some in silence.
"""

import json
import os
import zipfile
from pathlib import Path

from safetensors import SafetensorError, safe_open

from rl.core.store.adapter_folders import adapters_beside
from rl.core.store.digests import hub_snapshot
from rl.core.store.layout import adapter_of
from rl.core.types import UserError

FILES = (
    "config.json",
    "generation_config.json",
    "adapter_config.json",
    "*.index.json",
    "tokenizer.json",
    "tokenizer_config.json",
    "special_tokens_map.json",
    "added_tokens.json",
    "vocab.json",
    "model*.safetensors",
    "adapter_model.safetensors",
    "adapter_model.bin",
)


def _is_whole(file: Path) -> bool:
    try:
        if file.suffix == ".json":
            json.loads(file.read_bytes())
        elif file.suffix == ".safetensors":
            safe_open(file, "numpy")  # it holds the header to the file's length
        else:  # torch's format is a zip, or before 1.6 a pickle
            with file.open("rb") as handle:
                return handle.read(1) == b"\x80" or zipfile.is_zipfile(handle)
    except (ValueError, SafetensorError):
        return False
    return True


def check_model_files(model: str) -> None:
    """Refuses a model that has a damaged file, and says how to restore it.

    `model` is a folder, or a hub name, of which only what is in the cache is checked.
    """
    is_local = os.path.isdir(model)  # noqa: PTH112 (never raises)
    folder = Path(model) if is_local else hub_snapshot(model)
    if not folder:
        return
    places = {folder, adapter_of(folder), *adapters_beside(folder)}
    files: list[Path] = []
    for place in places:
        for pattern in FILES:
            files += place.glob(pattern)
    if not any(file.suffix == ".safetensors" for file in files):
        files += folder.glob("pytorch_model*.bin")
    damaged = next((file for file in sorted(files) if not _is_whole(file)), None)
    if damaged:
        fix = (
            f"Restore it from a copy. If a run wrote it, delete {folder} and repeat that run."
            if is_local
            else f"Fetch it again: hf download {model} {damaged.name} --force-download"
        )
        raise UserError(f"{damaged} is cut short or damaged. {fix}")
