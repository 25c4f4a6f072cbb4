"""Digests of weights and data files, which tell whether stored work still belongs to them."""

import hashlib
from collections.abc import Sequence
from functools import lru_cache
from pathlib import Path

from rl.core.store.adapter_folders import ADAPTER_CONFIG, adapters_beside
from rl.core.store.files import read_json
from rl.core.types import stable_hash

WEIGHTS = ("*.safetensors", "pytorch_model*.bin")
ADAPTER_FILES = ("adapter_config.json", "adapter_model.safetensors", "adapter_model.bin")


@lru_cache(maxsize=1024)
def _whole_hash(file: Path, *_changes_with: int) -> str:
    with file.open("rb") as handle:
        return hashlib.file_digest(handle, "sha256").hexdigest()


def content_digest(files: Sequence[Path]) -> str:
    """Of every byte. Each file is read once in a process, unless it changes."""
    stats = [(file.resolve(), file.stat()) for file in files]
    hashes = [
        _whole_hash(file, stat.st_ino, stat.st_size, stat.st_ctime_ns) for file, stat in stats
    ]
    return f"{stable_hash(hashes):016x}"


def hub_snapshot(model: str) -> Path | None:
    """The cached folder of a hub model, which is named after its commit."""
    from huggingface_hub import try_to_load_from_cache

    try:
        config = try_to_load_from_cache(model, "config.json")
    except (ValueError, OSError):  # no hub name at all
        return None
    return Path(config).parent if isinstance(config, str) else None


def _whole_weights(folder: Path) -> list[Path]:
    for pattern in WEIGHTS:
        if files := sorted(file for file in folder.glob(pattern) if file.name not in ADAPTER_FILES):
            return files
    return []


def _adapter_files(folder: Path) -> list[Path]:
    """Lists the files of any adapter that lies beside a whole model's weights."""
    adapters = adapters_beside(folder) if _whole_weights(folder) else []
    return [file for each in adapters for name in ADAPTER_FILES if (file := each / name).is_file()]


def weight_files(model: str) -> list[Path]:
    """Lists a model's weights. It is empty if they are on a server, or not yet downloaded."""
    folder = Path(model) if Path(model).is_dir() else hub_snapshot(model)
    if not folder:
        return []
    files = _whole_weights(folder) + _adapter_files(folder)
    return files or sorted(folder.glob("adapter_model.*"), reverse=True)[:1]


def weights_digest(model: str) -> str | None:
    files = weight_files(model)
    return content_digest(files) if files else None


def base_digest(model: str) -> str | None:
    """Returns a digest of all that lies beneath a bare adapter, and None for any other model."""
    files: list[Path] = []
    while (own := weight_files(model)) and own[0].name in ADAPTER_FILES:
        config = own[0].with_name(ADAPTER_CONFIG)
        model = str((config.is_file() and read_json(config).get("base_model_name_or_path")) or "")
        beneath = weight_files(model) if model else []
        if not beneath or beneath[0] in files:  # its loader says what is wrong
            return None
        files += [config, *beneath]
    return content_digest(files) if files else None
