"""Multiple choice: a row's options, and the one that its answer means.

An answer of 2 may be the option whose text is 2, the third option or the second. One row cannot
tell which, so the reading is chosen for a whole table.
"""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from string import ascii_uppercase
from typing import Any

from rl.core.types import UserError
from rl.tasks.tables import Row, as_text
from rl.tasks.tables.rows import unflattened

LETTERS = ascii_uppercase
LISTS = ("choices", "options", "answer_choices", "question.choices")
_BARE = tuple(LETTERS[:10])
# Each is a set of columns with one option in each.
SERIES = (
    *(tuple(f"{word}_{letter}" for letter in _BARE) for word in ("option", "choice")),
    *(tuple(f"{word}_{number}" for number in range(1, 11)) for word in ("option", "choice")),
    _BARE,
)
OPTION_COLUMNS = (*LISTS, *(name for series in SERIES for name in series))
FIRST_COLUMNS = (*LISTS, *(series[0] for series in SERIES))
ANSWER_COLUMNS = (
    "answer_key",
    "correct_option",
    "correct_answer",
    "answer_index",
    "answer_idx",
    "correct",
    "label",
)
LABEL, TEXT = "a label", "an option's text"
FROM_0, FROM_1 = "a position counted from 0", "a position counted from 1"
STRAY_ROWS = 10  # a reading stands against one row of counter-evidence in this many


@dataclass(frozen=True)
class Options:
    texts: tuple[str, ...]
    labels: tuple[str, ...] = ()  # the table's own, if it has any
    # Columns named a, b, c and d may as well hold the numbers of a plain problem.
    is_doubtful: bool = False

    def readings(self, answer: str) -> dict[str, int]:
        """Return the option that `answer` means under each reading that fits it."""
        found = {}
        labels = [label.upper() for label in self.labels] or list(LETTERS[: len(self.texts)])
        named = re.fullmatch(r"\(?(\w+) ?(?:[).:]\s*(.*))?", answer, re.DOTALL)
        if named and named[1].upper() in labels:
            position = labels.index(named[1].upper())
            if not named[2] or _same(named[2], self.texts[position]):
                found[LABEL] = position
        if found and self.labels:
            return found
        equal = [at for at, text in enumerate(self.texts) if _same(text, answer)]
        if equal:
            found[TEXT] = equal[0]
        if re.fullmatch(r"[0-9]{1,2}", answer):
            for reading, position in ((FROM_0, int(answer)), (FROM_1, int(answer) - 1)):
                if 0 <= position < len(self.texts):
                    found[reading] = position
        return found

    def after(self, question: str) -> str:
        """Return the question with its lettered options, unless it lists them already."""
        lettered = list(zip(LETTERS, self.texts, strict=False))
        listed = (rf"(?i:{_label(letter)})\s*{re.escape(text)}" for letter, text in lettered)
        if all(re.search(pattern, question) for pattern in listed):
            return question
        return "\n".join([question, *(f"{letter}) {text}" for letter, text in lettered)])


def gold_letter(position: int) -> str:
    """The verifier takes a letter after E for a choice only if it is in brackets."""
    return LETTERS[position] if position < 5 else f"({LETTERS[position]})"


def position_of(letter: str) -> int:
    return LETTERS.index(letter.strip("()"))


def _same(one: str, other: str) -> bool:
    return one.replace("$", "").strip() == other.replace("$", "").strip()


def _label(letter: str) -> str:
    return rf"(?<![^\s,;|])\(?{letter} ?[).:]"


def _from_text(cell: str) -> Options | None:
    """Read `A) 50 B) 64`, `a ) 50 , b ) 64`, or an option on each line or between bars."""
    for letters in (LETTERS, LETTERS.lower()):
        if not (label := re.match(_label(letters[0]), cell)):
            continue
        texts, rest = [], cell[label.end() :]
        for letter in letters[1:]:
            if not (label := re.search(_label(letter), rest)):
                break
            texts.append(rest[: label.start()].strip().rstrip(",;| "))
            rest = rest[label.end() :]
        if texts:
            return Options((*texts, rest.strip()), tuple(letters[: len(texts) + 1]))
    for separator in ("\n", "|", ";"):
        if separator in cell:
            return _from_list([text for text in cell.split(separator) if text.strip()])
    return None


