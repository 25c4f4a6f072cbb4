"""Checkpoints as other trainers leave them: bare LoRA adapters, or with no tokenizer."""

import os
import re
import shlex
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from rl.backends.text import vocabulary_hash
from rl.console import say, warn
from rl.core import UserError
from rl.faults import model_error
from rl.runs.digests import weights_digest
from rl.runs.files import atomic, discard, read_json, write_json
from rl.runs.layout import grid_record
from rl.runs.model_files import check_model_files

ADAPTER_CONFIG, BASE_KEY = "adapter_config.json", "base_model_name_or_path"
TOKENIZER_FILES = ("tokenizer_config.json", "tokenizer.json")
_HUB_NAME = re.compile(r"(?:\w[\w.-]*/)?\w[\w.-]*")


def _file(model: str, name: str) -> Path | None:
    """Of a folder, or of a model on the hub."""
    if os.path.isdir(model):  # noqa: PTH112 (never raises)
        return path if (path := Path(model, name)).is_file() else None
    from transformers.utils import cached_file

    try:
        return Path(cached_file(model, name))
    except (OSError, ValueError):
        return None


def adapter_base(model: str) -> str | None:
    """The model that a bare adapter names as its base. None for any other model."""
    if _file(model, "config.json") or not (config := _file(model, ADAPTER_CONFIG)):
        return None
    return str(read_json(config).get(BASE_KEY) or "")


def _has_tokenizer(model: str) -> bool:
    return any(_file(model, name) for name in TOKENIZER_FILES)


def load_tokenizer(model: str) -> Any:
    """An adapter that has none takes its base's."""
    from transformers import AutoTokenizer

    base = adapter_base(model)
    source = base if base and not _has_tokenizer(model) else model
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
    for inner in (actor / "huggingface", actor / "lora_adapter"):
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


def _is_elsewhere(base: str | None) -> bool:
    """As when an adapter names a path on the cluster where it was trained."""
    return base is not None and not (_HUB_NAME.fullmatch(base) or (base and Path(base).is_dir()))


def is_incomplete(model: str) -> bool:
    if not os.path.isdir(model) or grid_record(Path(model)).exists():  # noqa: PTH112
        return False
    base = adapter_base(model)
    return _is_elsewhere(base) or not (base or _has_tokenizer(model))


def check_loadable(model: str, base: str) -> None:
    """Before the hours that the base's samples take."""
    from transformers import AutoConfig

    check_model_files(model)
    if grid_record(Path(model)).exists():
        return
    named = adapter_base(model)
    source = base if _is_elsewhere(named) else named or model
    try:
        AutoConfig.from_pretrained(source, trust_remote_code=False)
    except (OSError, ValueError) as error:
        needs = "the config.json of a causal language model"
        raise model_error("read the config of", source, error, needs) from None


def completed(model: str, base: str, folder: Path) -> Path:
    """Fills `folder` with links to an incomplete model, and with what it needs of `base`."""
    discard(folder)
    named = adapter_base(model)
    with atomic(folder) as draft:
        draft.mkdir()
        if not _has_tokenizer(model):
            say(f"{model} has no tokenizer, so it takes that of {base}.")
            load_tokenizer(base).save_pretrained(draft)
        if _is_elsewhere(named):
            warn(f"The adapter {model} names the base {named!r}, which is not here. Taking {base}.")
            config = read_json(Path(model, ADAPTER_CONFIG))
            write_json(draft / ADAPTER_CONFIG, config | {BASE_KEY: base})
        for file in filter(Path.is_file, Path(model).resolve().iterdir()):
            if not (draft / file.name).exists():
                (draft / file.name).symlink_to(file)
    return folder


def save_merged(adapter: str, folder: Path) -> None:
    """For vLLM, which is given whole models."""
    from peft import AutoPeftModelForCausalLM

    say(f"Merging {adapter} into its base")
    AutoPeftModelForCausalLM.from_pretrained(adapter).merge_and_unload().save_pretrained(folder)
    load_tokenizer(adapter).save_pretrained(folder)


@contextmanager
def plain_checkpoint(model: str) -> Iterator[str]:
    """Checks a model, and yields a folder or a hub name that any library can load as it is.

    That is the model itself, or a merged copy that is deleted at the end of the block.
    """
    check_model_files(model)
    if not adapter_base(model):
        yield model
        return
    with TemporaryDirectory() as folder:
        save_merged(model, Path(folder))
        yield folder
