"""From the messages in a row to the conversation that the model is asked."""

from collections.abc import Mapping, Sequence
from typing import Any

from rl.core.markup import holds_markup
from rl.core.types import Chat
from rl.rewards import grade
from rl.rewards.thinking import after_thinking
from rl.rewards.truncation import has_marked_answer
from rl.tasks.tables import Row, as_text, nested
from rl.tasks.tables.turns import as_messages

ROLES = {"system": "system", "developer": "system", "user": "user", "assistant": "assistant"}


class Unusable(Exception):
    """A row that is listed and left out. The rest of its table is fine."""


def messages_in(row: Row, column: str) -> list[Mapping[str, Any]]:
    return as_messages(nested(row.get(column)))


def content_of(message: Mapping[str, Any], verbatim: bool = False) -> str:
    """Return the message's text. Spaces at its ends stay in chat markup, or if it is `verbatim`."""
    content = message.get("content")
    if isinstance(content, str) and (verbatim or holds_markup(content)):
        return content
    if not isinstance(content, list):
        return as_text(content)
    if not all(isinstance(part, Mapping) and part.get("type") == "text" for part in content):
        raise Unusable("the prompt is not all text")
    return "\n".join(content_of({"content": part.get("text")}, verbatim) for part in content)


def _is_opening(reply: str, column: str, gold: str) -> bool:
    """Tell the assistant's opening words from a whole reply, which would give the answer away.

    A `prompt` is meant to be continued. Other columns, such as `messages`, mostly hold whole chats.
    """
    said = after_thinking(reply)
    if said is None or not said.strip():
        return True
    if has_marked_answer(f"{reply}\n") or reply.strip() == gold:
        return False
    if column == "prompt" or said.rstrip().endswith((":", "{", "=", "<answer>")):
        return True
    return any(map(str.isdigit, gold)) and grade(reply, gold).answer is None


def read_conversation(messages: Sequence[Mapping[str, Any]], column: str, gold: str) -> Chat:
    """Return the messages up to the user's last, and then any opening words of the assistant."""
    chat = []
    for number, message in enumerate(messages, 1):
        role = ROLES.get(message["role"])
        if role is None or message.get("tool_calls"):
            raise Unusable(f"message {number} is not plain text from the system, user or assistant")
        is_last_reply = role == "assistant" and number == len(messages)
        content = content_of(message, verbatim=is_last_reply)
        if role == "user" and not content and len(messages) > 1:
            raise Unusable(f"message {number} is empty")
        if is_last_reply and not _is_opening(content, column, gold):
            continue
        if content.strip() or role == "user":
            chat.append({"role": role, "content": content})
    roles = [message["role"] for message in chat]
    if roles[-1:] != ["user"] and roles[-2:] != ["user", "assistant"]:
        raise Unusable("its messages do not end with the user's, or the assistant's opening words")
    if len(chat) > 1 and any(holds_markup(message["content"]) for message in chat):
        raise Unusable("one of its several messages holds chat markup, and so is a whole prompt")
    return tuple(chat)


def transcript(chat: Chat) -> str:
    """Return the text that stands for a conversation in reports and in stored samples."""
    return "\n\n".join(f"[{message['role']}] {message['content']}" for message in chat)
