"""The one renderer: how a problem is put to a model, and where its response ends."""

import random
import re
from collections.abc import Sequence
from dataclasses import dataclass, replace

from rl.config.recipe import Recipe
from rl.core import Chat, Problem, UserError
from rl.traces import write_response

CHAT = "{problem}\nReason step by step, and put your final answer in \\boxed{}."
R1_ZERO = (
    "A User asks a question and an Assistant solves it. The Assistant works the problem out "
    "between <think> and </think>, and then gives the answer between <answer> and </answer>.\n"
    "User: {problem}\nAssistant: <think>"
)
SCRATCHPAD = "{problem}\n"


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


def distinct_training_problems(recipe: Recipe) -> list[Problem]:
    """A mix repeats problems to weight them."""
    return list({problem.id: problem for problem in recipe.task.problems("train")}.values())


def shot_problems(recipe: Recipe) -> Sequence[Problem]:
    if not (wanted := recipe.prompt.shots):
        return []
    distinct = distinct_training_problems(recipe)
    if len(distinct) < wanted:
        raise UserError(
            f"prompt.shots is {wanted}, and the task has {len(distinct)} training problems to "
            "show. Lower it, or add problems."
        )
    return distinct[:wanted]


def _with_shots(recipe: Recipe, prompt_format: PromptFormat) -> PromptFormat:
    """Worked examples go before the problem."""
    rng, traces = random.Random(0), recipe.traces
    shots = [
        prompt_format.fill(problem)
        + "".join(piece.text for piece in write_response(problem, traces, rng))
        for problem in shot_problems(recipe)
    ]
    head = "\n\n".join(filter(None, [prompt_format.system, *shots]))
    return replace(prompt_format, system=head)


def choose_format(recipe: Recipe, has_chat_template: bool, hint: str | None = None) -> PromptFormat:
    """`hint` is a template that takes the place of the recipe's, and may show the answer."""
    prompt, style = recipe.prompt, recipe.prompt.style
    if style == "auto":
        style = "chat" if has_chat_template and prompt.template is None else "few-shot"
    # A taught model ends by itself. One that copies examples runs on, and working that comes
    # after the answer can no longer change it.
    ends_at_answer = prompt.shots or recipe.traces.form == "answer-first"
    template, stop = {
        # The user's own examples may run over several lines, so a new line is no stop for them.
        "few-shot": (recipe.task.few_shot, () if prompt.template else ("\n",)),
        "chat": (CHAT, ()),
        "r1-zero": (R1_ZERO, ("</answer>",)),
        "scratchpad": (SCRATCHPAD, ("</answer>",) if ends_at_answer else ()),
    }[style]
    chosen_stop = stop if recipe.sampling.stop is None else recipe.sampling.stop
    prompt_format = PromptFormat(
        style, prompt.template or template, prompt.system, chosen_stop
    ).with_hint(hint)
    return _with_shots(recipe, prompt_format) if prompt.shots else prompt_format
