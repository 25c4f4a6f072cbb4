"""From a row to a problem, in the layouts of TRL, verl, open-r1, GSM8K, MATH and their like."""

import re
import unicodedata
from collections.abc import Iterable, Mapping
from typing import Any

from rl.core import Problem
from rl.schema import Config, NonEmpty
from rl.tables import Row, as_text, nested
from rl.tables.turns import as_messages
from rl.tasks.escapes import EATEN_BACKSLASH, LOST, WRITE_TWICE, with_losses_marked
from rl.tasks.marks import boxes

# In order of preference. `solution` is late because it is often worked text.
USUAL = {
    "problem": ("problem", "question", "prompt", "query", "input", "messages", "conversations"),
    "answer": (
        *("final_answer", "answer", "gold", "ground_truth", "reward_model.ground_truth"),
        *("expected_answer", "gt", "target", "solution"),
    ),
    "solution": ("rationale", "solution", "reasoning", "explanation", "answer"),
    "id": ("id", "problem_id", "unique_id", "uuid"),
    "difficulty": ("difficulty", "level"),
    "source": ("source", "data_source", "subject", "subfield", "type"),
}
PREAMBLES = ("body", "context", "instruction")  # what the question is about, as in SVAMP
# An answer with these is still not a worked solution.
ANSWER_MARKUP = re.compile(r"[\s$,#{}]|\\boxed")
HASHED_IDS = "hash"
WORDS_OF_WORKED_TEXT = 12
EATEN = f"a backslash in the answer {WRITE_TWICE}"
# What spreadsheets, R and pandas write for a missing value. Each would match itself as text.
NO_VALUE = re.compile(r"|n/a|NA|N/A|nan|NaN|null|NULL|<NA>|#N/A|#[A-Z/0]+[!?]")


class Unusable(Exception):
    """A row that is listed and left out. The rest of its table is fine."""


class Columns(Config):
    problem: NonEmpty[str] | None = None
    """The column of the problem, or several to join. `a.b` looks inside `a`."""
    answer: str | None = None
    """The column of the gold answer, or of a solution that ends in `####` or a box."""
    solution: str | None = None
    """The column of the worked solution, which `sft` and `prompt.shots` use."""
    id: str | None = None
    """The column of unique ids. `hash` makes them from the problems' text."""
    difficulty: str | None = None
    """The column of the tag by which reports group problems."""
    source: str | None = None
    """Likewise."""

    def choices(self, role: str) -> tuple[str, ...]:
        named = getattr(self, role)
        return USUAL[role] if named is None else (named,) if isinstance(named, str) else named

    def expected(self) -> list[str]:
        return [name for role in USUAL for name in self.choices(role)]

    def of_content(self) -> tuple[str, ...]:
        """All that a problem is read from, but for its id."""
        return *PREAMBLES, *(name for role in USUAL if role != "id" for name in self.choices(role))

    def of_text(self, row: Row) -> list[str]:
        if self.problem:
            return list(self.problem)
        main = row.find(USUAL["problem"])
        preambles = [name for name in PREAMBLES if row.find([name])] if row.find(PREAMBLES) else []
        return [*preambles, main] if main else []

    def check(self, row: Row) -> None:
        """Refuses a table, by its first row, that lacks a column that is needed or was named."""
        for role in USUAL:
            if getattr(self, role) is not None:
                for name in self.choices(role):
                    if not row.find([name]) and (role, name) != ("id", HASHED_IDS):
                        raise row.lacks(f"column {name}", f"Check task.columns.{role}.")
            elif role in ("problem", "answer") and not row.find(USUAL[role]):
                fix = f"Rename one to {role}, or name it in task.columns.{role}."
                raise row.lacks(f"{role} column", fix)


def messages_in(row: Row, column: str) -> list[Mapping[str, Any]]:
    return as_messages(nested(row.get(column)))


def content_of(message: Mapping[str, Any]) -> str:
    content = message.get("content")
    if not isinstance(content, list):
        return as_text(content)
    if not all(isinstance(part, Mapping) and part.get("type") == "text" for part in content):
        raise Unusable("the prompt is not all text")
    return "\n".join(as_text(part.get("text")) for part in content)


def has_system_message(row: Row, columns: Columns) -> bool:
    chats = (messages_in(row, column) for column in columns.of_text(row))
    return any(message["role"] == "system" for chat in chats for message in chat)


