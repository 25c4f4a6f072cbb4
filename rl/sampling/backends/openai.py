"""The backend for any OpenAI-compatible server.

Each sample is a request of its own, with a seed of its own. Servers differ on `n`: some ignore it,
and some return one sample n times.
"""

import re
from collections.abc import Sequence
from functools import partial
from typing import Any

from rl.core.console import warn
from rl.core.store.files import Json
from rl.core.types import Chat, Completion, Decoding, Sampler, SampleRequest, Span, stable_hash
from rl.sampling.backends.openai_http import (
    SECRET_LENGTH,
    BadRequest,
    Connection,
    ContextOverrun,
    TransientError,
)
from rl.sampling.backends.stops import complete, is_closing_tag
from rl.sampling.settings.backends import Server

# Sent even when off, as servers have defaults of their own: llama.cpp's are 40 and 0.05.
OFF = {"temperature": 1, "top_p": 1, "top_k": 0, "min_p": 0, "repetition_penalty": 1}
# Or a stop at a special token, such as <|im_end|>, is never met, and thinking markers are lost.
OFF |= {"skip_special_tokens": False, "spaces_between_special_tokens": False}
SEEDS = 2**31  # the widest that every server takes
MAX_STOPS = 4
# Servers' names for the two ends of a real response. Any other `finish_reason` is a failure.
FINISHED = {"stop", "stop_sequence", "eos", "eos_token", "end_turn", "tool_calls"}
CUT_OFF = {"length", "max_tokens", "max_output_tokens", "model_length"}


def _text(content: Any) -> str:
    if isinstance(content, list):
        return "".join(part["text"] for part in content if part.get("type") == "text")
    if not isinstance(content, str | None):
        raise TypeError
    return content or ""


def _content(choice: Json) -> Any:
    return choice["message"].get("content") if "message" in choice else choice["text"]


def _reasoning(choice: Json) -> str:
    message = choice.get("message", {})
    return _text(message.get("reasoning_content") or message.get("reasoning"))


def _response_text(choice: Json, is_cut_off: bool) -> str:
    """Reasoning goes back between its tags, as the model wrote it, so it is graded as such."""
    answer, reasoning = _text(_content(choice)), _reasoning(choice)
    if not reasoning:
        return answer
    if is_cut_off and not answer:
        return f"<think>{reasoning}"
    return f"<think>{reasoning}</think>{answer}"


def _is_cut_off(choice: Json, tokens: int, limit: int) -> bool:
    """Tell a cut-off response from a finished one, and raise `TransientError` if it is neither."""
    if "finish_reason" not in choice:  # A minimal server never says why a response ended.
        if tokens < limit and not _content(choice):
            raise TransientError("answered with no text and no finish_reason")
        return tokens >= limit
    reason = str(choice["finish_reason"]).lower()
    if reason in CUT_OFF:
        return True  # There may be no content, if thinking used up the tokens.
    if reason not in FINISHED:
        raise TransientError(f"broke off a completion (its finish_reason is {reason})")
    if _content(choice) is None and not _reasoning(choice) and not tokens:
        raise TransientError("answered with no text and no tokens")
    return False


def _completion_tokens(usage: Json) -> int | None:
    """Reasoning is part of `completion_tokens`, but some servers count it only in the total."""
    counts = [usage.get("completion_tokens")]
    if usage.get("total_tokens") and usage.get("prompt_tokens"):
        counts.append(usage["total_tokens"] - usage["prompt_tokens"])
    return max((int(count) for count in counts if count is not None and count >= 0), default=None)


