"""OpenAI's two requests, and the attempts that they request."""

import secrets
from dataclasses import replace
from typing import Annotated, Any, Literal

from pydantic import BaseModel, ConfigDict, Field, NonNegativeInt, PositiveInt, model_validator

from rl.core.schema import OneOrMore, Text
from rl.core.streams import with_context
from rl.core.types import Chat, Problem, Span, stable_hash
from rl.sampling.harness import Harness
from rl.sampling.settings.strategy import Strategy
from rl.sampling.strategies.context import StrategyContext
from rl.study.recipes.recipe import Serve

# Thinking tokens, as shares of sampling.max_tokens.
EFFORTS = {"none": 0, "minimal": 0.125, "low": 0.25, "medium": 0.5, "high": 1, "xhigh": 2, "max": 4}
# Anything but these values would change the reply, and so cannot be passed over in silence.
UNSUPPORTED: dict[str, tuple[Any, ...]] = {
    **dict.fromkeys(("tools", "functions", "logit_bias", "suffix", "audio"), ([], {}, "")),
    **dict.fromkeys(("frequency_penalty", "presence_penalty", "min_p", "echo"), (0,)),
    **dict.fromkeys(("repetition_penalty", "best_of"), (1,)),
    **dict.fromkeys(("logprobs", "top_logprobs"), (False,)),
    "tool_choice": ("none", "auto"),
    "modalities": (["text"],),
    "web_search_options": (),
    "response_format": ({"type": "text"},),
}


class ApiError(Exception):
    def __init__(self, message: str, status: int = 400, param: str = "", code: str = ""):
        self.status = status
        kind = "server_error" if status >= 500 else "invalid_request_error"
        about = {"message": message, "type": kind, "param": param or None, "code": code or None}
        self.body = {"error": about}


class ContentPart(BaseModel):
    type: Literal["text"]
    text: str


class ChatMessage(BaseModel):
    role: Literal["system", "developer", "user", "assistant"]
    content: Annotated[list[ContentPart], Field(min_length=1)]

    @model_validator(mode="before")
    @classmethod
    def _bare_text_is_a_part(cls, given: Any) -> Any:
        if isinstance(given, dict) and isinstance(text := given.get("content"), str):
            return given | {"content": [{"type": "text", "text": text}]}
        return given

    def plain(self) -> dict[str, str]:
        role = "system" if self.role == "developer" else self.role
        return {"role": role, "content": "".join(part.text for part in self.content)}


class StreamOptions(BaseModel):
    include_usage: bool | None = False


class CompletionRequest(BaseModel):
    model_config = ConfigDict(allow_inf_nan=False)

    model: str | None = None
    max_tokens: PositiveInt | None = None
    max_completion_tokens: PositiveInt | None = None
    reasoning_effort: str | None = None
    include_reasoning: bool = True
    temperature: Annotated[float, Field(ge=0, le=2)] | None = None
    top_p: Annotated[float, Field(gt=0, le=1)] | None = None
    top_k: NonNegativeInt | None = None
    stop: Annotated[OneOrMore[Annotated[Text, Field(max_length=200)]], Field(max_length=4)] = ()
    seed: int | None = None
    n: Annotated[int, Field(ge=1, le=128)] = 1
    stream: bool = False
    stream_options: StreamOptions = StreamOptions()

    @model_validator(mode="before")
    @classmethod
    def _null_is_unset(cls, given: Any) -> Any:
        if not isinstance(given, dict):
            raise ApiError("The body must be a JSON object.")
        for name, neutral in UNSUPPORTED.items():
            # In a plain completion, `logprobs: 0` requests those of the drawn tokens.
            wanted = name == "logprobs" and type(given.get(name)) is int
            if wanted or given.get(name) not in (None, *neutral):
                message = f"This server does not support {name}. Leave it out."
                raise ApiError(message, param=name, code="unsupported_parameter")
        return {name: value for name, value in given.items() if value is not None}

    @property
    def cap(self) -> int | None:
        return self.max_completion_tokens or self.max_tokens

    def render(self, harness: Harness) -> tuple[str, str | Chat, tuple[str, ...]]:
        """The problem, the prompt, and the stops that go with that prompt."""
        raise NotImplementedError

    def contexts(self, harness: Harness, settings: Serve) -> list[StrategyContext]:
        """One for each choice."""
        problem, content, stop = self.render(harness)
        prompt = harness.sampler.prompt(content)
        _check_length(prompt, harness.sampler.context_length)
        sampling = self.model_dump(include={"temperature", "top_p", "top_k"}, exclude_none=True)
        longest = self.cap or harness.decoding.max_tokens
        decoding = replace(harness.decoding, max_tokens=longest, stop=stop + self.stop, **sampling)
        harness = replace(harness, decoding=decoding, strategy=self._strategy(harness, settings))
        seed = secrets.randbits(64) if self.seed is None else self.seed
        return [harness.context(problem, prompt, stable_hash(seed, n)) for n in range(self.n)]

    def _strategy(self, harness: Harness, settings: Serve) -> Strategy:
        strategy, effort = harness.strategy, self.reasoning_effort
        if effort is None:
            return strategy
        shares = {name: int(share * harness.decoding.max_tokens) for name, share in EFFORTS.items()}
        budgets = shares | settings.efforts
        if effort not in budgets:
            message = f"reasoning_effort must be one of {', '.join(budgets)}."
            raise ApiError(message, param="reasoning_effort")
        limited = strategy.with_thinking_limit(budgets[effort])
        if limited is None:
            message = f"This server runs {strategy.name}, which takes no such limit. Leave it out."
            raise ApiError(message, param="reasoning_effort", code="unsupported_parameter")
        return limited


def _check_length(prompt: Span, window: int | None) -> None:
    if window and prompt.length >= window:
        raise ApiError(
            f"The prompt has {prompt.length} tokens, and the model reads {window}. Shorten it.",
            code="context_length_exceeded",
        )


class TextRequest(CompletionRequest):
    """The prompt is taken as it stands."""

    prompt: Annotated[OneOrMore[Text], Field(min_length=1, max_length=1)]

    def render(self, harness: Harness) -> tuple[str, str | Chat, tuple[str, ...]]:
        return self.prompt[0].strip(), self.prompt[0], ()


class ChatRequest(CompletionRequest):
    """The last message is the problem, and goes into the prompt that the model knows."""

    messages: Annotated[list[ChatMessage], Field(min_length=1)]

    def render(self, harness: Harness) -> tuple[str, str | Chat, tuple[str, ...]]:
        *before, last = (message.plain() for message in self.messages)
        if last["role"] != "user" or not last["content"].strip():
            raise ApiError("The last message must be the user's, and not empty.", param="messages")
        problem, prompt_format = last["content"], harness.prompt_format
        if any(message["role"] == "system" for message in before) and prompt_format.style == "chat":
            prompt_format = replace(prompt_format, system=None)
        if harness.strategy.row.reads_long_input and before:  # the earlier messages are its input
            problem, before = with_context("\n\n".join(m["content"] for m in before), problem), []
        text = harness.strategy.with_instructions(problem)
        prompt = prompt_format.render(Problem("", text, ""))
        if isinstance(prompt, str):  # such a model has no roles
            prompt = "\n\n".join([*(m["content"] for m in before), prompt])
        else:
            prompt = (*prompt[:-1], *before, prompt[-1])
        return problem, prompt, prompt_format.stop
