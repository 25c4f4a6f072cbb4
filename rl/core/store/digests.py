"""Digests of weights and data files, which tell whether stored work still belongs to them."""

import hashlib
from collections.abc import Mapping, Sequence
from functools import lru_cache
from pathlib import Path

from rl.core.store.adapter_folders import adapters_beside
from rl.core.store.layout import RunFolder
from rl.core.types import stable_hash

ENDS_BYTES = 2**22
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


def weights_digest(model: str) -> str | None:
    """None where the weights are not on this machine: on a server, or not yet downloaded."""
    if not (folder := Path(model) if Path(model).is_dir() else hub_snapshot(model)):
        return None
    files = _whole_weights(folder) + _adapter_files(folder)
    files = files or sorted(folder.glob("adapter_model.*"), reverse=True)[:1]
    return content_digest(files) if files else None


def _partial_hash(file: Path) -> str:
    with file.open("rb") as handle:
        if file.suffix != ".safetensors":
            return hashlib.file_digest(handle, "blake2b").hexdigest()
        head = handle.read(ENDS_BYTES)
        handle.seek(max(file.stat().st_size - ENDS_BYTES, 0))
        return hashlib.blake2b(head + handle.read()).hexdigest()


def file_digests(files: Mapping[str, Sequence[Path]]) -> dict[str, str]:
    """As format 1 has them in `run.json` and in folder names: of weights, only the two ends."""
    return {
        key: f"{stable_hash(list(map(_partial_hash, named))):016x}"
        for key, named in files.items()
        if named and all(file.is_file() for file in named)
    }


def model_digests(model: str, reward_model: str | None) -> dict[str, str]:
    """`file_digests` of local models, by the key that names each."""
    files = {"model": sorted(Path(model).glob("*.safetensors")) + _adapter_files(Path(model))}
    if reward_model:
        run = RunFolder.at(reward_model)
        files["strategy.reward_model"] = sorted(
            file for folder in (run.root, run.model) for file in folder.glob("*.safetensors")
        )
    return file_digests(files)
