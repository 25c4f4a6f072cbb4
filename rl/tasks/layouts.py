"""From a row to a problem, in the layouts of TRL, verl, open-r1, GSM8K, MATH and their like."""

import json
import re
import unicodedata
from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress

from rl.core.markup import holds_markup
from rl.core.schema import Config, NonEmpty
from rl.core.types import Chat, Problem, UserError
from rl.tasks.choices import (
    ANSWER_COLUMNS,
    LABEL,
    OPTION_COLUMNS,
    Options,
    choose_readings,
    gold_letter,
    read_options,
)
from rl.tasks.conversations import Unusable, messages_in, read_conversation, transcript
from rl.tasks.escapes import EATEN_BACKSLASH, LOST, WRITE_TWICE, with_losses_marked
from rl.tasks.marks import boxes
from rl.tasks.tables import Row, as_text, nested

# In order of preference. `solution` is late because it is often worked text.
USUAL = {
    "problem": (
        *("problem", "question.stem", "question", "prompt", "query", "input"),
        *("messages", "conversations", "question_stem"),
    ),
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
SYSTEM_COLUMNS = ("system", "system_prompt")  # beside a list of messages, as in ShareGPT
# An answer with these is still not a worked solution.
ANSWER_MARKUP = re.compile(r"[\s$,#{}]|\\boxed")
FULL_WIDTH_NUMBER = re.compile(r"[-+.,/%\d\uff05\uff0b-\uff0f]+")
HASHED_IDS = "hash"
WORDS_OF_WORKED_TEXT = 12
EATEN = f"a backslash in the answer {WRITE_TWICE}"
# What spreadsheets, R and pandas write for a missing value. Each would match itself as text.
NO_VALUE = re.compile(r"|n/a|NA|N/A|nan|NaN|null|NULL|<NA>|#N/A|#[A-Z/0]+[!?]")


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
        roles = (name for role in USUAL if role != "id" for name in self.choices(role))
        return *PREAMBLES, *SYSTEM_COLUMNS, *OPTION_COLUMNS, *ANSWER_COLUMNS, *roles

    def of_answer(self, row: Row) -> str | None:
        column = row.find(self.choices("answer"))
        if self.answer is None and column in (None, "solution") and read_options(row):
            return row.find(ANSWER_COLUMNS) or column
        return column

    def options_in(self, row: Row) -> Options | None:
        """Return the row's options, unless `problem` names their column as part of the text."""
        if self.problem and Row(dict.fromkeys(self.problem), "").find(OPTION_COLUMNS):
            return None
        return read_options(row)

    def of_text(self, row: Row) -> list[str]:
        if self.problem:
            return list(self.problem)
        main = row.find(USUAL["problem"])
        preambles = [name for name in PREAMBLES if row.find([name])] if row.find(PREAMBLES) else []
        return [*preambles, main] if main else []

    def check(self, row: Row, needs_gold: bool = True) -> None:
        """Refuses a table, by its first row, that lacks a column that is needed or was named."""
        found = {"problem": row.find(USUAL["problem"])}
        if needs_gold:
            found["answer"] = self.of_answer(row)
        for role in USUAL:
            if getattr(self, role) is not None:
                for name in self.choices(role):
                    if not row.find([name]) and (role, name) != ("id", HASHED_IDS):
                        raise row.lacks(f"column {name}", f"Check task.columns.{role}.")
            elif role in found and not found[role]:
                fix = f"Rename one to {role}, or name it in task.columns.{role}."
                if role == "answer":
                    fix += " A task with a task.grader needs none."
                raise row.lacks(f"{role} column", fix)


def _as_written(row: Row, column: str) -> str:
    """The new line at the end of a templated prompt is part of its markup."""
    text, cell = row.text(column), row.get(column)
    return str(cell) if holds_markup(text) and isinstance(cell, str) else text


def _asked(row: Row, columns: Columns, gold: str) -> Problem:
    """Return what the row asks. Its columns are joined in the user's last message."""
    chat: Chat = ()
    parts = []
    for column in columns.of_text(row):
        if not (messages := messages_in(row, column)):
            parts.append(_as_written(row, column))
            continue
        system = row.find(SYSTEM_COLUMNS)
        if system and messages[0]["role"] != "system":
            messages.insert(0, {"role": "system", "content": row.get(system)})
        own = read_conversation(messages, column, gold)
        chat = own if len(own) > 1 else chat
        parts.append(Problem("", "", "", chat=own).question)
    if not any(parts):
        raise Unusable("it has no problem")
    return Problem("", "", "", chat=chat).asking(" ".join(filter(None, parts)))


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


def _key_of_gold(row: Row, column: str, cell: Mapping[str, object]) -> str:
    """Return the key of the answer in an object that holds no more than it and its question.

    Beside anything else, such as Countdown's numbers, a `target` need not be the answer.
    """
    keys = [key for key, value in cell.items() if value is not None]
    others = [key for key in keys if not Row({key: None}, "").find(USUAL["problem"])]
    likely = Row(dict.fromkeys(others), "").find((*USUAL["answer"], "value"))
    if likely and len(others) == 1:
        return others[0]
    if not others:
        raise Unusable("it has no answer")
    raise UserError(
        f"{row.place}: {column} holds several values ({', '.join(map(str, keys))}). Name the "
        f"answer, as in task.columns.answer={column}.{likely or others[0]}, or give a task.grader."
    )


def read_gold(row: Row, column: str) -> str:
    value = nested(row.get(column))
    # Text that only looks like an object, with none of the usual keys, is the answer itself.
    is_text = isinstance(row.get(column), str)
    if isinstance(value, Mapping) and (not is_text or Row(value, "").find(USUAL["answer"])):
        key = _key_of_gold(row, column, value)
        return read_gold(Row({f"{column}.{key}": value[key]}, row.place), f"{column}.{key}")
    if isinstance(value, list | tuple):
        if len(value) > 1:  # all of them, or any one?
            raise Unusable(f"{column} is a list of {len(value)} answers")
        row = Row({column: value[0] if value else None}, row.place)
    text, cell = row.gold(column), row.get(column)
    marked = with_losses_marked(cell) if isinstance(cell, str) else ""
    if LOST in marked and LOST in _final_answer(marked, column):
        raise Unusable(EATEN)
    return _final_answer(_in_plain_digits(text), column)


def _in_plain_digits(gold: str) -> str:
    """Rewrite a number typed in full-width digits, which no response would otherwise match."""
    return unicodedata.normalize("NFKC", gold) if FULL_WIDTH_NUMBER.fullmatch(gold) else gold


def read_bare_gold(row: Row, column: str) -> str:
    """For a column that holds the answer alone, which is kept as it is."""
    if isinstance(cell := row.get(column), str) and with_losses_marked(cell) != cell:
        raise Unusable(EATEN)
    return _in_plain_digits(row.gold(column))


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


def _gold(row: Row, columns: Columns, options: Options | None, needs_gold: bool) -> str:
    if (column := columns.of_answer(row)) is None:
        return ""
    cell = row.get(column)
    if isinstance(cell, Mapping | list | tuple):
        if not needs_gold:
            return json.dumps(cell, ensure_ascii=False, default=str)
    elif not needs_gold or (options and options.readings(as_text(cell))):
        return row.text(column)
    return read_gold(row, column)


def with_readings(rows: Iterable[Row], columns: Columns) -> Iterator[tuple[Row, tuple[str, ...]]]:
    """Pair each row with the way that its table writes a multiple-choice answer.

    Rows are streamed until one has options. The rest of the table is then needed to tell the way.
    """
    rows = iter(rows)
    for row in rows:
        if not columns.options_in(row):
            yield row, ()
            continue
        rest = [row, *rows]
        readings = _readings(rest, columns)
        yield from ((each, readings) for each in rest)


def _readings(rows: Iterable[Row], columns: Columns) -> tuple[str, ...]:
    answered = []
    for row in rows:
        if options := columns.options_in(row):
            with suppress(Unusable):  # it is listed when the row is read
                answered.append((row.place, options, _gold(row, columns, options, True)))
    return choose_readings(answered)


def _letter(options: Options, answer: str, readings: tuple[str, ...]) -> str:
    found = options.readings(answer)
    for reading in readings:
        if reading in found:
            return gold_letter(found[reading])
    raise Unusable(f"the answer {answer[:80]!r} is none of its {len(options.texts)} options")


def read_problem(
    row: Row, columns: Columns, needs_gold: bool = True, readings: tuple[str, ...] | None = None
) -> Problem:
    """Read one row. The id is empty if it has none, and `readings` come from `with_readings`."""
    options = columns.options_in(row)
    gold = _gold(row, columns, options, needs_gold)
    if options and readings is None:
        readings = (
            _readings([row], columns)
            if needs_gold
            else (LABEL,) * (LABEL in options.readings(gold))
        )
    if options and options.is_doubtful and not readings:
        options = None
    asked = _asked(row, columns, gold)
    if needs_gold and NO_VALUE.fullmatch(gold):
        raise Unusable(f"it has no answer, only {gold}" if gold else "it has no answer")
    column = columns.of_answer(row)
    if column and isinstance(raw := row.get(column), str) and EATEN_BACKSLASH.search(raw):
        raise Unusable(EATEN)
    solution, option_texts = (
        _solution(row, columns, gold),
        options.texts if options and needs_gold else (),
    )
    if options and not holds_markup(asked.question):
        asked = asked.asking(options.after(asked.question))
    if options and needs_gold:
        gold = _letter(options, gold, readings or ())
    chat = tuple({**turn, "content": normalised(turn["content"])} for turn in asked.chat)
    text = transcript(chat) if chat else normalised(asked.text)
    if re.search("[\ud800-\udfff]", text + gold):
        raise Unusable("it holds half of a Unicode character")
    tags = dict(_tags(row, columns))
    return Problem(read_id(row, columns), text, gold, tags, solution, chat, option_texts)
