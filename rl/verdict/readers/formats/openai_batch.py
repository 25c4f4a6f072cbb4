"""OpenAI batch output. It holds no problems, so `custom_id` is looked up in `--problems`."""

import re
from collections.abc import Container, Sequence
from pathlib import Path
from typing import Any

from rl.core.types import Problem, UserError
from rl.tasks.tables import Row
from rl.verdict.readers import cells
from rl.verdict.readers.collector import Collector
from rl.verdict.readers.types import Sample

NAME = "OpenAI batch"
SAMPLE_NUMBER = re.compile(r"[\W_]+(?:(?:s|r|n|sample|rep|run|try|seed)[-_=]?)?\d+\Z", re.I)
BODY = "response.body"


def fits(row: Row) -> bool:
    return cells.has(row, "custom_id") and bool(row.find(["response", "error"]))


def read(files: Sequence[Path], into: Collector) -> None:
    if not into.options.given:
        raise UserError(
            f"{files[0]} is batch output, which holds no gold answers. "
            "Give a table with the columns id and answer in --problems."
        )
    pattern = _compile(into.options.id_pattern)
    failed: dict[str, str] = {}
    answered: set[str] = set()
    for file in files:
        seen: dict[str, str] = {}
        for row in into.options.read_rows(file, expect=("custom_id",)):
            request = cells.id_in(row, "custom_id")
            if row.get("error") or row.get("response.status_code") != 200:
                failed.setdefault(request, row.place)
                continue
            cells.once(seen, request, row, f"custom_id {request!r}")
            answered.add(request)
            _add(row, _problem_id(row, request, pattern, into.options.given), into)
    if missing := [place for request, place in failed.items() if request not in answered]:
        into.warnings.append(
            f"Failed requests in {into.path}: {len(missing):,}, the first at {missing[0]}. "
            "They are missing samples, not wrong ones."
        )


def _compile(pattern: str | None) -> re.Pattern[str] | None:
    fix = "Put the problem's id in its one group, as in 'request-(.+)-[0-9]+'."
    try:
        compiled = None if pattern is None else re.compile(pattern)
    except re.error as error:
        raise UserError(f"--id-pattern is not a regular expression ({error}). {fix}") from None
    if compiled and compiled.groups != 1:
        raise UserError(f"--id-pattern has {compiled.groups} groups. {fix}")
    return compiled


def _problem_id(
    row: Row, request: str, pattern: re.Pattern[str] | None, known: Container[str]
) -> str:
    if pattern:
        candidates = [match[1]] if (match := pattern.search(request)) else []
    else:
        candidates = [request, SAMPLE_NUMBER.sub("", request)]
    for id_ in candidates:
        if id_ in known:
            return id_
    raise cells.refusal(
        row,
        f"custom_id {request!r} names no problem of --problems. Add the problem there, or say "
        "where its id is with --id-pattern, as in 'request-(.+)-[0-9]+'.",
    )


def _add(row: Row, id_: str, into: Collector) -> None:
    into.setting("model", row.get(f"{BODY}.model"), row.place)
    samples = [_sample(Row(choice, row.place)) for choice in _choices(row)]
    accumulator = into.accumulator(Problem(id_, "", ""), row.place)
    if (tokens := cells.count_in(row, f"{BODY}.usage.completion_tokens")) is not None:
        accumulator.add_shared_tokens(tokens, len(samples))
    into.add(accumulator, *samples)


def _choices(row: Row) -> list[Any]:
    choices = row.get(f"{BODY}.choices")
    if not isinstance(choices, list) or not all(isinstance(each, dict) for each in choices):
        raise cells.refusal(
            row, "the response has no `choices`. Give a batch of completions or chat completions."
        )
    return choices


def _sample(choice: Row) -> Sample:
    column = "message.content" if "message" in choice.values else "text"
    text = cells.text_of(choice.get(column), choice, column)
    finish = choice.get("finish_reason")
    return Sample(text, hit_limit=finish == "length" if finish else None)