def _from_list(items: Sequence[Any]) -> Options | None:
    if all(isinstance(item, Mapping) and {"label", "text"} <= item.keys() for item in items):
        return _from_mapping({item["label"]: item["text"] for item in items})
    if any(isinstance(item, Mapping | list) for item in items):
        return None
    texts = [as_text(item) for item in items]
    pairs = list(zip(LETTERS, texts, strict=False))
    bare = [re.sub(rf"\A(?i:{_label(letter)}\s*)+", "", text) for letter, text in pairs]
    if len(bare) == len(texts) and all(map(str.__ne__, bare, texts)):
        return Options(tuple(bare), tuple(LETTERS[: len(bare)]))
    return Options(tuple(texts))


def _from_mapping(cell: Mapping[Any, Any]) -> Options | None:
    """Read ARC's lists of `text` and `label`, or a text under each label."""
    if isinstance(cell.get("text"), list) and isinstance(cell.get("label"), list):
        cell = dict(zip(cell["label"], cell["text"], strict=False))
    texts = {as_text(label): as_text(text) for label, text in cell.items() if as_text(text)}
    if not all(re.fullmatch(r"[A-Za-z]|[0-9]+", label) for label in texts):
        return None
    labels = sorted(texts, key=lambda label: (len(label), label))
    return Options(tuple(texts[label] for label in labels), tuple(labels))


def _from_cell(cell: Any) -> Options | None:
    if isinstance(cell, str) and cell.lstrip().startswith(("[", "{")):
        # pandas writes an array with no commas, and Python would join its strings into one.
        quoted = r"""'(?:[^'\\]|\\.)*'|"(?:[^"\\]|\\.)*\""""
        if re.fullmatch(rf"\[(?:(?:{quoted})\s*)+\]", cell.strip()):
            cell = f"[{', '.join(re.findall(quoted, cell))}]"
        cell = unflattened(cell)
    if isinstance(cell, Mapping):
        return _from_mapping(cell)
    if isinstance(cell, list | tuple):
        return _from_list(cell)
    return _from_text(cell.strip()) if isinstance(cell, str) else None


def _from_columns(row: Row, series: Sequence[str]) -> Options | None:
    texts = []
    for name in series:
        if not row.find([name]) or isinstance(row.get(name), Mapping | list):
            break
        texts.append(as_text(row.get(name)))
    while texts and not texts[-1]:  # this problem has fewer options than others
        texts.pop()
    return Options(tuple(texts), is_doubtful=series is _BARE)


def read_options(row: Row) -> Options | None:
    """Return the row's options, or None if it is not a multiple-choice problem."""
    if not row.find(FIRST_COLUMNS):
        return None
    found = [_from_cell(row.get(name)) for name in LISTS]
    found += [_from_columns(row, series) for series in SERIES]
    return next((each for each in found if each and 2 <= len(each.texts) <= len(LETTERS)), None)


def choose_readings(answered: Sequence[tuple[str, Options, str]]) -> tuple[str, ...]:
    """Return the readings that a table's answers follow, given each row's place, options, answer.

    Where two readings pick different options, the other rows must rule out one of them. The result
    is empty if the table's columns turn out not to be options.
    """
    rows = [options.readings(answer) for _, options, answer in answered]
    fitting = {
        reading: {at for at, row in enumerate(rows) if reading in row}
        for reading in (LABEL, TEXT, FROM_0, FROM_1)
    }
    ranked = sorted(fitting, key=lambda reading: -len(fitting[reading]))
    if all(options.is_doubtful for _, options, _ in answered) and not fitting[LABEL]:
        has_four = all(len(options.texts) >= 4 for _, options, _ in answered)
        if not has_four or (len(rows) - len(fitting[ranked[0]])) * STRAY_ROWS > len(rows):
            return ()
    kept: list[str] = []
    for reading in ranked:
        for better in kept:
            both = sorted(fitting[better] & fitting[reading])
            at = next((at for at in both if rows[at][better] != rows[at][reading]), None)
            if at is None:
                continue
            if len(fitting[better]) - len(both) > STRAY_ROWS * (len(fitting[reading]) - len(both)):
                break
            place, options, answer = answered[at]
            one, other = (options.texts[rows[at][each]] for each in (better, reading))
            raise UserError(
                f"{place}: the answer {answer} means {one[:40]!r} as {better}, and {other[:40]!r} "
                f"as {reading}. The other rows do not settle which. Write the answers as letters "
                "in brackets, with (A) for the first option."
            )
        else:
            kept.append(reading)
    return tuple(kept)
