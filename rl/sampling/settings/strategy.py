"""The keys of `strategy`. Each docstring is its key's reference entry."""

from typing import Annotated, Literal, Self

from pydantic import (
    Field,
    NonNegativeInt,
    PositiveInt,
    field_validator,
    model_validator,
)

from rl.core.schema import Config, OneOrMore, Text, key_error, suggest

Search = Literal["weighted", "beam", "revise"]
USE_TOOLS = ("react", "program", "recursive")
# Every strategy, with those keys that it reads and some other does not.
_OWN_KEYS = {
    "single": "",
    "vote": "samples confidence",
    "best-of-n": "samples reward_model score",
    "weighted": "samples reward_model score",
    "beam": "samples reward_model score width lookahead",
    "revise": "samples reward_model score revise_text",
    "optimal": "samples reward_model score width lookahead revise_text tokens options bins plan",
    "power": "samples exponent block",
    "react": "tools turns calls instruct sandbox",
    "program": "turns calls instruct sandbox",
    "recursive": "turns calls depth instruct sandbox",
}
NAMES = tuple(_OWN_KEYS)
KEYS_READ = {
    name: [f"strategy.{key}" for key in keys.split()]
    for name, keys in (_OWN_KEYS | {"custom": "samples reward_model score"}).items()
}
NEED_A_REWARD_MODEL = ("best-of-n", "weighted", "beam", "optimal")


class Bin(Config):
    """What `optimal` does with the problems whose estimate is at least `start`."""

    start: float
    name: Search
    samples: NonNegativeInt


class Sandbox(Config):
    seconds: Annotated[float, Field(gt=0, le=3600)] = 2.0
    """The longest that a program may run, its sub-calls aside."""
    megabytes: Annotated[int, Field(ge=1, le=2**20)] = 256
    """The most memory that a program may take."""
    characters: PositiveInt = 20_000
    """The most of a program's or a tool's output that is kept."""


class Strategy(Config):
    name: str = "single"
    """How each attempt is made: [one of ours](strategies.md), or `module:function`."""
    samples: PositiveInt = 8
    """N: the samples, beams, particles or revisions in one attempt. `optimal` draws this many
    samples to estimate the difficulty."""
    confidence: Annotated[float, Field(gt=0.5, le=1)] = 1.0
    """`vote` stops sampling once the leading answer is this likely to stay ahead. At 1, it stops
    only when no other answer can catch up."""
    max_thinking: NonNegativeInt | None = None
    """Cut the thinking at this many tokens, and force an answer."""
    min_thinking: NonNegativeInt | None = None
    """If the model ends its thinking before this many tokens, append `wait_text` and go on."""
    waits: NonNegativeInt | None = None
    """Append `wait_text` at least this many times, however long the thinking is."""
    wait_text: Text = "Wait"
    """The words that extend the thinking."""
    cue: str | None = None
    """What begins a forced answer. Unset: `<answer>` in a style with tags, else `Final answer:`."""
    answer_tokens: PositiveInt = 64
    """The longest forced answer."""
    reward_model: Text | None = None
    """A reward model's folder, or the name of the stage that trains it."""
    score: Literal["min", "product", "last"] | None = None
    """A response's score, from those of its steps. Unset: `min` for right-or-wrong step labels."""
    width: PositiveInt = 4
    """M: the continuations of each beam that is kept."""
    lookahead: NonNegativeInt = 0
    """Score a beam after this many more greedy steps."""
    revise_text: Text = "That may be wrong. Try again."
    """The text that asks for a revision."""
    tokens: PositiveInt | None = None
    """For `optimal`: the mean tokens to spend on a problem, its estimate included."""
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
    block: PositiveInt | None = None
    """For `power`: the tokens between resamplings. Unset, it is an eighth of `sampling.max_tokens`,
    and at least 8."""
    steps: PositiveInt | None = None
    """A [latent model](latent.md) takes exactly this many steps. Unset, it halts by itself."""
    tools: Annotated[OneOrMore[Text], Field(min_length=1)] = ("calculator",)
    """For `react`: any of `calculator`, `python` and your own `module:function`."""
    turns: PositiveInt = 8
    """The most turns that a model with tools may take."""
    calls: NonNegativeInt = 1000
    """The most calls in an attempt: of tools, or of sub-models over all depths."""
    depth: Annotated[int, Field(ge=0, le=16)] = 1
    """For `recursive`. 0 has no sub-calls, and 1 plain ones. Deeper ones run code too."""
    instruct: bool = True
    """Explain the tools before the problem. A model fine-tuned on them can do without."""
    sandbox: Sandbox = Sandbox()

    @field_validator("name")
    @classmethod
    def _is_known(cls, name: str) -> str:
        if name not in NAMES and ":" not in name:
            raise ValueError(f"cannot be {name!r}. {suggest(name, NAMES)}")
        return name

    @field_validator("tools")
    @classmethod
    def _are_tools(cls, tools: tuple[str, ...]) -> tuple[str, ...]:
        if strangers := [t for t in tools if t not in ("calculator", "python") and ":" not in t]:
            raise ValueError(f"has {strangers[0]!r}. Use calculator, python or module:function.")
        if len({tool.rpartition(":")[2] for tool in tools}) < len(tools):
            raise ValueError("has two of one name, which the model cannot tell apart. Rename one.")
        return tools

    @model_validator(mode="after")
    def _fits_together(self) -> Self:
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
        return (self.max_thinking, self.min_thinking, self.waits) != (None, None, None)

    @property
    def scorer(self) -> str | None:
        """The reward model, if this strategy uses it."""
        is_read = "strategy.reward_model" in KEYS_READ.get(self.name, KEYS_READ["custom"])
        return self.reward_model if is_read else None

    @property
    def is_custom(self) -> bool:
        return self.name not in NAMES

    @property
    def samples_at_once(self) -> int:
        return 1 if self.name in ("single", "revise", *USE_TOOLS) else self.samples

    @property
    def uses_tools(self) -> bool:
        return self.name in USE_TOOLS

    @property
    def takes_limits(self) -> bool:
        return not (self.uses_beams or self.uses_tools or self.name == "power")

    @property
    def uses_beams(self) -> bool:
        choices = [each.name for each in self.plan] or list(self.options)
        return "beam" in (choices if self.name == "optimal" else [self.name])

    @property
    def is_plain(self) -> bool:
        return self.name == "single" and not (self.forces or self.steps)

    @property
    def is_unfitted(self) -> bool:
        return self.name == "optimal" and not self.plan
