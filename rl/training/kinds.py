"""A kind of stage: what it reads, what it makes, and how. The registry lists them."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal

from rl.core.schema import is_within
from rl.core.settings import Settings
from rl.evaluation.evaluator import Evaluator
from rl.sampling.backends.model_types import LANGUAGE

Product = Literal["policy", "reward model", "data", "evaluation"]


def _nothing(*_: object) -> None:
    pass


@dataclass(frozen=True)
class Kind:
    """Each of its functions is given an instance of `settings`, or one for each of its runs."""

    makes: Product
    settings: type[Settings]
    make: Callable[[Any, Evaluator], None] = _nothing
    inputs: tuple[str, ...] = ()  # keys that name a data file, or an earlier stage that makes one
    models: tuple[str, ...] = ()  # keys that name another model, or an earlier stage
    validate: Callable[[Any], None] = _nothing  # what the settings alone can tell
    check: Callable[[Sequence[Any]], None] = _nothing  # of its runs, on this machine
    new_model: Callable[[Any, Path], None] | None = None  # saves the weights of `model: new`
    new_model_keys: tuple[str, ...] = ("new",)  # the sections that shape them
    model_type: str = LANGUAGE  # of the models that it starts from and makes
    base_first: bool = False  # evaluate the base before the work, and not after it
    assess: Callable[[Any], None] = _nothing  # measures a product that has no pass@k
    files: tuple[str, ...] = ()  # its own in the run folder, each with a row in `ownership.FIELDS`
    # Names the strategies that it writes examples for, and whose keys it therefore reads.
    writes_for: Callable[[Any], Iterable[str]] = lambda _: ()


KINDS: dict[str, Kind] = {}


def is_read(key: str, kind: Kind) -> bool:
    """Returns whether a run of this kind reads a key. Those of no kind are the whole run's."""

    def reads(each: Kind) -> bool:
        read = set(each.settings.keys_read())
        sections = {name.rpartition(".")[0] for name in read}
        return key in read or is_within(key, read - sections)

    is_evaluations = key == "train.engine" or reads(KINDS["eval"])
    return is_evaluations or reads(kind) or not any(map(reads, KINDS.values()))
