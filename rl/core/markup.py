"""Chat markup, as far as it can be recognised without the model's tokenizer."""

import re

from rl.rewards.thinking import opened_marker

# These end a turn in every model that has them. `<|end|>` does not, as gpt-oss goes on after it.
ENDS_OF_TURN = (
    "<|im_end|>",
    "<|eot_id|>",
    "<end_of_turn>",
    "<turn|>",
    "<|END_OF_TURN_TOKEN|>",
    "<\uff5cend\u2581of\u2581sentence\uff5c>",  # DeepSeek's, with full-width bars
)
MARK = re.compile(
    r"<[|\uff5c][\w\u2581]{3,}[|\uff5c]?>|<\w{3,}\|>|<(?:start|end)_of_turn>"
    r"|\[/?(?:INST|SYSTEM_PROMPT)\]|<</?SYS>>"
)
_START = re.compile(rf"\s*(?:<s>|<bos>|\[gMASK\]<sop>)?\s*(?:{MARK.pattern})")
_EMPTY_THINKING = re.compile(r"<think>\s*</think>\s*\Z")


def holds_markup(text: str) -> bool:
    """Return whether a chat template was applied to `text`. A mere mention of a mark is not so."""
    return bool(_START.match(text)) and len(MARK.findall(text)) > 1


def opening_in_markup(text: str) -> str:
    """Return the words that the assistant has already written at the end of a templated prompt."""
    *earlier, last = MARK.split(text)
    if not earlier or last.startswith("user"):
        return ""
    return re.sub(r"\A\w*\n+|\A\w+\Z", "", last)  # without the role's name


def starts_thinking(opening: str) -> bool:
    """Return whether the assistant's opening words begin with a marker that opens its thinking."""
    tag = re.match(r"\s*(\S+?[>\]])", opening)
    return bool(tag and opened_marker(tag[1]))


def with_opening(prompt: str, opening: str) -> str:
    """Append the assistant's opening words. A thinking block of theirs replaces the prompt's."""
    if starts_thinking(opening):
        if marker := opened_marker(prompt):
            return prompt[: prompt.rindex(marker)] + opening
        return _EMPTY_THINKING.sub("", prompt) + opening
    needs_space = opening[:1].isalnum() and not prompt[-1:].isspace()
    return prompt + " " * needs_space + opening
