"""Find the mathematics in a stretch of prose."""

import re
from dataclasses import dataclass

from rl.rewards.quantity import AND_A_HALF, parse_quantity
from rl.rewards.units import MODIFIERS
from rl.rewards.words import NUMBER_WORDS, wordset

_TOKEN = re.compile(
    r"\n|(?:\\(?:text[a-z]{0,6}|mathrm|mbox)\{[^{}\n]{0,80}\}|"
    r"[^\s\u3000-\u9fff\uff0c\uff1a—→⇒⟹∴✓✔✅])++|\S"
)
_WORD = re.compile(r"[^\W\d_]++(?:[-'\u2019./][^\W\d_]++)*+")
_PUNCTUATION = "()[]*_`\"'.,;:!?#"
_OPERATORS = wordset("plus minus times over divided multiplied by negative")
_FUNCTIONS = wordset("pi sqrt sin cos tan log ln exp mod modulo")
_SPECIAL = _OPERATORS | _FUNCTIONS | MODIFIERS | {"and"}
_VALUE = re.compile(r"[\d½⅓⅔¼¾∞\u0391-\u03c9]|\\[a-zA-Z]{2}|\$[^$]+\$|\\\(.+\\\)")
_GREEK = re.compile("[\u0391-\u03c9]")
# Dashes, arrows, ticks and emoji stand between formulas.
_BREAK = re.compile(
    r"[\n\u3000-\u9fff\uff0c\uff1a—→⇒⟹∴\u2600-\u27bf\U0001f000-\U0001faff]"
    r"|\\(?:Rightarrow|implies|therefore|checkmark)$"
)
_FOLLOWER = re.compile(r"[^\S\n]*+[^\s,;]++")
_BULLET = re.compile(r"(?:[*•>]|#+) +")


@dataclass(frozen=True)
class Found:
    """An answer, and where in the text it stands with all its markup."""

    text: str
    start: int
    end: int


def formulas(text: str) -> list[Found]:
    """Each unbroken run of numbers and symbols, whole: "5 + 7" is never read as 7."""
    runs: list[list[re.Match[str]]] = [[]]
    tokens = list(_TOKEN.finditer(text))
    for index, token in enumerate(tokens):
        if _is_plain_word(token[0]):
            if runs[-1]:
                runs.append([])
            continue
        following = tokens[index + 1][0] if index + 1 < len(tokens) else ""
        previous = runs[-1][-1][0] if runs[-1] else ""
        if _is_math(token[0], previous, following):
            runs[-1].append(token)
            if not token[0].rstrip("*$)").endswith((".", ":", "?")):
                continue
        runs.append([])
    found = []
    for run in filter(None, runs):
        start, end = run[0].start(), run[-1].end()
        if bullet := _BULLET.match(text, start, end):
            start = bullet.end()
        body = _trim(text[start:end])
        if _VALUE.search(body) or any(_is_number_word(token[0]) for token in run):
            found.append(Found(body, start, text.index(body, start) + len(body)))
    return found


def _is_plain_word(token: str) -> bool:
    """Most tokens are, and this is far quicker than `_is_math`."""
    return len(token) > 1 and token.isascii() and token.isalpha() and token.lower() not in _SPECIAL


def _is_number_word(token: str) -> bool:
    return token.strip(_PUNCTUATION).lower().partition("-")[0] in NUMBER_WORDS


def _is_math(token: str, previous: str, following: str) -> bool:
    word = token.strip(_PUNCTUATION)
    if _BREAK.match(token):
        return False
    if not _WORD.fullmatch(word) or word in _FUNCTIONS or _is_number_word(word):
        return True
    if len(word) <= 4 and _GREEK.search(word):
        return True
    if word == "over" and previous[:1] == "$" and previous[-1].isdigit():
        return False  # "$60 over 3 weeks"
    if word in _OPERATORS:
        return word in ("divided", "multiplied") or not _WORD.fullmatch(following.strip(".,"))
    if word == "and":
        return previous.lower() in ("hundred", "thousand") and _is_number_word(following)
    if word in ("a", "A", "I"):
        return not _WORD.fullmatch(following.strip(_PUNCTUATION))
    return (len(word) == 1 and not token.endswith(":")) or bool(previous and word in MODIFIERS)


def _trim(run: str) -> str:
    """Drop the sentence's punctuation, and brackets that close or open outside the run."""
    run = re.sub(r"\*\*!$", "", run).lstrip("*`\"'").rstrip("*`\"',;: ")
    if not run.endswith(".."):
        run = run.removesuffix(".").rstrip("*`\"'")
    opened = run.count("(") + run.count("[") - run.count(")") - run.count("]")
    if opened < 0:
        return run.removesuffix(")")
    if opened > 0:
        return run[1:] if run[0] == "(" else run.rpartition(" (")[0] or run
    return run


def with_unit(found: Found, text: str) -> Found:
    """`found` and the known unit that follows it, which may conflict with the gold's."""
    value = found.text.rpartition("=")[2]
    if not parse_quantity(value):
        return found
    best, end = found, found.end
    for _ in range(4):
        follower = _FOLLOWER.match(text, end, found.end + 80)
        if not follower:
            break
        end = follower.end()
        unit = re.sub(r"\\[)\]]|(?<!\\)\$|\*", "", text[found.end : end]).strip().rstrip(".")
        quantity = parse_quantity(f"1 {unit}")
        bare = quantity and quantity.value == 1 and quantity.unit.powers and not quantity.unit.nouns
        # "5 in a row" has no inches in it.
        if bare and not (unit.endswith("in") and re.match(r" \w", text[end : end + 2])):
            best = Found(f"{found.text} {unit}", found.start, end)
        if follower[0].endswith("."):
            break
    return best


def completed(found: Found, text: str) -> Found:
    """A formula in prose, with the words after it that belong to it."""
    if half := AND_A_HALF.match(text, found.end):
        found = Found(found.text + half[0], found.start, half.end())
    return with_unit(found, text)


def is_wordy(text: str) -> bool:
    """Whether `text` reads as a sentence rather than as a formula."""
    words = (token.strip(_PUNCTUATION) for token in _TOKEN.findall(text))
    return any(
        _WORD.fullmatch(word) and not _is_math(word, "", "") and word not in ("and", "or")
        for word in words
    )
