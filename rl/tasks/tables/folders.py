"""The folders that `datasets` writes with `save_to_disk`, found without importing it."""

import json
from pathlib import Path
from typing import Any

from rl.core.types import UserError

STATE, SPLITS = "state.json", "dataset_dict.json"


def _listed(file: Path, key: str, inner: str | None = None) -> list[Path]:
    try:
        entries: list[Any] = json.loads(file.read_bytes())[key]
        return [file.parent / (entry[inner] if inner else entry) for entry in entries]
    except (ValueError, LookupError, TypeError):
        raise UserError(f"{file} is not as `datasets` writes it. Save the set again.") from None


def saved_splits(path: str | Path) -> dict[str, Path]:
    """The folder of each split of a `DatasetDict`. Any other path has none."""
    file = Path(path).expanduser() / SPLITS
    return {split.name: split for split in _listed(file, "splits")} if file.is_file() else {}


def training_split(path: str) -> str:
    """Of a `DatasetDict`, only this may be learned from. Any other path stands as it is."""
    return str(saved_splits(path).get("train", path))


def is_saved_dataset(path: Path) -> bool:
    return (path / STATE).is_file() or (path / SPLITS).is_file()


def data_files(path: Path) -> list[Path]:
    """The files that hold a table's rows: a saved data set's shards, or else the path itself."""
    if splits := saved_splits(path):
        return [file for split in splits.values() for file in data_files(split)]
    return _listed(path / STATE, "_data_files", "filename") if (path / STATE).is_file() else [path]
