"""The one renderer: how a problem is put to a model, and where its response ends."""

import random
import re
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Protocol

from rl.config.prompt import Prompt, Sampling
from rl.core import Chat, Problem, UserError
from rl.tasks.base import BaseTask
from rl.traces import Traces, write_response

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
    def traces(self) -> Traces: ...
    @property
    def sampling(self) -> Sampling: ...


@dataclass(frozen=True)
class PromptFormat:
    style: str
    template: str
    system: str | None
    stop: tuple[str, ...]

    def fill(self, problem: Problem) -> str:
        return self.template.replace("{problem}", problem.text)

    def render(self, problem: Problem) -> str | Chat:
        text = self.fill(problem)
        if self.style != "chat":
            return f"{self.system}\n\n{text}" if self.system else text
        user = {"role": "user", "content": text}
        return ({"role": "system", "content": self.system}, user) if self.system else (user,)

    def with_hint(self, hint: str | None) -> "PromptFormat":
        return HintedFormat(self.style, hint, self.system, self.stop) if hint else self


class HintedFormat(PromptFormat):
    """The only way for a gold answer to enter a prompt: to rationalise a training problem."""

    def fill(self, problem: Problem) -> str:
        values = {"{problem}": problem.text, "{answer}": problem.gold}
        return re.sub(r"\{(?:problem|answer)\}", lambda found: values[found[0]], self.template)


def distinct_training_problems(keys: PromptKeys) -> list[Problem]:
    """A mix repeats problems to weight them."""
    return list({problem.id: problem for problem in keys.task.problems("train")}.values())


def shot_problems(keys: PromptKeys) -> Sequence[Problem]:
    if not (wanted := keys.prompt.shots):
        return []
    distinct = distinct_training_problems(keys)
    if len(distinct) < wanted:
        raise UserError(
            f"prompt.shots is {wanted}, and the task has {len(distinct)} training problems to "
            "show. Lower it, or add problems."
        )
    return distinct[:wanted]


def _with_shots(keys: PromptKeys, prompt_format: PromptFormat) -> PromptFormat:
    """Worked examples go before the problem."""
    rng, traces = random.Random(0), keys.traces
    shots = [
        prompt_format.fill(problem)
        + "".join(piece.text for piece in write_response(problem, traces, rng))
        for problem in shot_problems(keys)
    ]
    head = "\n\n".join(filter(None, [prompt_format.system, *shots]))
    return replace(prompt_format, system=head)


def choose_format(
    keys: PromptKeys, has_chat_template: bool, hint: str | None = None
) -> PromptFormat:
    """`hint` is a template that takes the place of the recipe's, and may show the answer."""
    prompt, style = keys.prompt, keys.prompt.style
    if style == "auto":
        style = "chat" if has_chat_template and prompt.template is None else "few-shot"
    # A fine-tuned model ends by itself. One that copies examples runs on, and reasoning that comes
    # after the answer can no longer change it.
    ends_at_answer = prompt.shots or keys.traces.form == "answer-first"
    template, stop = {
        # The user's own examples may run over several lines, so a new line is no stop for them.
        "few-shot": (keys.task.few_shot, () if prompt.template else ("\n",)),
        "chat": (CHAT, ()),
        "r1-zero": (R1_ZERO, ("</answer>",)),
        "scratchpad": (SCRATCHPAD, ("</answer>",) if ends_at_answer else ()),
    }[style]
    chosen_stop = next(each for each in (prompt.stop, keys.sampling.stop, stop) if each is not None)
    prompt_format = PromptFormat(
        style, prompt.template or template, prompt.system, chosen_stop
    ).with_hint(hint)
    return _with_shots(keys, prompt_format) if prompt.shots else prompt_format
