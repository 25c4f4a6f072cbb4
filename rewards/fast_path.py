"""A fast path for the commonest responses to a problem whose answer is a plain number.

Whatever this reads, `extract` would read the same and would not reject. In any doubt it
leaves the response to `extract`.
"""

import re

# These numbers have one spelling each, so they are equal only if their texts are.
_NUMBER = r"(?:-?(?:0|[1-9][0-9]{0,99})\.[0-9]{0,99}[1-9]|0|-?[1-9][0-9]{0,99})"
is_plain = re.compile(_NUMBER).fullmatch

_LAST_LINE = re.compile(rf"(?:####|A:) ({_NUMBER})")
_LAST_BOX = re.compile(rf"\\boxed\{{({_NUMBER})\}}(?:[\s$.]|\\[)\]])*+")
# Every word by which the text before a box can deny it or offer another value.
_HEDGE_CUE = re.compile(
    r"n(?:ot|['\u2019]t|ever|either)|or\b|may|perhaps|possibly|altern|other|might|could|\\ne|≠|!="
    r"|wrong|incorrect|anything|rather|instead"
)
_REACH = 120
# The start of a tag, a thinking marker, a code fence or a JSON field.
_MARKUP = re.compile(r"<[/|a-z]|\[/?think|◁|```|[\"']\s*:")


def plain_answer(text: str, first: bool) -> str | None:
    """The number that is all of `text`, or that ends it as its only marked answer."""
    if is_plain(text):
        return text
    start = text.rfind("\\boxed")
    if start >= 0:
        found = _LAST_BOX.fullmatch(text, start)
    else:
        start = text.rfind("\n") + 1
        found = _LAST_LINE.fullmatch(text, start)
    if not found or not start:
        return found[1] if found else None
    if first:
        return None
    before = text[:start].lower()
    if "box" in before and ("boxed" in before or "fbox" in before or "framebox" in before):
        return None
    if "answer" in before or "####" in before or "答案" in before or _MARKUP.search(before):
        return None
    if before.startswith(("a:", "analysis", "assistant")) or "\na:" in before:
        return None
    if found.re is _LAST_BOX and ("<<" in before or _HEDGE_CUE.search(before[-_REACH:])):
        return None
    return found[1]
