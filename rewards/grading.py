"""From a response to a verdict: drop the thinking, read the answer, compare it."""

from rewards import pool
from rewards.extract import Extraction, read_answer
from rewards.fast_path import is_plain, plain_answer
from rewards.literal import compare_literally, compare_text
from rewards.markup import MAX_ANSWER
from rewards.numeric import compare_numbers
from rewards.symbolic import compare_symbolically
from rewards.thinking import after_thinking
from rewards.verdict import Reason, Rules, Verdict, binary_verdict

_EXACT = Rules()
# Cheapest first. Each returns None to leave the pair to the next.
TIERS = (compare_numbers, compare_literally, compare_text, compare_symbolically)


def grade(
    response: str,
    gold: str,
    *,
    first: bool = False,
    tolerance: float = 0.0,
    allow_expressions: bool = False,
) -> Verdict:
    """Grade `response` against `gold`, a bare answer. Safe on any text, from any thread.

    `first` takes the first answer instead of the last, for a model that runs on into further
    problems. `tolerance` is relative to the gold. `allow_expressions` accepts `2^{10}` for 1024.
    If the prompt opened a think block, prepend the opening tag to the response.
    """
    bare = response.strip()
    if is_plain(gold) and (number := plain_answer(bare, first)):
        rules = Rules(tolerance) if tolerance else _EXACT
        return binary_verdict(number, compare(number, gold, rules))
    if (text := after_thinking(bare)) is None:
        return binary_verdict(None, "unclosed_thinking")
    if (extraction := read_answer(text, first=first)) is None:
        return binary_verdict(None, "no_answer")
    pool.reset_clock()
    try:
        return _grade_extraction(extraction, gold, Rules(tolerance, allow_expressions))
    except pool.Capped:
        return binary_verdict(extraction.answer, "timeout")


def _grade_extraction(extraction: Extraction, gold: str, rules: Rules) -> Verdict:
    if extraction.rejection:
        return binary_verdict(extraction.answer, extraction.rejection)
    distinct: list[str] = []
    for candidate in extraction.candidates:
        if not any(compare(candidate, seen, _EXACT) == "match" for seen in distinct):
            distinct.append(candidate)
    if len(distinct) > 1:
        # Several answers are a hedge, unless the gold is a list of just these.
        listed = ", ".join(distinct)
        is_listed = compare(listed, gold, rules) == "match"
        return binary_verdict(listed, "match" if is_listed else "hedged")
    return binary_verdict(extraction.answer, compare(extraction.answer, gold, rules))


def compare(answer: str, gold: str, rules: Rules) -> Reason:
    """The reason of the first tier that decides. What none accepts is wrong."""
    if not rules.tolerance and is_plain(answer) and is_plain(gold):
        return "match" if answer == gold else "mismatch"
    if max(len(answer), len(gold)) > MAX_ANSWER:
        return "match" if answer == gold.strip() else "mismatch"
    for tier in TIERS:
        if reason := tier(answer, gold, rules):
            return reason
    return "mismatch"
