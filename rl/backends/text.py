"""Between text and tokens, for the backends that hold the model's tokenizer."""

import re
from collections.abc import Mapping, Sequence
from datetime import datetime
from functools import cache
from typing import Any

import numpy as np
from jinja2 import TemplateError, TemplateSyntaxError

from rewards.thinking import markers_among
from rl.backends.stops import complete
from rl.core import Chat, Completion, Decoding, Sampler, Span, Tokens, UserError, stable_hash
from rl.streams import without_start_of

# Llama 3.2's and gpt-oss's templates print today's date, which would change the prompt each day.
TEMPLATE_DATE = datetime(2025, 1, 1)


@cache
def _with_fixed_date(template: str) -> str:
    """In the template's text, as transformers lets no function of ours into its sandbox."""
    call = r"""strftime_now\(\s*(['"])(.*?)\1\s*\)"""
    return re.sub(call, lambda found: repr(TEMPLATE_DATE.strftime(found[2])), template)


def end_tokens(tokenizer: Any, generation_config: Any) -> list[int]:
    listed = getattr(generation_config, "eos_token_id", None)
    ends = [tokenizer.eos_token_id, *(listed if isinstance(listed, list) else [listed])]
    return sorted({end for end in ends if end is not None})


class Codec:
    def __init__(self, tokenizer: Any, ends: Sequence[int]):
        self.chat_template_kwargs: Mapping[str, Any] = {}
        self.tokenizer, self.ends = tokenizer, list(ends)
        # Twice over, for any space that a token has only after another.
        self._characters = cache(lambda token: frozenset(self.decode([token, token])))

    def prompt(self, content: str | Chat) -> Span:
        if isinstance(content, str):
            return Span("prompt", content, self._encode_with_one_bos(content))
        if not self.tokenizer.chat_template:
            raise UserError(
                "prompt.style is chat, but the model's tokenizer has no chat template. "
                "Use prompt.style=few-shot, or an instruction model."
            )
        try:
            text = self.tokenizer.apply_chat_template(
                list(content),
                add_generation_prompt=True,
                tokenize=False,
                chat_template=_with_fixed_date(self.tokenizer.get_chat_template()),
                **self.chat_template_kwargs,
            )
        except TemplateSyntaxError as error:
            raise UserError(
                f"The chat template of {self.tokenizer.name_or_path} is cut short or damaged "
                f"(line {error.lineno}: {error}). Restore its chat_template.jinja from a copy."
            ) from None
        except TemplateError as error:
            raise UserError(
                f"The model's chat template refuses these messages: {error}. "
                "Leave out the system message, and let the roles take turns."
            ) from None
        if (bos := self.tokenizer.bos_token) and text.startswith(bos):
            for message in content:  # the chat template has put one first
                if (said := message["content"].strip()).startswith(bos):
                    text = bos + text.removeprefix(bos).replace(said, said.removeprefix(bos), 1)
        tokens = self.tokenizer.encode(text, add_special_tokens=False)
        return Span("prompt", text, tuple(tokens), chat=content)

    def _encode_with_one_bos(self, text: str) -> Tokens:
        """The tokenizer may add a BOS token, and a template may hold one already."""
        tokens, bos = tuple(self.tokenizer.encode(text)), self.tokenizer.bos_token
        is_own = bos and text.lstrip().startswith(bos)
        if not is_own or tokens[0] != self.tokenizer.bos_token_id:
            return tokens
        own = self.tokenizer.encode(text, add_special_tokens=False)
        return tokens[1:] if tokens.count(tokens[0]) > own.count(tokens[0]) else tokens

    def forced(self, text: str) -> Span:
        return Span("forced", text, tuple(self.tokenizer.encode(text, add_special_tokens=False)))

    def decode(self, tokens: Sequence[int]) -> str:
        # Special tokens stay: in some vocabularies the think tags are among them.
        return self.tokenizer.decode(list(tokens), clean_up_tokenization_spaces=False)

    def has_ended(self, drawn: np.ndarray, stops: Sequence[str]) -> np.ndarray:
        """Which rows' newest token ends them. A row may be padded on the left with -1."""
        newest = drawn[:, -1]
        ended = np.isin(newest, self.ends)
        if stops:
            # A token is at least a byte. One more, as some decoders drop a leading space.
            reach = max(len(stop.encode()) for stop in stops) + 1
            # A stop's last character comes from the newest token, so most rows need no decoding.
            last = {"\ufffd", *(stop[-1:] for stop in stops)}
            suspects = [t for t in np.unique(newest).tolist() if last & self._characters(t)]
            for row in np.flatnonzero(np.isin(newest, suspects)):
                tail = self.decode([token for token in drawn[row, -reach:].tolist() if token >= 0])
                ended[row] |= any(stop in tail for stop in stops)
        return ended

    def completion(
        self, tokens: Tokens, logprobs: tuple[float, ...], decoding: Decoding
    ) -> Completion:
        """The token that ended a sample stays among its tokens, so that stopping is trained."""
        at_end = tokens[-1] in self.ends
        text = self.decode(tokens[:-1] if at_end else tokens)
        return complete(Span("model", text, tokens, logprobs), decoding, at_end)

    def settled(self, tokens: Tokens, decoding: Decoding) -> str:
        """An unfinished sample's text, short of half a character or the start of a stop."""
        text = self.completion(tokens, (), decoding).span.text.rstrip("\ufffd")
        return without_start_of(text, decoding.stop)


class TokenSampler(Sampler):
    """A sampler that makes its spans with the model's tokenizer."""

    def __init__(self, tokenizer: Any, generation_config: Any):
        self.codec = Codec(tokenizer, end_tokens(tokenizer, generation_config))
        self.has_chat_template = bool(tokenizer.chat_template)
        self.thinking = markers_among(tokenizer.get_added_vocab())

    def prompt(self, content: str | Chat) -> Span:
        self.codec.chat_template_kwargs = self.chat_template_kwargs
        return self.codec.prompt(content)

    def forced(self, text: str) -> Span:
        return self.codec.forced(text)


def vocabulary_hash(tokenizer: Any) -> int:
    """Equal for two models that can score each other's token ids."""
    return stable_hash(sorted(tokenizer.get_vocab().items()))
