"""A run is a flat list of steps. A step's identity decides resuming, sharing and staleness."""

import json
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Generic, TypeVar

from rl.core.settings import Settings
from rl.core.store.records import Changes, differences
from rl.core.types import stable_hash

S = TypeVar("S", bound=Settings)


@dataclass(frozen=True)
class Identity:
    """All that a step's result depends on.

    `keys` are its settings, less those that are `Operational`. `inputs` are digests of what those
    name: weights, data and the user's code. An input that cannot be read here is left out.
    """

    keys: Mapping[str, Any]
    inputs: Mapping[str, str]

    @property
    def hash(self) -> str:
        """A digest of keys and inputs. Steps with one hash have one result, and so share it."""
        return f"{stable_hash(json.dumps([self.keys, self.inputs], sort_keys=True)):016x}"

    def changed_keys(self, stored: "Identity") -> Changes:
        return differences(stored.keys, self.keys)

    def changed_inputs(self, stored: "Identity") -> list[str]:
        """Lists the inputs whose digests differ. One that either side lacks counts as unchanged."""
        return [name for name, now in self.inputs.items() if stored.inputs.get(name, now) != now]


@dataclass(frozen=True)
class Step(Generic[S]):
    """One piece of work. It does only what its folder lacks, so running it again resumes it."""

    name: str
    settings: S
    folder: Path
    work: Callable[[S], object]

    def run(self) -> None:
        self.work(self.settings)
