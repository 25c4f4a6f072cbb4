"""One problem: the reasoning as it is written, then the answer and the token usage."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

from rl.cli.serving.model import open_model
from rl.core.console import printable, say, stderr, warn
from rl.core.streams import bare_answer, split_thinking
from rl.core.types import Problem, StreamCallback, UserError, stable_hash
from rl.sampling.settings.strategy import STRATEGIES
from rl.sampling.strategies.attempts import start_attempt
from rl.sampling.strategies.scheduler import run_attempts
from rl.sampling.strategies.usage import TokenUsage, usage_of
from rl.study.recipes.recipe import Recipe


class Echo:
    """Reasoning goes to standard error, dimmed. Standard output has the answer alone."""

    def __init__(self) -> None:
        self.reasoning = self.answer = ""

    def show(self, response: str, finished: bool = False) -> None:
        reasoning, rest = split_thinking(response, finished)
        answer = bare_answer(rest, finished)
        stderr.print(printable(reasoning[len(self.reasoning) :]), style="dim", end="")
        if reasoning and not self.answer and (answer or finished):
            stderr.print()
        print(printable(answer[len(self.answer) :]), end="\n" * finished, flush=True)
        self.reasoning, self.answer = reasoning, answer


def _itemised(usage: TokenUsage, notes: Mapping[str, Any]) -> str:
    scored, calls = notes.get("rated_tokens"), notes.get("calls")
    parts = [f"{usage.prompt:,} of prompt"] if usage.prompt else []
    if usage.reasoning is None:
        parts.append(f"{usage.completion:,} of reasoning and answer")
    else:
        parts.append(f"{usage.reasoning:,} of reasoning")
        parts.append(f"{usage.completion - usage.reasoning:,} of answer")
    parts += [f"{scored:,} read by the reward model"] if scored else []
    return f"Tokens: {', '.join(parts)}." + (f" Calls: {calls:,}." if calls else "")


def _long_input_advice() -> str:
    """Returns a sentence that names a strategy for an input of any length, if there is one."""
    for name, row in STRATEGIES.items():
        if row.reads_long_input:
            return f" To read all of it, set strategy.name={name}."
    return ""


def solve(recipe: Recipe, problem: str) -> None:
    with open_model(recipe) as harness:
        prompt, echo = harness.prompt(Problem("", problem, "")), Echo()
        if prompt != replace(harness, truncates=False).prompt(Problem("", problem, "")):
            warn(f"Only the problem's end fits.{_long_input_advice()}")
        if (window := harness.sampler.context_length) and prompt.length >= window:
            raise UserError(
                f"The prompt has {prompt.length} tokens, and the model reads {window}. "
                f"Shorten it.{_long_input_advice()}"
            )
        context = harness.context(problem, prompt, stable_hash(recipe.seed, "solve"))
        stream = StreamCallback(lambda: False, lambda text: echo.show(context.response(text)))
        attempt = start_attempt(replace(context, stream=stream))
        (rollout,) = run_attempts([attempt], harness.sampler, harness.reward_model)
        echo.show(context.response(rollout.text), finished=True)
        if rollout.finish == "length":
            key = harness.strategy.length_key
            other = f", or set {key}" if key else ""
            warn(f"It ran out of room. Raise sampling.max_tokens{other}.")
        say(_itemised(usage_of(rollout, harness.sampler), rollout.notes))
