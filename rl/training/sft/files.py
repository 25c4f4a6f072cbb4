"""Files whose rows hold whole responses, which are learned as they stand."""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import pairwise
from operator import index
from typing import Any

from rl.core.markup import holds_markup
from rl.core.types import Chat, Problem
from rl.sampling.response_format import Piece
from rl.sampling.settings.strategy import Strategy
from rl.tasks.conversations import Unusable, content_of, messages_in, read_conversation, transcript
from rl.tasks.escapes import EATEN_BACKSLASH
from rl.tasks.layouts import normalised
from rl.tasks.table import read_usable, warn_of_lost_backslashes
from rl.tasks.tables import Encoding, Row, read_data
from rl.tasks.tables.rows import unflattened

ASKS = ("problem", "question", "prompt", "instruction")
REPLIES = ("response", "completion", "output")
CHATS = ("messages", "conversations")
ENCODING_KEY = "the key beside its path in sft.data, encoding: "


@dataclass(frozen=True)
class SftExample:
    problem: Problem
    response: tuple[Piece, ...]
    prompt: str | Chat | None = None  # None is the recipe's prompt for the problem
    hint: str | None = None  # a template in the place of the recipe's
    strategy: Strategy = Strategy()  # noqa: RUF009 (frozen)
    tag_key: str = ""  # the recipe key that chose the response's tag, if we wrote it


def _rows(path: str, encoding: str | None) -> Iterator[Row]:
    expect, prose = (*CHATS, *ASKS, *REPLIES), (*ASKS, "input", *REPLIES)
    return read_data(path, expect, prose, Encoding(encoding, ENCODING_KEY))


def holds_responses(path: str, encoding: str | None = None) -> bool:
    """Otherwise it holds problems, with their answers and worked solutions."""
    if (first := next(_rows(path, encoding), None)) is None or first.find(["messages", *REPLIES]):
        return True
    return bool(first.find(CHATS)) and not first.find(ASKS)  # else the chat is only a sample


def _as_written(row: Row, column: str) -> str:
    """Spaces at either end are part of what is learned."""
    text, cell = row.text(column), row.get(column)
    return cell if text and isinstance(cell, str) else text


def _pieces(response: str, inserted: Any) -> tuple[Piece, ...]:
    """What a tool wrote is context, and carries no loss."""
    try:
        cuts = [0, *(index(cut) for start, end in inserted for cut in (start, end)), len(response)]
    except (TypeError, ValueError):
        cuts = []
    if not cuts or cuts != sorted(cuts):
        raise Unusable("its `inserted` is no list of [start, end] places in the response")
    return tuple(Piece(response[a:b], at % 2 == 0) for at, (a, b) in enumerate(pairwise(cuts)))


def _problem(chat: Chat) -> Problem:
    """The text is normalised as a task's is, so that a held-out problem is recognised."""
    chat = tuple({**turn, "content": normalised(turn["content"])} for turn in chat)
    if len(chat) == 1:
        return Problem("", chat[0]["content"], "")
    return Problem("", transcript(chat), "", chat=chat)


def _from_chat(messages: list[dict[str, str]]) -> SftExample:
    *before, last = messages
    asked = [message["content"] for message in before if message["role"] == "user"]
    if last["role"] != "assistant" or not asked:
        raise Unusable("its messages do not end with the assistant's reply to a user")
    if not asked[-1]:
        raise Unusable("its last user message is empty")
    return SftExample(_problem(tuple(before)), (Piece(last["content"], True),), tuple(before))


def _example(row: Row) -> SftExample:
    ask, reply = row.find(ASKS), row.find(REPLIES)
    for columns in (["messages"], [ask, reply] if ask and reply else ["conversations"]):
        chats = [messages_in(row, column) for column in columns]
        if all(chats):
            turns = (message for chat in chats for message in chat)
            return _from_chat([{"role": m["role"], "content": content_of(m)} for m in turns])
    if not (ask and reply and (messages_in(row, ask) or row.text(ask))):
        raise Unusable("it has neither messages, nor a prompt or problem and its response")
    response = _pieces(_as_written(row, reply), unflattened(row.get("inserted") or []))
    # A `prompt` is whole already. A problem or an instruction goes into the recipe's prompt.
    if messages := messages_in(row, ask):
        chat = read_conversation(messages, "prompt", gold="")
        return SftExample(_problem(chat), response, chat if ask == "prompt" else None)
    text = "\n\n".join(row.text(column) for column in (ask, "input") if row.text(column))
    if holds_markup(text):
        text = _as_written(row, ask)
    prompt = _as_written(row, ask) if ask == "prompt" else None
    return SftExample(Problem("", normalised(text), ""), response, prompt)


def read_examples(path: str, encoding: str | None = None) -> list[SftExample]:
    garbled = []

    def answered(row: Row) -> SftExample:
        example = _example(row)
        if not any(piece.text.strip() for piece in example.response):
            raise Unusable("its response is empty")
        texts = example.problem.text, *(piece.text for piece in example.response)
        if any(map(EATEN_BACKSLASH.search, texts)):
            garbled.append(row.place)
        return example

    examples = read_usable(_rows(path, encoding), answered, "example")
    warn_of_lost_backslashes(garbled)
    return examples
