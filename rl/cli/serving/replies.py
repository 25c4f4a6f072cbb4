"""OpenAI's shapes for a reply: whole, or in chunks."""

import secrets
import time
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field

from rl.core.store.files import Json
from rl.core.streams import bare_answer, split_thinking
from rl.core.types import Rollout, Sampler
from rl.sampling.strategies.usage import usage_of

# vLLM's name for the reasoning, and DeepSeek's.
REASONING_KEYS = ("reasoning", "reasoning_content")


def usage(rollouts: Iterable[Rollout], sampler: Sampler) -> Json:
    usages = [usage_of(rollout, sampler) for rollout in rollouts]
    prompt, completion = usages[0].prompt, sum(each.completion for each in usages)
    known = [each.reasoning for each in usages if each.reasoning is not None]
    details = {"reasoning_tokens": sum(known) if len(known) == len(usages) else None}
    counts = {"prompt_tokens": prompt, "completion_tokens": completion}
    totals = {"total_tokens": prompt + completion, "completion_tokens_details": details}
    return {"usage": counts | totals}


@dataclass
class Reply:
    model: str
    is_chat: bool
    shows_reasoning: bool
    opened_tag: str
    id: str = field(default_factory=lambda: secrets.token_hex(12))
    created: int = field(default_factory=lambda: int(time.time()))
    sent: dict[int, Mapping[str, str]] = field(default_factory=dict)  # by choice

    def _parts(self, text: str, finished: bool) -> dict[str, str]:
        reasoning, rest = split_thinking(self.opened_tag + text, finished)
        if not self.is_chat:
            return {"text": text if self.shows_reasoning else rest}
        shown = dict.fromkeys(REASONING_KEYS if self.shows_reasoning else (), reasoning)
        return {"content": bare_answer(rest, finished), **shown}

    def _choice(self, index: int, key: str, parts: Json, finish: str | None) -> Json:
        body = {key: parts} if self.is_chat else {"text": parts.get("text", "")}
        return {"index": index, **body, "logprobs": None, "finish_reason": finish}

    def envelope(self, choices: Sequence[Json], streamed: bool = False) -> Json:
        kind = "chat.completion" + ".chunk" * streamed if self.is_chat else "text_completion"
        id_ = f"{'chatcmpl' if self.is_chat else 'cmpl'}-{self.id}"
        about = {"id": id_, "object": kind, "created": self.created, "model": self.model}
        return {**about, "choices": choices}

    def whole(self, index: int, text: str, finish: str) -> Json:
        parts = {"role": "assistant", **self._parts(text, finished=True)}
        return self._choice(index, "message", parts, finish)

    def chunk(self, index: int, text: str, finish: str | None) -> Json | None:
        """What `text`, the response so far, adds to the choice."""
        parts, sent = self._parts(text, finished=bool(finish)), self.sent.get(index, {})
        new = {key: more for key, part in parts.items() if (more := part[len(sent.get(key, "")) :])}
        if not (new or finish):
            return None
        self.sent[index] = parts
        delta = new if sent else {"role": "assistant", **new}
        return self.envelope([self._choice(index, "delta", delta, finish)], streamed=True)