def _text(row: Row, column: str) -> str:
    if not (messages := messages_in(row, column)):
        return row.text(column)
    asked = [message for message in messages if message["role"] == "user"]
    if len(asked) != 1:
        raise Unusable(f"the prompt has {len(asked)} user messages, not one")
    return content_of(asked[0])


def _final_answer(text: str, column: str) -> str:
    if text.isdecimal():
        return text
    _, hashes, tail = text.rpartition("####")
    if hashes and "\n" not in tail.strip() and not boxes(tail):
        text = tail.strip()
    elif boxed := boxes(text):
        text = boxed[-1]
    else:
        words = len(re.findall(r"(?<!\S)[^\W\d]{2,}\b", text))
        is_sentence = column == "solution" and words > 1 and re.match(r"[^\W\d]{2}.*\d", text)
        # Elsewhere, only a closing full stop tells worked text from a long answer in words.
        is_long = words >= WORDS_OF_WORKED_TEXT and (column == "solution" or text.endswith("."))
        if is_sentence or is_long:
            raise Unusable(f"{column} is worked text, with no #### or \\boxed{{}}")
    if re.fullmatch(r"-?[1-9]\d{0,2}(?:,\d{3})+", text) and hashes:
        text = text.replace(",", "")
    if text.count("$") % 2 == 0 and "\\$" not in text:
        text = text.replace("$", "")
    return as_text(text)


def read_gold(row: Row, column: str) -> str:
    value = nested(row.get(column))
    if isinstance(value, list | tuple):
        if len(value) > 1:  # all of them, or any one?
            raise Unusable(f"{column} is a list of {len(value)} answers")
        row = Row({column: value[0] if value else None}, row.place)
    text, cell = row.gold(column), row.get(column)
    marked = with_losses_marked(cell) if isinstance(cell, str) else ""
    if LOST in marked and LOST in _final_answer(marked, column):
        raise Unusable(EATEN)
    return _final_answer(text, column)


def read_bare_gold(row: Row, column: str) -> str:
    """For a column that holds the answer alone, which is kept as it is."""
    if isinstance(cell := row.get(column), str) and with_losses_marked(cell) != cell:
        raise Unusable(EATEN)
    return row.gold(column)


def read_id(row: Row, columns: Columns) -> str:
    column = None if columns.id == HASHED_IDS else row.find(columns.choices("id"))
    return as_text(row.get(column)) if column else ""


def _tags(row: Row, columns: Columns) -> Iterable[tuple[str, str]]:
    for tag in ("difficulty", "source"):
        if (column := row.find(columns.choices(tag))) and (text := as_text(row.get(column))):
            yield tag, text


def _solution(row: Row, columns: Columns, gold: str) -> str:
    for column in columns.choices("solution"):
        cell = row.get(column)
        if not isinstance(cell, str) or (text := cell.strip()) == gold:
            continue
        is_bare = ANSWER_MARKUP.sub("", as_text(text)) in ("", ANSWER_MARKUP.sub("", gold))
        if not is_bare and (column != "answer" or "####" in text or boxes(text)):
            return text
    return ""


def normalised(problem: str) -> str:
    """With one spelling for accents and spaces, whichever program saved it."""
    return unicodedata.normalize("NFC", problem).replace("\xa0", " ")


def read_problem(row: Row, columns: Columns, needs_gold: bool = True) -> Problem:
    """The id is empty if the row has none."""
    parts = [_text(row, column) for column in columns.of_text(row)]
    if not any(parts):
        raise Unusable("it has no problem")
    text = normalised(" ".join(filter(None, parts)))
    column = row.find(columns.choices("answer"))
    gold = "" if column is None else read_gold(row, column) if needs_gold else row.text(column)
    if needs_gold and NO_VALUE.fullmatch(gold):
        raise Unusable(f"it has no answer, only {gold}" if gold else "it has no answer")
    if column and isinstance(raw := row.get(column), str) and EATEN_BACKSLASH.search(raw):
        raise Unusable(EATEN)
    if re.search("[\ud800-\udfff]", text + gold):
        raise Unusable("it holds half of a Unicode character")
    tags = dict(_tags(row, columns))
    return Problem(read_id(row, columns), text, gold, tags, _solution(row, columns, gold))
