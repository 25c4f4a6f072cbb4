"""From a response to a verdict: drop the thinking, read the answer, compare it."""

from rl.rewards import pool
from rl.rewards.extract import Extraction, read_answer
from rl.rewards.fast_path import is_plain, plain_answer
from rl.rewards.form import has_form_of
from rl.rewards.literal import compare_literally, compare_text
from rl.rewards.markup import MAX_ANSWER
from rl.rewards.numeric import compare_numbers
from rl.rewards.symbolic import compare_symbolically
from rl.rewards.thinking import after_thinking
from rl.rewards.verdict import Reason, Rules, Verdict, binary_verdict
from rl.rewards.wrappers import unlisted

_EXACT = Rules()
_BY_VALUE = Rules(allow_expressions=True)
# Cheapest first. Each returns None to leave the pair to the next.
TIERS = (compare_numbers, compare_literally, compare_text, compare_symbolically)


def grade(
    response: str,
    gold: str,
    *,
    first: bool = False,
    tolerance: float = 0.0,
    allow_expressions: bool = False,
    same_form: bool = False,
) -> Verdict:
    """Grade `response` against `gold`, a bare answer. Safe on any text, from any thread.

    `first` takes the first answer instead of the last, for a model that runs on into further
    problems. `tolerance` is relative to the gold. `allow_expressions` accepts `2^{10}` for 1024.
    `same_form` refuses `2/4` for `1/2`, and a product for an expanded polynomial.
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
    if extraction.rejection == "unclear":
        return binary_verdict(None, "unclear")
    pool.reset_clock()
    gold = unlisted(gold)
    try:
        answer, reason = _judge(extraction, gold, Rules(tolerance, allow_expressions))
    except pool.Capped:
        answer, reason = extraction.answer, "timeout"
    if same_form and reason == "match" and not has_form_of(unlisted(answer), gold):
        reason = "wrong_form"
    return binary_verdict(answer, reason, extraction.from_prose)


def _judge(extraction: Extraction, gold: str, rules: Rules) -> tuple[str, Reason]:
    if extraction.rejection:
        return extraction.answer, extraction.rejection
    distinct: list[str] = []
    for candidate in extraction.candidates:
        if not any(_is_same(candidate, seen) for seen in distinct):
            distinct.append(candidate)
    if len(distinct) > 1:
        # Several answers are a hedge, unless the gold is a list of just these.
        listed = ", ".join(distinct)
        return listed, "match" if compare(listed, gold, rules) == "match" else "hedged"
    return extraction.answer, compare(unlisted(extraction.answer), gold, rules)


def _is_same(one: str, other: str) -> bool:
    """Either may be the one that is not worked out, as in "1024, or 2^{10}"."""
    return any(compare(*pair, _BY_VALUE) == "match" for pair in ((one, other), (other, one)))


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
