"""The keys of `prompt` and `sampling`. Each docstring is that key's entry in the reference."""

from functools import partial
from typing import Annotated, Any, Literal, Self

from pydantic import (
    AfterValidator,
    BeforeValidator,
    Field,
    JsonValue,
    NonNegativeInt,
    PositiveInt,
    field_validator,
    model_validator,
)

from rl.core.schema import Config, OneOrMore, Operational, Text, bare_text_as, key_error


def _no_unread_escape(stops: tuple[str, ...]) -> tuple[str, ...]:
    if any(stop.startswith("\\n") and not stop[2:3].islower() for stop in stops):
        raise ValueError('holds a backslash and an n. For a new line, use double quotes: ["\\n"].')
    return stops


Stops = Annotated[OneOrMore[Text], AfterValidator(_no_unread_escape)]


class Prompt(Config):
    style: Literal["auto", "few-shot", "chat", "r1-zero", "scratchpad"] = "auto"
    """`auto` is `chat` given a chat template and no `template`, and otherwise `few-shot`."""
    template: str | None = None
    """Replaces the style's text. `{problem}` is its placeholder; other braces are plain text."""
    system: str | None = None
    """A system message in `chat`, and the first paragraph in other styles."""
    shots: NonNegativeInt = 0
    """In the style `scratchpad`, show this many training problems, worked as `traces` says."""
    truncate: bool = False
    """Cut the head off a problem that overruns the model's context. Off, it is left out."""
    stop: Stops | None = None
    """This prompt's own stop strings, in the place of `sampling.stop`."""

    @field_validator("template")
    @classmethod
    def _has_placeholder(cls, template: str | None) -> str | None:
        if template is not None and "{problem}" not in template:
            raise ValueError("has no {problem}. Put that where the problem's text should go.")
        return template

    @model_validator(mode="after")
    def _can_show_shots(self) -> Self:
        if self.shots and self.style != "scratchpad":
            raise key_error("shots", "needs the style scratchpad. Set prompt.style=scratchpad.")
        return self


Prompts = Annotated[tuple[Prompt, ...], BeforeValidator(partial(bare_text_as, "template"))]


class Sampling(Config):
    max_tokens: PositiveInt = 1024
    """The most tokens in a response, TRL's `max_completion_length`. Unset, it is doubled until a
    [first batch](runs.md#the-length-of-a-response) has room to finish."""
    stop: Stops | None = None
    """Strings that end a response. Unset, the style's own are used."""
    batch_tokens: Operational[PositiveInt | None] = None
    """Tokens whose keys and values are held at once. Unset: 1 GiB's worth, or a fifth of a GPU."""
    truncated: Literal["wrong", "graded"] = "wrong"
    """A response that is cut off before it marks an answer is `wrong`. Leave it unset. A folder
    that was begun with `graded`, which reads the last number, keeps that; a new run refuses it."""
    thinking: tuple[Text, ...] = ()
    """The markers that open and close the model's thinking, which is never graded. Unset, they
    come from the tokenizer. [Common ones](verifier.md#thinking) are always known."""

    chat_template_kwargs: dict[str, JsonValue] = Field(default={})
    """Arguments for the model's chat template, such as `{enable_thinking: false}`."""

    @field_validator("chat_template_kwargs")
    @classmethod
    def _reads_typed_switches(cls, given: dict[str, Any]) -> dict[str, Any]:
        """The command line gives text, and a template would take "false" for true."""
        switches = {"true": True, "false": False}
        return {key: switches.get(str(each).lower(), each) for key, each in given.items()}

    @field_validator("thinking", mode="before")
    @classmethod
    def _is_a_pair(cls, given: object) -> object:
        if not isinstance(given, list | tuple) or len(given) not in (0, 2):
            raise ValueError('needs an opening and a closing marker, as in ["<t>", "</t>"].')
        if given and (given[0] == given[1] or not all(str(each).strip() for each in given)):
            raise ValueError("needs two markers that differ, and neither may be blank.")
        return given
