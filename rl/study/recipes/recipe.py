"""The recipe's keys. Each docstring is that key's entry in the reference."""

import re
from collections.abc import Callable, Iterable, Iterator
from operator import attrgetter
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, Self

from pydantic import (
    BeforeValidator,
    Field,
    NonNegativeInt,
    PositiveInt,
    ValidationInfo,
    create_model,
    field_validator,
)

from rl.core.schema import Config, OneOrMore, Text, key_error, suggest
from rl.core.settings import NEW, Seed, Settings
from rl.core.store.layout import RESERVED_NAMES
from rl.core.tracking.settings import TrackedSettings
from rl.sampling.settings.backends import KeyName
from rl.study import registry  # noqa: F401 (it fills the tables that a recipe is checked against)
from rl.study.recipes.benchmarks import as_suite, folder_name
from rl.study.recipes.overrides import dotted
from rl.tasks.file import File
from rl.training.grpo.settings import GrpoSettings
from rl.training.kinds import KINDS, Kind, Product
from rl.training.sft.settings import SftSettings

BASE = "base"  # as a stage's `model`: the recipe's own


class Serve(Config):
    host: Text = "127.0.0.1"
    """The address that `rlvr serve` listens on. See [backends.md](backends.md#solve-and-serve)."""
    name: Text | None = None
    """The model's name for clients. Unset, it is `model`."""
    key_env: KeyName | None = None
    """The environment variable that holds the key that clients must send. Unset, none is needed."""
    reasoning: bool = True
    """Show the reasoning. Off, no client can have it, though it is still counted."""
    efforts: dict[str, NonNegativeInt] = Field(default={})
    """Thinking tokens by `reasoning_effort`. Unset ones are shares of `sampling.max_tokens`."""
    batch: PositiveInt = 64
    """The most completions that are sampled at once."""


class ReportConfig(Config):
    margin: Annotated[float, Field(gt=0, lt=1)] = 0.03
    """A difference in pass@k that is too small to matter."""
    labels: OneOrMore[Text] = ()
    """The models' names in tables and figures: the base's, then each trained model's or arm's."""


class Recipe(GrpoSettings, SftSettings, TrackedSettings):
    """The settings of all kinds of step together, and the keys that lay out a study."""

    adapters_on_base: bool = False
    """Put an adapter in `trained` on `model`, if the base that it names cannot be found."""
    seeds: OneOrMore[Seed] = ()
    """Train once with each of these, in a subfolder. The base is evaluated once, with `seed`."""
    arms: dict[str, dict[str, Any]] = Field(default={})
    """Variants to compare, as `{name: {key: value}}`. See [runs.md](runs.md#arms-and-seeds)."""
    stages: dict[str, dict[str, Any]] = Field(default={})
    """Runs that build on each other, as `{name: {key: value}}`. See [runs.md](runs.md#stages)."""
    if_new: bool = False
    """Skip this stage when `model` is a pretrained model. Later stages then start from that."""
    budgets: dict[str, dict[str, Any]] = Field(default={})
    """[Strategies to compare](reasoning.md#comparing-them), as `{name: {key: value}}`."""
    benchmarks: Annotated[dict[Text, dict[str, Any]], BeforeValidator(as_suite)] = Field(default={})
    """Test sets, as `{label: task}` or `math-suite`. Each may have its own `eval`, `sampling` and
    `prompt` keys. See [compare.md](compare.md#benchmarks)."""
    serve: Serve = Serve()
    report: ReportConfig = ReportConfig()

    @classmethod
    def dotted_keys(cls) -> Iterator[str]:
        """Yields every key. The task has no default, so the keys of a file task stand for it."""
        yield from super().dotted_keys()
        yield from (f"task.{key}" for key in File.model_fields)

    @field_validator("kind")
    @classmethod
    def _is_known(cls, kind: str) -> str:
        if kind not in KINDS:
            raise ValueError(f"cannot be {kind!r}. {suggest(kind, KINDS)}")
        return kind

    @field_validator("benchmarks")
    @classmethod
    def _have_own_folders(cls, benchmarks: dict[str, Any]) -> dict[str, Any]:
        if len({folder_name(label).casefold() for label in benchmarks}) < len(benchmarks):
            raise ValueError("has labels that differ only in letter case. Rename one.")
        return benchmarks

    @property
    def stage_kind(self) -> Kind:
        return KINDS[self.kind]

    @property
    def stage_settings(self) -> Settings:
        """The part of the recipe that its kind of stage reads."""
        return self.stage_kind.settings.of(self)

    @property
    def makes(self) -> Product:
        return self.stage_kind.makes

    @property
    def trains(self) -> bool:
        """Whether it makes a model that solves problems, which a reward model does not."""
        return self.makes == "policy"

    @property
    def makes_model(self) -> bool:
        return self.makes in ("policy", "reward model")

    @property
    def new_model(self) -> dict[str, Any]:
        """The keys that shape `model: new`."""
        return self.model_dump(include=set(self.stage_kind.new_model_keys))

    @property
    def product(self) -> Path:
        """The path of what the run makes: a model, a data set, or else its whole folder."""
        if self.makes_model:
            return self.folder.model
        if self.makes == "data":
            return self.folder.data
        return self.folder.root

    def paths(self, key: str) -> list[str]:
        """Returns the paths that a key names: one, none, or one for each of its entries."""
        value = attrgetter(key)(self)
        paths = [each.path for each in value] if isinstance(value, tuple) else [value]
        return list(filter(None, paths))

    def with_paths(self, keys: Iterable[str], change: Callable[[str, str], str | None]) -> Self:
        """Returns a copy in which each path of these keys is replaced by `change(key, path)`."""

        def changed(value: Any, key: str, route: list[str]) -> Any:
            if isinstance(value, tuple):
                return tuple(changed(each, key, ["path"]) for each in value)
            if not route:
                return change(key, value)
            inner = getattr(value, route[0])
            if not inner:
                return value
            return value.model_copy(update={route[0]: changed(inner, key, route[1:])})

        recipe = self
        for key in keys:
            recipe = changed(recipe, key, key.split("."))
        return recipe

    @field_validator("arms", "stages", "budgets")
    @classmethod
    def _are_members(
        cls, members: dict[str, dict[str, Any]], info: ValidationInfo
    ) -> dict[str, dict[str, Any]]:
        the_studys = ["out", "arms", "report", "wandb", "benchmarks", "trained"]
        taken = set(RESERVED_NAMES)
        if info.field_name != "arms":  # a stage or a budget is a single run
            the_studys += ["seeds", "stages", "budgets"]
            taken |= {BASE, NEW}
        flat = {name: dotted(keys) for name, keys in members.items()}
        for name, keys in flat.items():
            if not re.fullmatch(r"\w[\w+-]{0,59}", name) or name.casefold() in taken:
                raise key_error(
                    name, "cannot name its folder. Choose another, of letters, digits, - and _."
                )
            taken.add(name.casefold())
            for key in keys:
                if key.partition(".")[0] in the_studys:
                    raise key_error(f"{name}.{key}", "is the whole study's. Set it at the top.")
        return flat


if not TYPE_CHECKING:
    # The registry's stage kinds and keys are part of every recipe.
    _kinds = [kind.settings for kind in KINDS.values() if not issubclass(Recipe, kind.settings)]
    _own_keys = create_model("Recipe", __base__=(Recipe, *_kinds), __module__=__name__)
    Recipe = _own_keys.extended()
    Recipe.__qualname__ = "Recipe"
