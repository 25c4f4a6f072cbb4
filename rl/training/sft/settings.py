"""The keys of `new`, `sft` and `collect`. Each docstring is that key's entry in the reference."""

from typing import Annotated, Any, Self

from pydantic import (
    AfterValidator,
    Field,
    NonNegativeFloat,
    PositiveFloat,
    PositiveInt,
    field_validator,
    model_validator,
)

from rl.core.schema import Config, NonEmpty, Text, bare_text_as, key_error
from rl.methods.scratchpads import Traces
from rl.sampling.settings.strategy import Strategy
from rl.tasks.base import AnyTask


def _has_placeholders(hint: str) -> str:
    for placeholder in ("{problem}", "{answer}"):
        if placeholder not in hint:
            raise ValueError(f'has no {placeholder}. Write it like "{{problem}} = {{answer}}\\n".')
    return hint


Hint = Annotated[str, AfterValidator(_has_placeholders)]


class NewModel(Config):
    layers: PositiveInt = 4
    """The number of layers in the Llama that `model: new` starts from random weights."""
    width: PositiveInt = 128
    """The hidden size of that model."""
    heads: PositiveInt = 4
    """The number of attention heads in that model."""
    context: PositiveInt = 2048
    """The context length of that model, in tokens."""

    @model_validator(mode="after")
    def _heads_fit(self) -> Self:
        if self.width % (2 * self.heads):  # rotary positions turn pairs of numbers
            raise key_error("width", f"must be a multiple of {2 * self.heads}, twice the heads.")
        return self


class SftSource(Config):
    path: Text | None = None
    """A file of examples, or the name of an earlier `collect` stage."""
    encoding: str | None = None
    """That file's encoding, if it is text that is not UTF-8 and has no BOM, such as `cp1252`."""
    task: AnyTask | None = None
    """Or a task, whose training problems get traces. With neither, the recipe's own task."""
    traces: Traces = Traces()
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


class Sft(Config):
    data: NonEmpty[SftSource] = (SftSource(),)
    """The sources of examples, which are shuffled together. See [stages.md](stages.md#sft)."""
    epochs: PositiveFloat | None = None
    """Passes over the examples. If set, it takes the place of `train.steps`."""

    @field_validator("data", mode="before")
    @classmethod
    def _bare_text_is_a_path(cls, given: Any) -> Any:
        return bare_text_as("path", given)


class Collect(Config):
    problems: PositiveInt = 1000
    """A cap on the training problems to sample."""
    samples: PositiveInt = 4
    """How many responses to sample for each problem."""
    keep: PositiveInt = 1
    """The most distinct responses to keep for one problem."""
    temperature: NonNegativeFloat = 1.0
    """The sampling temperature; 0 is greedy. The backend, top-p and top-k are those of `eval`."""
    correct: bool = True
    """Keep only right answers."""
    readable: bool = True
    """Keep only responses that stop by themselves, with no loop, in the problem's script."""
    sound: bool = False
    """Keep only reasoning that passes the [exact step checker](traces.md)."""
    revisions: bool = False
    """Put up to four of the problem's wrong samples before each example, to train for `revise`."""
    hint: Hint | None = None
    """Retry unsolved problems under this template, which holds `{problem}` and `{answer}`."""


class Interpolate(Config):
    trained: Text | None = None
    """The model, or the earlier stage, whose weights are mixed with those of `model`."""
    weight: Annotated[float, Field(gt=0, le=1)] = 0.5
    """The trained model's share of the mixed weights."""
