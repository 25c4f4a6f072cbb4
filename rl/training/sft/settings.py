"""The keys of `sft`. Each docstring is that key's entry in the reference."""

import math
from collections.abc import Iterator
from typing import Annotated, Any, Self

from pydantic import (
    AfterValidator,
    PositiveFloat,
    PositiveInt,
    field_validator,
    model_validator,
)

from rl.core.schema import Config, NonEmpty, Text, bare_text_as, key_error
from rl.sampling.response_format import ResponseFormat
from rl.sampling.settings import SamplingSettings
from rl.sampling.settings.strategy import Strategy, StrategyRow
from rl.tasks.base import AnyTask
from rl.training.settings import GRPO_KEYS, Train, TrainingSettings


def _has_placeholders(hint: str) -> str:
    for placeholder in ("{problem}", "{answer}"):
        if placeholder not in hint:
            raise ValueError(f'has no {placeholder}. Write it like "{{problem}} = {{answer}}\\n".')
    return hint


Hint = Annotated[str, AfterValidator(_has_placeholders)]


class SftSource(Config):
    path: Text | None = None
    """A file of examples, or the name of an earlier `collect` stage."""
    encoding: str | None = None
    """That file's encoding, if it is text that is not UTF-8 and has no BOM, such as `cp1252`."""
    task: AnyTask | None = None
    """Or a task, whose training problems get traces. With neither, the recipe's own task."""
    strategy: Strategy = Strategy()
    draws: PositiveInt = 1
    """Traces to write for each problem, each with its own errors and dead ends."""
    hint: Hint | None = None
    """Prompt with this template, so that a new model learns what `collect.hint` means."""
    examples: PositiveInt | None = None
    """A cap on this source's examples."""

    @model_validator(mode="after")
    def _has_one_origin(self) -> Self:
        if self.path and self.task:
            raise key_error("task", "cannot go with path. Make them two entries of the list.")
        return self

    def response_format(self, settings: SamplingSettings) -> ResponseFormat:
        """Returns how its examples are written. A method that adds keys for this overrides it."""
        return settings.response_format


class Sft(Config):
    data: NonEmpty[SftSource] = (SftSource(),)
    """The sources of examples, which are shuffled together. See [runs.md](runs.md#sft)."""
    epochs: PositiveFloat | None = None
    """Passes over the examples. If set, it takes the place of `train.steps`."""

    @field_validator("data", mode="before")
    @classmethod
    def _bare_text_is_a_path(cls, given: Any) -> Any:
        return bare_text_as("path", given)


class SupervisedSettings(TrainingSettings):
    """What any training on examples reads: SFT, and the methods that build on its loop."""

    sft: Sft = Sft()

    @classmethod
    def keys_read(cls) -> Iterator[str]:
        for key in super().keys_read():
            is_grpos = key.startswith("train.") and key.removeprefix("train.") in GRPO_KEYS
            if not is_grpos and (key != "sft.data" or issubclass(cls, SftSettings)):
                yield key

    def can_continue(self, key: str, old: Any, new: Any) -> bool:
        return not self.sft.epochs and super().can_continue(key, old, new)

    def for_examples(self, examples: int) -> Self:
        """Returns the settings without GRPO's keys, and with any epochs turned into steps."""
        keys = self.train.model_dump(exclude=GRPO_KEYS)
        if epochs := self.sft.epochs:
            keys["steps"] = math.ceil(epochs * examples / self.train.prompts)
        return self.model_copy(update={"train": Train(**keys)})


class SftSettings(SupervisedSettings):
    """The settings of the stage kind `sft`, which alone reads `sft.data`."""

    def strategies_used(self) -> list[StrategyRow]:
        """A source's examples are written for its own strategy, if it names one."""
        return [*super().strategies_used(), *(source.strategy.row for source in self.sft.data)]
