"""Rewards for how a response is written, apart from whether it is right."""

import re
import unicodedata
from collections import Counter

from rl.rewards.thinking import ANY_TAG, OPENING

NGRAM = 4

_THINKING = re.compile(rf"\s*{OPENING.pattern}(.*?)</\1>(.*)", re.DOTALL)
_TAGGED_ANSWER = re.compile(r"\s*<answer>(.*)</answer>\s*", re.DOTALL)
_LETTERS = re.compile(r"[^\W\d_]+")
_MARKUP = re.compile(r"\\[a-zA-Z]+|</?[a-z]+>")
# Written without spaces, so a character stands in for a word. Japanese mixes all three.
_UNSPACED = ("CJK", "HIRAGANA", "KATAKANA")


def thinks_then_answers(response: str) -> bool:
    """One think or scratch block that is not empty, then one answer, in tags or in a box."""
    parts = _THINKING.fullmatch(response)
    if not parts or not parts[2].strip() or ANY_TAG.search(parts[2]):
        return False
    if tagged := _TAGGED_ANSWER.fullmatch(parts[3]):
        return bool(tagged[1].strip()) and not ANY_TAG.search(tagged[1])
    return not ANY_TAG.search(parts[3]) and parts[3].count("\\boxed") == 1


def overlong_penalty(tokens: int, limit: int, buffer: float) -> float:
    """DAPO's soft penalty: 0 until `buffer` tokens before the limit, then down to -1 at it."""
    return -min(max((tokens - (limit - buffer)) / buffer, 0.0), 1.0)


def repetition_penalty(response: str) -> float:
    """Minus the share of four-word runs that repeat an earlier one."""
    words = re.findall(r"[a-z0-9]+|\S", response.casefold())
    runs = list(zip(*(words[start:] for start in range(NGRAM)), strict=False))
    return len(set(runs)) / len(runs) - 1 if runs else 0.0


def _words_by_script(text: str) -> Counter[str]:
    counts: Counter[str] = Counter()
    for run in _LETTERS.findall(_MARKUP.sub(" ", text)):
        letters = Counter(unicodedata.name(letter, "?").split()[0] for letter in run)
        for script, count in letters.items():
            if script.startswith(_UNSPACED):
                counts["CJK"] += count
            elif count > 1:  # a lone letter is a variable
                counts[script] += 1
    return counts


def language_consistency(response: str, problem: str) -> float:
    """The share of the response's words that are in the problem's main script.

    It tells English from Chinese or Russian, but not from French.
    """
    wanted, written = _words_by_script(problem), _words_by_script(response)
    script = max(wanted, key=wanted.__getitem__, default="LATIN")
    return written[script] / written.total() if written.total() else 1.0
