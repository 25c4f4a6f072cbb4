"""The keys of searches and of budget forcing. Each docstring is that key's reference entry."""

from typing import Annotated, Literal, Self

from pydantic import Field, NonNegativeInt, PositiveInt, model_validator

from rl.core.schema import Config, OneOrMore, Text, key_error
from rl.core.types import Sampler, UserError
from rl.evaluation.settings import Eval
from rl.sampling.settings.strategy import Strategy, Swept

Search = Literal["weighted", "beam", "revise"]
NEED_A_REWARD_MODEL = ("best-of-n", "weighted", "beam", "optimal")


class Bin(Config):
    """What `optimal` does with the problems whose estimate is at least `start`."""

    start: float
    name: Search
    samples: NonNegativeInt


class SearchKeys(Strategy):
    confidence: Annotated[float, Field(gt=0.5, le=1)] = 1.0
    """`vote` stops sampling once the leading answer is this likely to stay ahead. At 1, it stops
    only when no other answer can catch up."""
    max_thinking: Swept[NonNegativeInt | None] = None
    """Cut the thinking at this many tokens, and force an answer."""
    min_thinking: Swept[NonNegativeInt | None] = None
    """If the model ends its thinking before this many tokens, append `wait_text` and go on."""
    waits: Swept[NonNegativeInt | None] = None
    """Append `wait_text` at least this many times, however long the thinking is."""
    wait_text: Text = "Wait"
    """The words that extend the thinking."""
    cue: str | None = None
    """What begins a forced answer. Unset: `<answer>` in a style with tags, else `Final answer:`."""
    width: PositiveInt = 4
    """M: the continuations of each beam that is kept."""
    lookahead: NonNegativeInt = 0
    """Score a beam after this many more greedy steps."""
    revise_text: Text = "That may be wrong. Try again."
    """The text that asks for a revision."""
    tokens: Swept[PositiveInt | None] = None
    """For `optimal`: the mean tokens to spend on a problem, including the N samples that estimate
    its difficulty."""
    options: dict[Search, OneOrMore[PositiveInt]] = Field(
        default={"weighted": (2, 6, 14, 30), "beam": (4, 16)}, min_length=1
    )
    """What `optimal` may do after its estimate, besides nothing, as `{name: [N, ...]}`."""
    bins: PositiveInt = 5
    """For `optimal`: the number of difficulty bins."""
    plan: tuple[Bin, ...] = ()
    """For `optimal`: the strategy in each bin. Unset, it is fitted on the validation split."""
    exponent: Annotated[float, Field(ge=1, le=100)] = 4.0
    """`power` draws a response in proportion to its probability raised to this."""

    @model_validator(mode="after")
    def _search_keys_fit_together(self) -> Self:
        if self.name in NEED_A_REWARD_MODEL and not self.reward_model:
            raise key_error(
                "reward_model",
                f"is needed by {self.name}. Train one with kind=reward-model, and name its folder.",
            )
        if self.name == "optimal" and not (self.tokens or self.plan):
            raise key_error("tokens", "is needed by optimal. Set it to the mean tokens to spend.")
        if self.max_thinking is not None and (self.min_thinking or 0) > self.max_thinking:
            raise key_error("min_thinking", "is above strategy.max_thinking. Lower it.")
        if self.forces and not self.takes_limits:
            raise key_error("name", f"is {self.name}, which takes no limit on thinking. Unset it.")
        return self

    @property
    def forces(self) -> bool:
        """Whether budget forcing is on."""
        return (self.max_thinking, self.min_thinking, self.waits) != (None, None, None)

    @property
    def takes_limits(self) -> bool:
        """Whether budget forcing can go with this strategy."""
        return not (self.uses_beams or self.uses_tools or self.name == "power")

    @property
    def uses_beams(self) -> bool:
        if self.name != "optimal":
            return self.name == "beam"
        if self.plan:
            return any(each.name == "beam" for each in self.plan)
        return "beam" in self.options

    @property
    def is_plain(self) -> bool:
        return super().is_plain and not self.forces

    @property
    def is_unfitted(self) -> bool:
        return super().is_unfitted or (self.name == "optimal" and not self.plan)

    @property
    def length_key(self) -> str | None:
        return "strategy.max_thinking" if self.takes_limits else super().length_key

    def with_thinking_limit(self, tokens: int) -> Self | None:
        if not self.takes_limits:
            return None
        least = min(self.min_thinking or 0, tokens)
        return self.model_copy(update={"max_thinking": tokens, "min_thinking": least})

    def check_sampler(self, sampler: Sampler, can_continue: bool) -> None:
        super().check_sampler(sampler, can_continue)
        if not can_continue and (self.forces or self.uses_beams):
            raise UserError(
                "A limit on thinking and beam search both continue a reply, which a chat server "
                "cannot. Use another prompt.style, or the local backend."
            )
        if self.forces:
            sampler.forced("")  # a model that cannot go on from a text refuses this


class BudgetKeys(Eval):
    repeats: PositiveInt = 1
    """Attempts at each problem, for each point of `budgets`."""
