"""The recipe's keys. Each docstring is that key's entry in the reference."""

import re
from collections.abc import Callable, Iterable, Iterator
from functools import reduce
from operator import attrgetter
from pathlib import Path
from typing import Annotated, Any, Literal, Self

from pydantic import (
    BeforeValidator,
    Field,
    NonNegativeFloat,
    NonNegativeInt,
    PositiveInt,
    ValidationInfo,
    field_validator,
    model_validator,
)

from rl.core.schema import Config, OneOrMore, Text, key_error, suggest
from rl.core.store.layout import RESERVED_NAMES, RunFolder
from rl.core.types import Decoding
from rl.evaluation.settings import Controls, Eval, ReportConfig
from rl.methods.latent.settings import Latent
from rl.methods.scratchpads import Traces
from rl.sampling.settings.backends import KeyName, Server, Vllm
from rl.sampling.settings.prompt import Prompt, Sampling
from rl.sampling.settings.strategy import RewardModelConfig, Strategy
from rl.study.kinds import KINDS, Kind, Product, kind_named
from rl.study.recipes.benchmarks import as_suite, folder_name
from rl.study.recipes.overrides import dotted
from rl.tasks.base import AnyTask
from rl.tasks.file import File
from rl.training.settings import Train
from rl.training.sft.settings import Collect, Interpolate, NewModel, Sft

Seed = Annotated[int, Field(ge=0, lt=2**31)]
NEW = "new"  # as `model`: random weights
BASE = "base"  # as a stage's `model`: the recipe's own


class Reward(Config):
    correct: NonNegativeFloat = 1.0
    """The weight of a right answer. [algorithms.md](algorithms.md#rewards) defines each term."""
    format: NonNegativeFloat = 0.0
    """The weight of keeping to the form that the prompt asks for."""
    length: NonNegativeFloat = 0.0
    """The weight of a penalty on every token."""
    call: NonNegativeFloat = 0.0
    """The price of each call of a [tool](tools.md#rl-with-tools)."""
    overlong: NonNegativeFloat | None = None
    """The weight of a penalty on nearing `sampling.max_tokens`. Unset, the algorithm's own."""
    overlong_buffer: Annotated[float, Field(gt=0, le=1)] = 0.2
    """The share of `sampling.max_tokens` over which that penalty grows."""
    repetition: NonNegativeFloat = 0.0
    """The weight of a penalty on repeated runs of words."""
    language: NonNegativeFloat = 0.0
    """The weight of staying in the problem's script."""
    custom: dict[str, float] = Field(default={})
    """Your own functions and their weights, as `{module:function: weight}`."""

    @field_validator("custom", mode="before")
    @classmethod
    def _a_bare_name_weighs_one(cls, given: object) -> object:
        return {given: 1.0} if isinstance(given, str) else given

    @model_validator(mode="after")
    def _pays_for_something(self) -> Self:
        weights = self.model_dump(exclude={"overlong_buffer", "custom"}) | self.custom
        if not any(weights.values()):
            raise ValueError("has only weights of 0, so there is nothing to learn. Raise one.")
        return self


class Wandb(Config):
    mode: Literal["auto", "online", "offline", "disabled"] = "auto"
    """`auto` follows `WANDB_MODE`, and [uploads only if you ask](runs.md#modes)."""
    project: Text | None = None
    """The wandb project. Unset, it is `WANDB_PROJECT` or `rlvr-lab`."""
    entity: Text | None = None
    """The team or user. Unset, it is `WANDB_ENTITY` or your default."""
    name: Text | None = None
    """The run's name. Unset, it is `WANDB_NAME` or the run folder's."""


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
    queue: NonNegativeInt = 256
    """The most completions that may wait in the queue. Further requests are refused."""
    max_bytes: PositiveInt = 2**20
    """The largest request body, in bytes."""


