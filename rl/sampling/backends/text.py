"""Between text and tokens, for the backends that hold the model's tokenizer."""

from collections.abc import Mapping, Sequence
from functools import cache
from typing import Any

import numpy as np

from rl.core.markup import ENDS_OF_TURN
from rl.core.streams import without_start_of
from rl.core.types import Chat, Completion, Decoding, Sampler, Span, Tokens, UserError, stable_hash
from rl.rewards.thinking import markers_among
from rl.sampling.backends.chat_template import ChatTemplate
from rl.sampling.backends.stops import complete


def end_tokens(tokenizer: Any, generation_config: Any) -> list[int]:
    """Return the model's EOS tokens and its end of turn, which many checkpoints do not list."""
    listed = getattr(generation_config, "eos_token_id", None)
    ends = [tokenizer.eos_token_id, *(listed if isinstance(listed, list) else [listed])]
    own = ChatTemplate(tokenizer).end_of_turn if tokenizer.chat_template else ""
    added = tokenizer.get_added_vocab()
    ends += [added.get(mark) for mark in (own, *ENDS_OF_TURN)]
    return sorted({end for end in ends if end is not None})


class Codec:
    def __init__(self, tokenizer: Any, ends: Sequence[int]):
        self.chat_template_kwargs: Mapping[str, Any] = {}
        self.tokenizer, self.ends = tokenizer, list(ends)
        self.template = ChatTemplate(tokenizer) if tokenizer.chat_template else None
        # Twice over, for any space that a token has only after another.
        self._characters = cache(lambda token: frozenset(self.decode([token, token])))

    def prompt(self, content: str | Chat) -> Span:
        if self.template:
            self.template.check_arguments(self.chat_template_kwargs)
        if isinstance(content, str):
            return Span("prompt", content, self._encode_with_one_bos(content))
        if not self.template:
            raise UserError(
                "prompt.style is chat, but the model's tokenizer has no chat template. "
                "Use prompt.style=few-shot, or an instruction model."
            )
        text = self.template.apply(content, self.chat_template_kwargs)
        if (bos := self.tokenizer.bos_token) and text.startswith(bos):
            for message in content:  # the chat template has put one first
                if (said := message["content"].strip()).startswith(bos):
                    text = bos + text.removeprefix(bos).replace(said, said.removeprefix(bos), 1)
        tokens = self.tokenizer.encode(text, add_special_tokens=False)
        return Span("prompt", text, tuple(tokens), chat=content)

    def as_templated(self, text: str) -> str | None:
        return self.template.as_applied(text) if self.template else None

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
        end_of_turn = self.codec.template and self.codec.template.end_of_turn
        if end_of_turn and end_of_turn not in tokenizer.get_added_vocab():
            self.turn_stops = (end_of_turn,)

    def prompt(self, content: str | Chat) -> Span:
        self.codec.chat_template_kwargs = self.chat_template_kwargs
        return self.codec.prompt(content)

    def as_templated(self, text: str) -> str | None:
        return self.codec.as_templated(text)

    def forced(self, text: str) -> Span:
        return self.codec.forced(text)


def vocabulary_hash(tokenizer: Any) -> int:
    """Equal for two models that can score each other's token ids."""
    return stable_hash(sorted(tokenizer.get_vocab().items()))
