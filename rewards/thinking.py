"""The tags around a model's chain of thought. Only what follows it counts."""

import re

# The tags that we fine-tune on, prompt for and reward.
OPENINGS = ("<think>", "<scratch>")
OPENING = re.compile(r"<(think|scratch)>")
CLOSING = re.compile(r"</(think|scratch)>")
ANY_TAG = re.compile(r"</?(?:think|scratch|answer)>")
# Grading also takes other models' spellings.
_TAG = re.compile(r"<(/?)(?:think(?:ing)?|scratch(?:_?pad)?)\s{0,4}>", re.IGNORECASE)


def opened_tag(prompt: str) -> str:
    """The tag that a prompt leaves open, which the response then has to close."""
    return next((tag for tag in OPENINGS if prompt.rstrip().endswith(tag)), "")


def left_open(response: str) -> str:
    """The tag that would close a block that is still open, wherever it began."""
    last = [*_TAG.finditer(response)][-1:]
    return f"</{last[0][0][1:]}" if last and not last[0][1] else ""


def after_thinking(response: str) -> str | None:
    """The text after the last closing think or scratch tag, or None if a block is left open."""
    tags = list(_TAG.finditer(response))
    if not tags:
        return response
    return response[tags[-1].end() :] if tags[-1][1] else None
