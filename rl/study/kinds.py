"""The table of stage kinds. Each feature describes its own, in its folder."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from pkgutil import resolve_name
from typing import TYPE_CHECKING, Literal

if TYPE_CHECKING:
    from rl.evaluation.evaluator import Evaluator
    from rl.study.recipes.recipe import Recipe

# By name, as the features import the recipe. None of these modules imports torch.
KINDS = {
    "grpo": "rl.training.grpo.stage:GRPO",
    "sft": "rl.training.sft.stage:SFT",
    "collect": "rl.methods.star.rejection_sampling:COLLECT",
    "reward-model": "rl.methods.reward_models.stage:REWARD_MODEL",
    "latent": "rl.methods.latent.stage:LATENT",
    "interpolate": "rl.methods.interpolation.stage:INTERPOLATE",
    "eval": "rl.evaluation.evaluator:EVAL",
}
Product = Literal["policy", "reward model", "data", "evaluation"]


def _nothing(*_: object) -> None:
    pass


@dataclass(frozen=True)
class Kind:
    makes: Product
    make: Callable[["Recipe", "Evaluator"], None] = _nothing
    reads: tuple[str, ...] = ()  # keys and sections. What no kind lists, every kind reads
    inputs: tuple[str, ...] = ()  # keys that name a data file, or an earlier stage that makes one
    models: tuple[str, ...] = ()  # keys that name another model, or an earlier stage
    validate: Callable[["Recipe"], None] = _nothing  # what the recipe alone can tell
    check: Callable[[Sequence["Recipe"]], None] = _nothing  # of its runs, on this machine
    new_model: Callable[["Recipe", Path], None] | None = None  # saves the weights of `model: new`
    new_model_keys: tuple[str, ...] = ("new",)  # the sections that shape them
    base_first: bool = False  # evaluate the base before the work, and not after it
    assess: Callable[["Recipe"], None] = _nothing  # measures a product that has no pass@k


def kind_named(name: str) -> Kind:
    return resolve_name(KINDS[name])


def is_within(key: str, sections: Sequence[str]) -> bool:
    """Whether the dotted key is one of `sections`, or lies below one."""
    return f"{key}.".startswith(tuple(f"{section}." for section in sections))


def is_read(key: str, kind: Kind) -> bool:
    listed = [each for name in KINDS for each in kind_named(name).reads]
    return is_within(key, (*kind.reads, "train.engine")) or not is_within(key, listed)