class ServerSampler(Sampler):
    has_chat_template = True  # a server does not say, and nearly all have one
    has_token_ids = can_continue_chat = False
    # `context_length` stays unknown, because a prompt's tokens cannot be counted here. The server
    # is the judge of what fits, and its refusal is raised as `ContextOverrun`.

    def __init__(self, model: str, server: Server):
        self.model, self.connection = model, Connection(server)
        self.concurrency = server.concurrency
        self._left_out: set[str] = set()
        self._limit_name, self._no_top_k = "max_tokens", 0
        self._owners: dict[int, int] = {}  # each seed sent, and the stream that it stands for
        self._warned_of_usage = False

    def close(self) -> None:
        self.connection.close()

    def prompt(self, content: str | Chat) -> Span:
        if isinstance(content, str):
            return Span("prompt", content)
        return Span("prompt", "", chat=content)

    def forced(self, text: str) -> Span:
        return Span("forced", text)

    def sample(self, requests: Sequence[SampleRequest]) -> list[Completion]:
        futures = [self.connection.start(self._complete(request)) for request in requests]
        try:
            return [future.result() for future in futures]
        finally:
            for future in futures:
                future.cancel()

    async def _complete(self, request: SampleRequest) -> Completion:
        path = "chat/completions" if request.context[0].chat else "completions"
        read = partial(self._read, decoding=request.decoding)
        while True:
            body = self._body(request)
            try:
                return await self.connection.post(path, body, read)
            except BadRequest as error:
                if isinstance(error, ContextOverrun) or not self._adapt(body, error.body):
                    raise

    def _body(self, request: SampleRequest) -> Json:
        decoding, chat = request.decoding, request.context[0].chat
        body = OFF | {
            "model": self.model,
            self._limit_name if chat else "max_tokens": decoding.max_tokens,
            "temperature": decoding.temperature,
            "top_p": decoding.top_p,
            "top_k": decoding.top_k or self._no_top_k,
            "seed": self._seed(request.seed),
        }
        if chat:
            body["messages"] = [dict(message) for message in chat]
            if chat[-1]["role"] == "assistant":  # its opening words, and not a finished turn
                body |= {"continue_final_message": True, "add_generation_prompt": False}
            if self.chat_template_kwargs:
                body["chat_template_kwargs"] = dict(self.chat_template_kwargs)
        else:
            body["prompt"] = "".join(span.text for span in request.context)
        # A server drops the stop that it met and does not say which, or whether the model just
        # ended. A closing tag or a pause could not be put back, so it is looked for here instead.
        if stops := [stop for stop in decoding.stop if not is_closing_tag(stop)]:
            body["stop"] = stops[:MAX_STOPS]
        refused = {name for name in self._left_out & body.keys() if _is_optional(name, body[name])}
        return {name: value for name, value in body.items() if name not in refused}

    def _seed(self, stream: int) -> int:
        """Cut to 31 bits, two streams can meet. The second then moves on."""
        seed = stream % SEEDS
        while self._owners.setdefault(seed, stream) != stream:
            seed = stable_hash(stream, seed) % SEEDS
        return seed

    def _adapt(self, body: Json, message: str) -> bool:
        """Learn from a 400 what this server does not take. False if nothing can give way."""
        words = set(re.findall(r"\w+", message))
        if "max_completion_tokens" in words and {"max_tokens", "messages"} <= body.keys():
            self._limit_name = "max_completion_tokens"
            return True
        if "top_k" in words and body.get("top_k") == 0:
            self._no_top_k = -1  # SGLang's word for it. Left out, the model's own would apply
            return True
        named = {name for name in words & body.keys() if _is_optional(name, body[name])}
        if new := named - self._left_out:
            warn(f"The server refuses {', '.join(sorted(new))}. Going on with its own default.")
        self._left_out |= named
        return bool(named)

    def _read(self, reply: Any, decoding: Decoding) -> Completion:
        try:
            choice = reply["choices"][0]
            if error := reply.get("error") or choice.get("error"):
                raise TransientError(f"answered with an error ({error})")
            tokens = _completion_tokens(reply.get("usage") or {})
            is_cut_off = _is_cut_off(choice, tokens or 0, decoding.max_tokens)
            text = _response_text(choice, is_cut_off)
        except (LookupError, TypeError, AttributeError, ValueError, OverflowError):
            raise TransientError(f"answered with no completion ({reply})") from None
        if tokens is None and not self._warned_of_usage:
            self._warned_of_usage = True
            warn("The server does not count tokens, so they are recorded as 0.")
        if len(self.connection.key) >= SECRET_LENGTH:
            text = text.replace(self.connection.key, "[key]")
        # A cut through an emoji leaves half of it, which no file can hold.
        span = Span("model", text.encode(errors="replace").decode(), hidden_tokens=tokens or 0)
        return complete(span, decoding, ended=not is_cut_off)


def _is_optional(name: str, value: Any) -> bool:
    """Whether the samples are the ones asked for without it."""
    is_off = (name in OFF and value == OFF[name]) or (name, value) == ("top_k", -1)
    return name in ("seed", "stop") or is_off
