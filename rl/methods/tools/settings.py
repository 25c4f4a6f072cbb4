"""The keys of strategies with tools. Each docstring is that key's entry in the reference."""

from typing import Annotated

from pydantic import Field, NonNegativeFloat, NonNegativeInt, PositiveInt, field_validator

from rl.core.schema import Config, OneOrMore, Text
from rl.sampling.settings.strategy import Strategy, Swept
from rl.training.grpo.settings import Reward


class Sandbox(Config):
    seconds: Annotated[float, Field(gt=0, le=3600)] = 2.0
    """The longest that a program may run, its sub-calls aside."""
    megabytes: Annotated[int, Field(ge=1, le=2**20)] = 256
    """The most memory that a program may take."""
    characters: PositiveInt = 20_000
    """The most of a program's or a tool's output that is kept."""


class ToolKeys(Strategy):
    tools: Annotated[OneOrMore[Text], Field(min_length=1)] = ("calculator",)
    """For `react`: any of `calculator`, `python` and your own `module:function`."""
    turns: PositiveInt = 8
    """The most turns that a model with tools may take."""
    calls: NonNegativeInt = 1000
    """The most calls in an attempt: of tools, or of sub-models over all depths."""
    depth: Swept[Annotated[int, Field(ge=0, le=16)]] = 1
    """For `recursive`. 0 has no sub-calls, and 1 plain ones. Deeper ones run code too."""
    instruct: bool = True
    """Explain the tools before the problem. A model fine-tuned on them can do without."""
    sandbox: Sandbox = Sandbox()

    @field_validator("tools")
    @classmethod
    def _are_tools(cls, tools: tuple[str, ...]) -> tuple[str, ...]:
        for tool in tools:
            if tool not in ("calculator", "python") and ":" not in tool:
                raise ValueError(f"has {tool!r}. Use calculator, python or module:function.")
        if len({tool.rpartition(":")[2] for tool in tools}) < len(tools):
            raise ValueError("has two of one name, which the model cannot tell apart. Rename one.")
        return tools

    @property
    def length_key(self) -> str | None:
        return "strategy.turns" if self.uses_tools else super().length_key

    def user_code(self) -> dict[str, str]:
        own = {tool: "strategy.tools" for tool in self.tools if ":" in tool}
        return super().user_code() | own


class CallPrice(Reward):
    call: NonNegativeFloat = 0.0
    """The price of each call of a [tool](reasoning.md#rl-with-tools)."""