class Recipe(Config):
    model: Text
    """A hub name, a model's or a finished run's folder, or `new` for random weights."""
    trained: OneOrMore[Text] = ()
    """Finished models to compare with `model`, in place of training one. `rlvr compare` sets it."""
    adapters_on_base: bool = False
    """Put an adapter in `trained` on `model`, if the base that it names cannot be found."""
    kind: str = "grpo"
    """`grpo`, `sft`, `collect`, `reward-model`, `latent`, `interpolate` or `eval`. See
    [stages.md](stages.md)."""
    out: Text = "runs/run"
    """The run folder. Unset, it is `runs/` and the recipe's name."""
    seed: Seed = 0
    """Decides the order of training problems and all sampling, but never the splits."""
    seeds: OneOrMore[Seed] = ()
    """Train once with each of these, in a subfolder. The base is evaluated once, with `seed`."""
    arms: dict[str, dict[str, Any]] = Field(default={})
    """Variants to compare, as `{name: {key: value}}`. See [stages.md](stages.md#arms-and-seeds)."""
    stages: dict[str, dict[str, Any]] = Field(default={})
    """Runs that build on each other, as `{name: {key: value}}`. See [stages.md](stages.md)."""
    if_new: bool = False
    """Skip this stage when `model` is a pretrained model. Later stages then start from that."""
    budgets: dict[str, dict[str, Any]] = Field(default={})
    """[Strategies to compare](strategies.md#comparing-them), as `{name: {key: value}}`."""
    task: AnyTask
    """The problems: `{name: ...}`, `{path: ...}`, `{hub: ...}` or `{mix: ...}`."""
    benchmarks: Annotated[dict[Text, dict[str, Any]], BeforeValidator(as_suite)] = Field(default={})
    """Test sets, as `{label: task}` or `math-suite`. Each may have its own `eval`, `sampling` and
    `prompt` keys. See [compare.md](compare.md#benchmarks)."""
    prompt: Prompt = Prompt()
    sampling: Sampling = Sampling()
    reward: Reward = Reward()
    train: Train = Train()
    new: NewModel = NewModel()
    latent: Latent = Latent()
    traces: Traces = Traces()
    sft: Sft = Sft()
    collect: Collect = Collect()
    interpolate: Interpolate = Interpolate()
    reward_model: RewardModelConfig = RewardModelConfig()
    strategy: Strategy = Strategy()
    eval: Eval = Eval()
    serve: Serve = Serve()
    openai: Server = Server()
    vllm: Vllm = Vllm()
    controls: Controls = Controls()
    report: ReportConfig = ReportConfig()
    wandb: Wandb = Wandb()

    @classmethod
    def dotted_keys(cls) -> Iterator[str]:
        """The task has no default to take its keys from, so a file stands for it."""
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
        return kind_named(self.kind)

    @property
    def makes(self) -> Product:
        return self.stage_kind.makes

    @property
    def trains(self) -> bool:
        """A model that solves problems, which a reward model does not."""
        return self.makes == "policy"

    @property
    def makes_model(self) -> bool:
        return self.makes in ("policy", "reward model")

    @property
    def folder(self) -> RunFolder:
        return RunFolder.at(self.out)

    @property
    def start(self) -> str:
        """What to load as the model that the run starts from."""
        return str(self.folder.start) if self.model == NEW else self.model

    @property
    def new_model(self) -> dict[str, Any]:
        """The keys that shape `model: new`."""
        return self.model_dump(include=set(self.stage_kind.new_model_keys))

    @property
    def product(self) -> Path:
        run = self.folder
        return run.model if self.makes_model else run.data if self.makes == "data" else run.root

    @property
    def eval_decoding(self) -> Decoding:
        keys = self.eval
        return Decoding(self.sampling.max_tokens, keys.temperature, keys.top_p, keys.top_k)

    def paths(self, key: str) -> list[str]:
        """What a key names: one path, none, or one for each of its entries."""
        value = attrgetter(key)(self)
        paths = [each.path for each in value] if isinstance(value, tuple) else [value]
        return list(filter(None, paths))

    def with_paths(self, keys: Iterable[str], change: Callable[[str, str], str | None]) -> Self:
        """With each of the `paths` of these keys replaced by `change(key, path)`."""

        def changed(value: Any, key: str, route: list[str]) -> Any:
            if isinstance(value, tuple):
                return tuple(changed(each, key, ["path"]) for each in value)
            if not route:
                return change(key, value)
            inner = getattr(value, route[0])
            return (
                value.model_copy(update={route[0]: changed(inner, key, route[1:])})
                if inner
                else value
            )

        return reduce(lambda recipe, key: changed(recipe, key, key.split(".")), keys, self)

    @field_validator("arms", "stages", "budgets")
    @classmethod
    def _are_members(
        cls, members: dict[str, dict[str, Any]], info: ValidationInfo
    ) -> dict[str, dict[str, Any]]:
        of_stages = info.field_name != "arms"
        the_studys = ["out", "arms", "report", "wandb", "benchmarks", "trained"]
        the_studys += ["seeds", "stages", "budgets"] * of_stages
        flat = {name: dotted(keys) for name, keys in members.items()}
        taken = {*RESERVED_NAMES, *(BASE, NEW) * of_stages}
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
