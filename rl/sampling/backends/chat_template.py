"""A model's chat template: applying it, and finding out how it marks a turn."""

import re
from collections.abc import Mapping
from datetime import datetime
from difflib import get_close_matches
from functools import cached_property
from typing import Any

from jinja2 import Environment, TemplateError, TemplateSyntaxError

from rl.core.markup import MARK, starts_thinking, with_opening
from rl.core.types import Chat, UserError, split_opening

# Llama 3.2's and gpt-oss's templates print today's date, which would change the prompt each day.
TEMPLATE_DATE = datetime(2025, 1, 1)
SET_BY_US = {"messages", "add_generation_prompt", "continue_final_message"}
# The template is applied to these messages, to see what it puts around them.
SYSTEM = {"role": "system", "content": "PROBE0"}
QUESTION = {"role": "user", "content": "PROBE1"}
REPLY = {"role": "assistant", "content": "PROBE2"}
FOLLOW_UP = {"role": "user", "content": "PROBE3"}


def _with_fixed_date(template: str) -> str:
    """Write the date into the template, as transformers lets no function of ours into it."""
    call = r"""strftime_now\(\s*(['"])(.*?)\1\s*\)"""
    return re.sub(call, lambda found: repr(TEMPLATE_DATE.strftime(found[2])), template)


class ChatTemplate:
    """The chat template of a tokenizer that has one."""

    def __init__(self, tokenizer: Any):
        self.tokenizer = tokenizer
        self.source = _with_fixed_date(tokenizer.get_chat_template())

    def _render(self, chat: Chat, **arguments: Any) -> str:
        messages = [dict(message) for message in chat]
        return self.tokenizer.apply_chat_template(
            messages, tokenize=False, chat_template=self.source, **arguments
        )

    def _damaged(self, error: TemplateSyntaxError) -> UserError:
        return UserError(
            f"The chat template of {self.tokenizer.name_or_path} is cut short or damaged "
            f"(line {error.lineno}: {error}). Restore its chat_template.jinja from a copy."
        )

    def apply(self, chat: Chat, arguments: Mapping[str, Any]) -> str:
        """Return the prompt. If the last message is the assistant's, the model continues it."""
        turns, opening = split_opening(chat)
        try:
            # Many templates drop or rewrite the thinking in a message, so they never see it here.
            if opening and not starts_thinking(opening):
                return self._render(chat, continue_final_message=True, **arguments)
            prompt = self._render(turns, add_generation_prompt=True, **arguments)
        except TemplateSyntaxError as error:
            raise self._damaged(error) from None
        except TemplateError as error:
            raise UserError(
                f"The model's chat template refuses these messages: {error}. "
                "Leave out the system message, and let the roles take turns."
            ) from None
        except ValueError:
            if not opening:
                raise
            raise UserError(
                f"The model's chat template drops the assistant's opening words {opening[:60]!r}. "
                "Remove that message from the data."
            ) from None
        return with_opening(prompt, opening)

    @cached_property
    def _names(self) -> set[str]:
        try:
            return {text for _, kind, text in Environment().lex(self.source) if kind == "name"}
        except TemplateSyntaxError as error:
            raise self._damaged(error) from None

    def check_arguments(self, arguments: Mapping[str, Any]) -> None:
        """Refuse an argument that the template never reads, and so would ignore in silence."""
        for key in arguments:
            if key in SET_BY_US:
                raise UserError(f"sampling.chat_template_kwargs cannot set {key}. Remove it.")
            if key not in self._names:
                close = get_close_matches(key, sorted(self._names - SET_BY_US), 1, cutoff=0.7)
                raise UserError(
                    f"The chat template of {self.tokenizer.name_or_path} does not read {key}. "
                    + (f"Did you mean {close[0]}? Correct" if close else "Remove")
                    + " it in sampling.chat_template_kwargs."
                )

    def _probe(self, *chat: Mapping[str, str], **arguments: Any) -> str:
        """Return nothing if the template fails. `apply` reports that, if it is ever used."""
        try:
            return self._render(chat, **arguments)
        except (TemplateError, TypeError, ValueError):
            return ""

    @cached_property
    def end_of_turn(self) -> str:
        """The mark that follows the assistant's reply, or else what starts the user's next turn."""
        after = self._probe(QUESTION, REPLY).partition(REPLY["content"])[2]
        if not after.strip():
            after = self._probe(QUESTION, REPLY, FOLLOW_UP).partition(REPLY["content"])[2]
            after = after.partition(FOLLOW_UP["content"])[0]
        added = [each for each in self.tokenizer.get_added_vocab() if each.strip()]
        marks = [each for each in (*added, *MARK.findall(after)) if each in after]
        if not marks:
            return after.rstrip()
        # A closing tag, such as </answer>, belongs to the reply if another mark follows it.
        return min(marks, key=lambda mark: (mark.startswith("</"), after.index(mark), -len(mark)))

    @cached_property
    def _frame(self) -> tuple[tuple[str, ...], str]:
        """The marks that a prompt can start with, and all that follows the user's message."""
        prompt = self._probe(QUESTION, add_generation_prompt=True)
        starts = []
        for probed in (prompt, self._probe(SYSTEM, QUESTION)):
            head = probed.partition("PROBE")[0].removeprefix(self.tokenizer.bos_token or "")
            if mark := re.match(r"\s*(.+?[>\]:])", head):
                starts.append(mark[1])
        return tuple(starts), prompt.partition(QUESTION["content"])[2]

    def as_applied(self, text: str) -> str | None:
        """Return `text` as a whole prompt if this template was applied to it, and otherwise None.

        A table's reader may have stripped the new line that ends the assistant's header.
        """
        starts, tail = self._frame
        head = text.lstrip().removeprefix(self.tokenizer.bos_token or "").lstrip()
        if not (tail.strip() and tail.strip() in text and head.startswith(starts)):
            return None
        return text + tail[len(tail.rstrip()) :] if text.endswith(tail.strip()) else text
