"""The keys that every step has. Each docstring of a key is its entry in the reference.

A step's settings are a subclass of `Settings`, with the sections of the recipe that it reads.
"""

from collections.abc import Iterator
from pathlib import Path
from typing import Annotated, Any, Self

from pydantic import Field

from rl.core.schema import Config, Operational, Text
from rl.core.store.layout import RunFolder

Seed = Annotated[int, Field(ge=0, lt=2**31)]
NEW = "new"  # as `model`: random weights
# A wheel carries the recipes inside the package, and a checkout has them beside it.
_PACKAGE = Path(__file__).resolve().parents[1]
SHIPPED = _PACKAGE / "_recipes" if (_PACKAGE / "_recipes").is_dir() else _PACKAGE.parent / "recipes"


class Settings(Config):
    model: Text
    """A hub name, a model's or a finished run's folder, or `new` for random weights."""
    kind: str = "grpo"
    """`grpo`, `sft`, `collect`, `reward-model`, `latent`, `interpolate` or `eval`. See
    [runs.md](runs.md#stages)."""
    out: Operational[Text] = "runs/run"
    """The run folder. Unset, it is `runs/` and the recipe's name."""
    seed: Seed = 0
    """Decides the order of training problems and all sampling, but never the splits."""

    @classmethod
    def of(cls, wider: "Settings") -> Self:
        """Takes these settings from a recipe, and leaves the rest of it behind."""
        own = cls.extended()
        values = {name: getattr(wider, name) for name in own.model_fields}
        return own.model_construct(wider.model_fields_set & values.keys(), **values)

    @classmethod
    def keys_read(cls) -> Iterator[str]:
        """Yields the dotted keys that a step with these settings reads."""
        return cls.extended().dotted_keys()

    @property
    def folder(self) -> RunFolder:
        return RunFolder.at(self.out)

    @property
    def start(self) -> str:
        """What to load as the model that the run starts from."""
        return str(self.folder.start) if self.model == NEW else self.model

    def identity(self) -> dict[str, Any]:
        """Returns the keys on which the step's result depends, with their values."""
        read = set(self.keys_read())
        return {key: value for key, value in self.counted_keys().items() if key in read}

    def user_code(self) -> list[str]:
        """Lists the user's functions, as `module:function`, on which the result depends."""
        return []

    def can_continue(self, key: str, old: Any, new: Any) -> bool:
        """Returns whether work that was done under the old value is a start on the new one."""
        return False
