"""Checks checkpoints as other trainers leave them, and makes them whole."""

import os
import shlex
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from rl.core.console import say
from rl.core.faults import model_error
from rl.core.store.adapter_folders import ADAPTER_CONFIG, VERL_ADAPTER, adapters_beside
from rl.core.store.digests import weights_digest
from rl.core.store.files import atomic, discard, read_json, write_json
from rl.core.store.model_files import check_model_files
from rl.core.types import UserError
from rl.sampling.backends.adapters import BASE_KEY, Parts, is_available, parts_as_trained, parts_of
from rl.sampling.backends.adapters import adapter_base as adapter_base
from rl.sampling.backends.model_types import is_language_model
from rl.sampling.backends.tensors import model_file
from rl.sampling.backends.text import vocabulary_hash

TOKENIZER_FILES = ("tokenizer_config.json", "tokenizer.json")


def _has_tokenizer(model: str) -> bool:
    return any(model_file(model, name) for name in TOKENIZER_FILES)


def load_tokenizer(model: str) -> Any:
    """An adapter that has none takes its base's."""
    from transformers import AutoTokenizer

    source = model
    if adapter_base(model) and not _has_tokenizer(model):
        parts = parts_of(model)
        layers = [*map(str, reversed(parts.adapters)), parts.weights]
        source = next(filter(_has_tokenizer, layers), parts.weights)
    try:
        return AutoTokenizer.from_pretrained(source)
    except (OSError, ValueError) as error:
        raise model_error("load the tokenizer of", source, error) from None


def vocabulary(model: str) -> int:
    return vocabulary_hash(load_tokenizer(model))


def with_weights(model: str) -> str:
    """verl keeps a step's model in `actor/huggingface`, if it was told to save one."""
    folder = Path(model).expanduser()
    if not os.path.isdir(folder):  # noqa: PTH112 (never raises)
        return model
    if weights_digest(str(folder)):
        return str(folder)
    actor = folder / "actor" if (folder / "actor").is_dir() else folder
    for inner in (actor / "huggingface", actor / VERL_ADAPTER):
        if inner.is_dir() and weights_digest(str(inner)):
            return str(inner)
    if any(actor.glob("model_world_size_*.pt")):
        raise UserError(
            f"{actor} holds verl's shards, and no whole model. Merge them first: python -m "
            f"verl.model_merger merge --backend fsdp --local_dir {shlex.quote(str(actor))} "
            "--target_dir DIR"
        )
    inner = next((path.parent for path in sorted(folder.glob("*/*.safetensors"))), folder / "STEP")
    raise UserError(f"{folder} holds no weights. Name a model's own folder, such as {inner}.")


def lacks_its_base(model: str) -> bool:
    """Says whether this is an adapter whose base is neither on this machine nor on the hub."""
    base = adapter_base(model)
    return base is not None and not is_available(base)


def is_incomplete(model: str) -> bool:
    if not os.path.isdir(model) or not is_language_model(model):  # noqa: PTH112
        return False
    return lacks_its_base(model) or not (adapter_base(model) or _has_tokenizer(model))


def check_model(model: str, base: str = "", *, put_on_base: bool = False) -> None:
    """Refuses a model that would not load as it was saved, without loading its weights.

    `base` is the model that it is compared with. With `put_on_base`, an adapter in a folder takes
    that in place of a base that is not available.
    """
    from rl.sampling.backends.weights import check_weights, loading

    check_model_files(model)
    if not is_language_model(model):
        return  # other types are loaded strictly
    with loading(model):
        if put_on_base and is_incomplete(model) and lacks_its_base(model):
            beneath = parts_of(base)
            parts = Parts(beneath.weights, (*beneath.adapters, Path(model)))
        else:
            parts = parts_of(model, base)
    check_weights(parts)


def completed(model: str, base: str, folder: Path) -> Path:
    """Fills `folder` with links to an incomplete model, and with what it needs of `base`."""
    discard(folder)
    source = Path(model).absolute()
    with atomic(folder) as draft:
        draft.mkdir()
        if not _has_tokenizer(model):
            say(f"{model} has no tokenizer, so it takes that of {base}.")
            load_tokenizer(base).save_pretrained(draft)
        if lacks_its_base(model):
            config = read_json(source / ADAPTER_CONFIG)
            write_json(draft / ADAPTER_CONFIG, config | {BASE_KEY: base})
        subfolders = [each for each in adapters_beside(source) if each != source]
        for path in (*filter(Path.is_file, source.iterdir()), *subfolders):
            if not (draft / path.name).exists():
                (draft / path.name).symlink_to(path)
    return folder


def save_merged(model: str, folder: Path) -> None:
    """Saves a whole model, with any adapters merged in and no wrapper's prefix."""
    from rl.sampling.backends.weights import merged_weights, quiet_transformers

    say(f"Writing a plain copy of {model}")
    with quiet_transformers():
        merged_weights(parts_as_trained(model) or parts_of(model)).save_pretrained(folder)
    load_tokenizer(model).save_pretrained(folder)


@contextmanager
def plain_checkpoint(model: str) -> Iterator[str]:
    """Checks a model, and yields a folder or a hub name that any library can load as it is.

    That is the model itself, or a merged or renamed copy that is deleted at the end of the block.
    """
    from rl.sampling.backends.weights import is_on_bf16, is_plain

    check_model(model)
    as_trained = parts_as_trained(model)  # vLLM would round a LoRA run's fp32 weights its own way
    if is_plain(model) and not (as_trained and is_on_bf16(as_trained)):
        yield model
        return
    with TemporaryDirectory() as folder:
        save_merged(model, Path(folder))
        yield folder
