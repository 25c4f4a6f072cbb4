"""Examples as the tokens that evaluation would show and sample, with the loss on the response."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from rl.core.console import plural, warn
from rl.core.types import Problem, Span, UserError
from rl.rewards.thinking import opened_tag
from rl.sampling.backends.stops import cut_at_stop
from rl.sampling.backends.text import Codec
from rl.sampling.prompts import PromptFormat, is_templated
from rl.sampling.response_format import Piece
from rl.training.sft.files import SftExample


@dataclass(frozen=True)
class TokenizedExample:
    problem: Problem
    tokens: np.ndarray  # the prompt's, the response's, and the end token
    loss_mask: np.ndarray  # for each token after the prompt, whether it carries loss

    @property
    def prompt_length(self) -> int:
        return len(self.tokens) - len(self.loss_mask)


def _prompt(example: SftExample, prompt_format: PromptFormat, codec: Codec) -> Span:
    own, problem = example.prompt, example.problem
    if isinstance(own, str):
        return codec.prompt(own)
    templated = None if problem.chat else codec.as_templated(problem.text)
    if templated or is_templated(problem):
        return codec.prompt(templated or problem.text)
    if own is None:
        problem = problem.asking(example.strategy.with_instructions(problem.question))
        return codec.prompt(prompt_format.with_hint(example.hint).render(problem))
    return codec.prompt(own if codec.template else prompt_format.render(problem))


def _after(prompt: Span, example: SftExample) -> Sequence[Piece]:
    """Returns the example's response, without a tag that the prompt has opened already."""
    response = example.response
    if not (tag := opened_tag(prompt.text)):
        return response
    first, *rest = response
    if first.text.lstrip().startswith(tag):
        return [replace(first, text=first.text.lstrip().removeprefix(tag)), *rest]
    if tag.replace("<", "</") in "".join(piece.text for piece in response):
        return response
    fix = f"Set {example.tag_key}={tag[1:-1]}" if example.tag_key else "Close it in each response"
    raise UserError(
        f"The prompt ends in {tag}, which the response {first.text[:40]!r} never closes. "
        f"{fix}, or set prompt.style=scratchpad."
    )


def _check_stops(text: str, stops: Sequence[str]) -> None:
    kept, _ = cut_at_stop(text, stops)
    if text[len(kept) :].strip() and not kept.endswith("</answer>"):
        raise UserError(
            f"The stop strings {list(stops)} would cut the response {text[:60]!r} short, so the "
            "model could never write it. Set prompt.style=scratchpad, or change sampling.stop."
        )


def _tokenize(example: SftExample, prompt_format: PromptFormat, codec: Codec) -> TokenizedExample:
    prompt = _prompt(example, prompt_format, codec)
    pieces = _after(prompt, example)
    text = "".join(piece.text for piece in pieces)
    if example.prompt is None:
        _check_stops(text, prompt_format.stop_for(example.problem))
    # Whole, and not piece by piece, or the tokens at a seam would betray where an error starts.
    encoded = codec.tokenizer(text, add_special_tokens=False, return_offsets_mapping=True)
    by_character = np.repeat([p.has_loss for p in pieces], [len(p.text) for p in pieces])
    loss_mask = [by_character[start:end].all() for start, end in encoded["offset_mapping"]]
    tokens = [*prompt.tokens, *encoded["input_ids"], codec.tokenizer.eos_token_id]
    mask = np.array([*loss_mask, True])
    return TokenizedExample(example.problem, np.array(tokens, np.int32), mask)


def tokenize_examples(
    examples: Sequence[SftExample],
    prompt_format: PromptFormat,
    codec: Codec,
    context: int | None,
    max_tokens: int,
) -> list[TokenizedExample]:
    """Never cut: a cut example would teach the model to stop with no answer."""
    tokenized = [_tokenize(example, prompt_format, codec) for example in examples]
    fitting = [each for each in tokenized if not context or len(each.tokens) <= context]
    if not fitting:
        raise UserError(
            f"No example fits the model's context of {context} tokens. "
            "Use shorter ones, or a model with a longer context."
        )
    if too_long := len(tokenized) - len(fitting):
        count = plural(too_long, "example")
        warn(f"Left out {count} longer than the model's context of {context} tokens.")
    lengths = [len(each.loss_mask) for each in fitting]
    if over := sum(length > max_tokens for length in lengths):
        warn(
            f"{over} of {len(lengths)} responses are longer than sampling.max_tokens, where "
            f"evaluation cuts them off. The longest has {max(lengths)} tokens."
        )
    return fitting
