"""Rows in TRL's form, whose `prompt` column is put to the model just as TRL's trainer puts it."""

from collections.abc import Iterable, Mapping
from contextlib import suppress
from dataclasses import replace
from typing import Any

from rl.core.types import Problem, UserError
from rl.tasks.base import BaseTask
from rl.tasks.conversations import Unusable, content_of, transcript
from rl.tasks.custom import CustomTask
from rl.tasks.repeats import Copies
from rl.tasks.tables import Row
from rl.verdict.readers.in_memory import as_rows

PROMPT = "prompt"


def checked_rows(given: Any) -> list[Mapping[str, Any]]:
    """Returns the rows as a list, after refusing those that TRL's trainer could not ask."""
    rows = as_rows(given, "PassAtK's problems")
    for number, row in enumerate(rows, 1):
        place, prompt = f"Row {number} of PassAtK's problems", row.get(PROMPT)
        if not isinstance(prompt, str | list):
            fix = "Give each row a text or a list of messages, as in the trainer's data set."
            raise Row(row, place).lacks(PROMPT, fix)
        if isinstance(prompt, list) != is_conversational(rows):
            raise UserError(f"{place} mixes texts and conversations. Give all in one form.")
    return rows


def is_conversational(rows: list[Mapping[str, Any]]) -> bool:
    return isinstance(rows[0][PROMPT], list)


def _as_asked(problem: Problem, prompt: Any) -> Problem:
    """Returns the problem with exactly this text or these messages."""
    if isinstance(prompt, str):
        return replace(problem, text=prompt, chat=())
    chat = []
    for message in prompt:
        if not (isinstance(message, Mapping) and "role" in message):
            raise Unusable("its prompt is no list of messages")
        chat.append({"role": message["role"], "content": content_of(message, verbatim=True)})
    if [message["role"] for message in chat] == ["user"]:
        return replace(problem, text=chat[0]["content"], chat=())
    return replace(problem, text=transcript(tuple(chat)), chat=tuple(chat))


class VerbatimTask(CustomTask):
    """Other tasks tidy a problem's spaces and add its options. This one leaves it as it is."""

    def _read(self, row: Row, *how: Any) -> Copies | str:
        found, prompt = super()._read(row, *how), row.get(PROMPT)
        if isinstance(found, str):
            return found
        try:
            problem = _as_asked(found.problem, prompt)
        except Unusable as why:
            return str(why)
        if problem.chat and problem.chat[-1]["role"] != "user":
            return "its last message is not the user's"
        return replace(found, problem=problem)


def verbatim(task: BaseTask) -> BaseTask:
    """Returns the task, and any validation rows within it, as a `VerbatimTask`."""
    if not isinstance(task, CustomTask):
        return task
    keys = {name: getattr(task, name) for name in type(task).model_fields}
    keys["columns"] = task.columns.model_copy(update={"problem": (PROMPT,)})
    keys["validation"] = task.validation and verbatim(task.validation)
    return VerbatimTask.model_construct(task.model_fields_set | {"columns"}, **keys)


def training_problems(rows: Iterable[Mapping[str, Any]]) -> list[Problem]:
    """Returns the distinct prompts of a trainer's data set, which needs no answers."""
    problems = {}
    for row in rows:
        with suppress(Unusable):  # such as a prompt with an image, which no test problem can be
            problem = _as_asked(Problem("", "", ""), row[PROMPT])
            problems[problem.text] = problem
    return list(problems.values())
