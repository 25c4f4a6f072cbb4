"""The table of model types other than the language model. It is apart so as to need no torch.

A model of another type answers with no text of its own. It has no tokenizer or chat template,
gives no token a probability, and runs only on the local backend.
"""

import os
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

LANGUAGE = "language"


@dataclass(frozen=True)
class ModelType:
    marker: str  # the name of a file that only the folders of this type's models hold
    load: Callable[[str, Any], Any]  # given a folder and a torch device, it returns a `Loaded`


MODEL_TYPES: dict[str, ModelType] = {}


def type_of_model(model: str) -> str:
    """Returns `LANGUAGE` or a name in `MODEL_TYPES`, for a folder or a hub name."""
    for name, model_type in MODEL_TYPES.items():
        if os.path.isfile(Path(model, model_type.marker)):  # noqa: PTH113 (never raises)
            return name
    return LANGUAGE


def is_language_model(model: str) -> bool:
    return type_of_model(model) == LANGUAGE
