"""One problem: the reasoning as it is written, then the answer and the bill."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

from rl.config.recipe import Recipe
from rl.console import printable, say, stderr, warn
from rl.core import Problem, StreamCallback, UserError, stable_hash
from rl.serving.bill import Bill, bill_of
from rl.serving.model import open_model
from rl.strategies import start_attempt
from rl.strategies.scheduler import run_attempts
from rl.streams import bare_answer, split_thinking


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


def _itemised(bill: Bill, notes: Mapping[str, Any]) -> str:
    rated, calls = notes.get("rated_tokens"), notes.get("calls")
    parts = [f"{bill.prompt:,} of prompt"] if bill.prompt else []
    if bill.reasoning is None:
        parts.append(f"{bill.completion:,} of reasoning and answer")
    else:
        parts += [
            f"{bill.reasoning:,} of reasoning",
            f"{bill.completion - bill.reasoning:,} of answer",
        ]
    parts += [f"{rated:,} read by the reward model"] if rated else []
    return f"Tokens: {', '.join(parts)}." + (f" Calls: {calls:,}." if calls else "")


def solve(recipe: Recipe, problem: str) -> None:
    with open_model(recipe) as harness:
        prompt, echo = harness.prompt(Problem("", problem, "")), Echo()
        if prompt != replace(harness, truncates=False).prompt(Problem("", problem, "")):
            warn("Only the problem's end fits. To read all of it, set strategy.name=recursive.")
        if (context := harness.sampler.context_length) and prompt.length >= context:
            raise UserError(
                f"The prompt has {prompt.length} tokens, and the model reads {context}. "
                "Shorten it, or set strategy.name=recursive."
            )
        ask = harness.ask(problem, prompt, stable_hash(recipe.seed, "solve"))
        stream = StreamCallback(lambda: False, lambda text: echo.show(ask.response(text)))
        attempt = start_attempt(replace(ask, stream=stream))
        (rollout,) = run_attempts([attempt], harness.sampler, harness.reward_model)
        echo.show(ask.response(rollout.text), finished=True)
        if rollout.finish == "length":
            other = "turns" if harness.strategy.uses_tools else "max_thinking"
            warn(f"It ran out of room. Raise sampling.max_tokens, or set strategy.{other}.")
        say(_itemised(bill_of(rollout, harness.sampler), rollout.notes))
