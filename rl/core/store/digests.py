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
    """Hashes a file. The other arguments are only there to tell the cache of a change."""
    with file.open("rb") as handle:
        return hashlib.file_digest(handle, "sha256").hexdigest()


def content_digest(files: Sequence[Path]) -> str:
    """Returns a digest of every byte. A process reads each file once, unless it changes."""
    hashes = []
    for file in files:
        stat = file.stat()
        hashes.append(_whole_hash(file.resolve(), stat.st_ino, stat.st_size, stat.st_ctime_ns))
    return f"{stable_hash(hashes):016x}"


def hub_snapshot(model: str) -> Path | None:
    """Returns the cached folder of a hub model, which is named after its commit."""
    from huggingface_hub import try_to_load_from_cache

    try:
        config = try_to_load_from_cache(model, "config.json")
    except (ValueError, OSError):  # no hub name at all
        return None
    return Path(config).parent if isinstance(config, str) else None


def _whole_weights(folder: Path) -> list[Path]:
    for pattern in WEIGHTS:
        files = sorted(file for file in folder.glob(pattern) if file.name not in ADAPTER_FILES)
        if files:
            return files
    return []


def _adapter_files(folder: Path) -> list[Path]:
    """Lists the files of any adapter that lies beside a whole model's weights."""
    if not _whole_weights(folder):
        return []
    files = []
    for adapter in adapters_beside(folder):
        for name in ADAPTER_FILES:
            if (adapter / name).is_file():
                files.append(adapter / name)
    return files


def weight_files(model: str) -> list[Path]:
    """Lists a model's weights. It is empty if they are on a server, or not yet downloaded."""
    folder = Path(model) if Path(model).is_dir() else hub_snapshot(model)
    if not folder:
        return []
    files = _whole_weights(folder) + _adapter_files(folder)
    # A bare adapter has no whole weights. The reverse order prefers safetensors to bin.
    return files or sorted(folder.glob("adapter_model.*"), reverse=True)[:1]


def weights_digest(model: str) -> str | None:
    files = weight_files(model)
    return content_digest(files) if files else None


def base_digest(model: str) -> str | None:
    """Returns a digest of all that lies beneath a bare adapter, and None for any other model."""
    files: list[Path] = []
    own = weight_files(model)
    while own and own[0].name in ADAPTER_FILES:  # an adapter's base may be an adapter too
        config = own[0].with_name(ADAPTER_CONFIG)
        base = read_json(config).get("base_model_name_or_path") if config.is_file() else None
        beneath = weight_files(str(base)) if base else []
        if not beneath or beneath[0] in files:  # its loader says what is wrong
            return None
        files += [config, *beneath]
        own = beneath
    return content_digest(files) if files else None
