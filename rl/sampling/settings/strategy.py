"""The keys of `strategy`, and the table of strategies. Each key's docstring is its reference entry.

A method ships a strategy by adding a row to `STRATEGIES`. Its own keys go in a subclass of
`Strategy`, which may also override the questions that the core asks of that section.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Annotated, Any, Literal, Self, TypeVar

from pydantic import PositiveInt, field_validator

from rl.core.schema import Config, Text, suggest
from rl.core.types import Attempt, Decoding, Sampler, UserError

T = TypeVar("T")
# Marks a key that an entry of `budgets` may sweep, by giving it a list of values.
Swept = Annotated[T, "swept"]


@dataclass(frozen=True)
class StrategyRow:
    """What the core needs to know about one strategy."""

    # The generator, which is given a `StrategyContext`. The core runs its own two without this.
    attempt: Callable[[Any], Attempt] | None = None
    keys: tuple[str, ...] = ()  # the keys of `strategy` that it reads and some other does not
    is_parallel: bool = False  # it draws `strategy.samples` responses at once
    scores_text: bool = False  # it asks for the model's probability of given tokens
    uses_tools: bool = False  # it is part of the policy, and so is used in training too
    reads_long_input: bool = False  # it is handed the question, which the prompt only describes
    # Given the problem and the `Strategy`, it returns what the model is told instead.
    instructions: Callable[[str, Any], str] | None = None
    # Given the `Strategy`, it raises a `UserError` if the strategy cannot run on this machine.
    check: Callable[[Any], None] | None = None


STRATEGIES: dict[str, StrategyRow] = {"single": StrategyRow()}
# The row of any user's `module:function`.
CUSTOM = StrategyRow(keys=("samples", "reward_model", "score"), is_parallel=True)


class Strategy(Config):
    name: str = "single"
    """How each attempt is made: [one of ours](reasoning.md#test-time-compute), or
    `module:function`."""
    samples: Swept[PositiveInt] = 8
    """N: the samples, beams, particles or revisions in one attempt."""
    reward_model: Text | None = None
    """A reward model's folder, or the name of the stage that trains it."""
    score: Literal["min", "product", "last"] | None = None
    """A response's score, from those of its steps. Unset: `min` for right-or-wrong step labels."""

    @field_validator("name")
    @classmethod
    def _is_known(cls, name: str) -> str:
        if name not in STRATEGIES and ":" not in name:
            raise ValueError(f"cannot be {name!r}. {suggest(name, STRATEGIES)}")
        return name

    @property
    def row(self) -> StrategyRow:
        return STRATEGIES.get(self.name, CUSTOM)

    @property
    def is_custom(self) -> bool:
        return self.name not in STRATEGIES

    @property
    def scorer(self) -> str | None:
        """The reward model, if this strategy uses it."""
        return self.reward_model if "reward_model" in self.row.keys else None

    @property
    def samples_at_once(self) -> int:
        return self.samples if self.row.is_parallel else 1

    @property
    def uses_tools(self) -> bool:
        return self.row.uses_tools

    def with_instructions(self, problem: str) -> str:
        """Returns what the model is told in the place of the bare problem."""
        return self.row.instructions(problem, self) if self.row.instructions else problem

    # A subclass overrides those of the following to which its own keys matter.

    @property
    def is_plain(self) -> bool:
        """Whether an attempt is one sample, drawn as it would be with no `strategy` keys."""
        return self.name == "single"

    @property
    def is_unfitted(self) -> bool:
        """Whether some keys have still to be fitted on validation problems, before it can run."""
        return False

    @property
    def length_key(self) -> str | None:
        """The key that may help when a response runs out of room, besides `sampling.max_tokens`."""
        return None

    def user_code(self) -> dict[str, str]:
        """Maps each `module:function` that these keys name to the dotted key that names it."""
        return {self.name: "strategy.name"} if self.is_custom else {}

    def with_thinking_limit(self, tokens: int) -> Self | None:
        """Returns it with its thinking cut at `tokens`, or None if it takes no such limit."""
        return None

    def adapt_decoding(self, decoding: Decoding, sampler: Sampler) -> Decoding:
        """Returns `decoding` with what these keys ask of every request to `sampler`."""
        return decoding

    def check_sampler(self, sampler: Sampler, can_continue: bool) -> None:
        """Refuses a sampler that cannot run it. `can_continue` is as in `StrategyContext`."""
        if self.row.scores_text and not sampler.can_score:
            raise UserError(
                f"strategy.name is {self.name}, which weighs samples by their probability, and "
                "this model or backend cannot score text. Use a language model with "
                "eval.backend=local."
            )


def swept_keys() -> list[str]:
    """Lists the dotted keys that are marked as `Swept`."""
    fields = Strategy.extended().model_fields
    return [f"strategy.{name}" for name, field in fields.items() if "swept" in field.metadata]
