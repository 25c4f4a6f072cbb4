"""The one renderer: how a problem is put to a model, and where its response ends."""

import random
import re
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Protocol

from rl.core.markup import holds_markup, with_opening
from rl.core.types import Chat, Problem, UserError
from rl.sampling.response_format import ResponseFormat
from rl.sampling.settings.prompt import Prompt, Sampling
from rl.tasks.base import BaseTask

CHAT = "{problem}\nReason step by step, and put your final answer in \\boxed{}."
R1_ZERO = (
    "A User asks a question and an Assistant solves it. The Assistant works the problem out "
    "between <think> and </think>, and then gives the answer between <answer> and </answer>.\n"
    "User: {problem}\nAssistant: <think>"
)
SCRATCHPAD = "{problem}\n"


class PromptKeys(Protocol):
    """The sections that shape a prompt. A `Recipe` has them, and so does an `EvalSpec`."""

    @property
    def task(self) -> BaseTask: ...
    @property
    def prompt(self) -> Prompt: ...
    @property
    def response_format(self) -> ResponseFormat: ...
    @property
    def sampling(self) -> Sampling: ...


def without_roles(problem: Problem) -> str:
    """Returns the problem for a prompt in plain text: its turns, with no system message."""
    return "\n\n".join(turn["content"] for turn in problem.turns if turn["role"] != "system")


def is_templated(problem: Problem) -> bool:
    """Returns whether the problem's text is a whole prompt, to which nothing may be added."""
    return not problem.chat and holds_markup(problem.text)


@dataclass(frozen=True)
class PromptFormat:
    style: str
    template: str
    system: str | None
    stop: tuple[str, ...]
    # Whether these come from the style and not from the recipe. They are then for plain problems.
    has_default_template: bool = field(default=False, compare=False)
    has_default_stop: bool = field(default=False, compare=False)

    def fill(self, text: str, gold: str) -> str:
        return self.template.replace("{problem}", text)

    def render(self, problem: Problem) -> str | Chat:
        if is_templated(problem):
            return problem.text
        return self._as_chat(problem) if self.style == "chat" else self._as_text(problem)

    def _system_text(self, messages: Chat) -> str:
        """Joins the system messages. The recipe's comes first, unless the problem has it too."""
        own = [message["content"] for message in messages if message["role"] == "system"]
        if self.system and self.system.strip() not in own:
            own.insert(0, self.system)
        return "\n\n".join(own)

    def _as_chat(self, problem: Problem) -> Chat:
        if not (problem.chat and self.has_default_template):
            problem = problem.asking(self.fill(problem.question, problem.gold))
        chat = problem.chat or problem.turns
        system = self._system_text(chat[:1])
        if not system:
            return chat
        rest = chat[1:] if chat[0]["role"] == "system" else chat
        return ({"role": "system", "content": system}, *rest)

    def _as_text(self, problem: Problem) -> str:
        text = with_opening(self.fill(without_roles(problem), problem.gold), problem.opening)
        system = self._system_text(problem.chat)
        return f"{system}\n\n{text}" if system else text

    def stop_for(self, problem: Problem) -> tuple[str, ...]:
        """Returns the stop strings that apply to this problem.

        A style's stop goes with the style's own text, which a templated problem lacks.
        """
        return () if self.has_default_stop and is_templated(problem) else self.stop

    def with_hint(self, hint: str | None) -> "PromptFormat":
        return HintedFormat(self.style, hint, self.system, self.stop) if hint else self


class HintedFormat(PromptFormat):
    """The only way for a gold answer to enter a prompt: to rationalise a training problem."""

    def fill(self, text: str, gold: str) -> str:
        values = {"{problem}": text, "{answer}": gold}
        return re.sub(r"\{(?:problem|answer)\}", lambda found: values[found[0]], self.template)


def distinct_training_problems(keys: PromptKeys) -> list[Problem]:
    """Returns each training problem once, though a mix repeats problems to weight them."""
    return list({problem.id: problem for problem in keys.task.problems("train")}.values())


def shot_problems(keys: PromptKeys) -> Sequence[Problem]:
    """Returns the training problems that the prompt shows as worked examples."""
    wanted = keys.prompt.shots
    if not wanted:
        return []
    distinct = distinct_training_problems(keys)
    if len(distinct) < wanted:
        raise UserError(
            f"prompt.shots is {wanted}, and the task has {len(distinct)} training problems to "
            "show. Lower it, or add problems."
        )
    return distinct[:wanted]


def _with_shots(keys: PromptKeys, prompt_format: PromptFormat) -> PromptFormat:
    """Returns the format with worked examples before the problem."""
    rng = random.Random(0)
    shots = []
    for problem in shot_problems(keys):
        bare = replace(problem, text=problem.question, chat=())
        pieces = keys.response_format.write(bare, rng)
        asked = prompt_format.fill(without_roles(problem), problem.gold)
        shots.append(asked + "".join(piece.text for piece in pieces))
    head = "\n\n".join(filter(None, [prompt_format.system, *shots]))
    return replace(prompt_format, system=head)


def choose_format(
    keys: PromptKeys, has_chat_template: bool, hint: str | None = None
) -> PromptFormat:
    """Returns the prompt format that the keys ask for, with the style's defaults filled in.

    `hint` is a template that takes the place of the recipe's, and may show the answer.
    """
    prompt, style = keys.prompt, keys.prompt.style
    if style == "auto":
        style = "chat" if has_chat_template and prompt.template is None else "few-shot"
    # A fine-tuned model ends by itself. One that copies examples runs on, and reasoning that comes
    # after the answer can no longer change it.
    ends_at_answer = prompt.shots or keys.response_format.is_answer_first
    template, stop = {
        # The user's own examples may run over several lines, so a new line is no stop for them.
        "few-shot": (keys.task.few_shot, () if prompt.template else ("\n",)),
        "chat": (CHAT, ()),
        "r1-zero": (R1_ZERO, ("</answer>",)),
        "scratchpad": (SCRATCHPAD, ("</answer>",) if ends_at_answer else ()),
    }[style]
    if prompt.stop is not None:
        chosen_stop = prompt.stop
    elif keys.sampling.stop is not None:
        chosen_stop = keys.sampling.stop
    else:
        chosen_stop = stop
    prompt_format = PromptFormat(
        style=style,
        template=prompt.template or template,
        system=prompt.system,
        stop=chosen_stop,
        has_default_template=prompt.template is None,
        has_default_stop=prompt.stop is None and keys.sampling.stop is None,
    ).with_hint(hint)
    return _with_shots(keys, prompt_format) if prompt.shots else prompt_format
