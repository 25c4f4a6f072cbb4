"""Recursive language models (Zhang et al.): the long input is a variable, and never the prompt."""

from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any

from rl.core.streams import bare_answer, split_context, split_thinking, with_context
from rl.core.types import Attempt, RequestGenerator, Rollout
from rl.methods.tools.sandbox import Refused, Repl
from rl.methods.tools.settings import ToolKeys
from rl.methods.tools.turns import END_OF_CODE, FinalAnswer, code_in, converse
from rl.sampling.strategies.context import StrategyContext
from rl.sampling.strategies.scheduler import together
from rl.sampling.strategies.single import single

PRELUDE = """
def llm_query(question, context=""):
    if isinstance(context, list):
        return _query(str(question), [str(piece) for piece in context])
    return _query(str(question), [str(context)])[0]

def FINAL(answer):
    _final(str(answer))
"""


@dataclass
class CallBudget:
    """One for the whole tree."""

    calls: int


@dataclass
class Host:
    """The two functions that a program can reach. It may pass them anything."""

    context: StrategyContext
    budget: CallBudget
    sub_calls: list[Rollout] = field(default_factory=list)
    answer: str | None = None

    @property
    def settings(self) -> ToolKeys:
        return self.context.settings.keys_of(ToolKeys)

    def query(self, *args: Any) -> RequestGenerator[list[str]]:
        match args:
            case (str(question), list(pieces)) if all(isinstance(each, str) for each in pieces):
                depth = self.settings.depth
                if not depth:
                    raise Refused("there are no sub-calls at depth 0")
            case _:
                raise Refused("call llm_query(question, text)")
        calls = max(len(pieces), 1)  # or a loop of empty calls would not end
        if calls > self.budget.calls:
            raise Refused(f"that needs {calls} calls, and {self.budget.calls} are left")
        keys = {"depth": depth - 1} if depth > 1 else {"name": "single"}
        settings, first = self.settings.model_copy(update=keys), len(self.sub_calls)
        forks = [
            self.context.fork("call", number).about(with_context(piece, question), settings)
            for number, piece in enumerate(pieces, first)
        ]
        room = self.context.sampler.context_length
        if room and any(each.prompt.length >= room for each in forks):
            raise Refused(f"a piece is over the {room} tokens that the model reads")
        self.budget.calls -= calls
        attempt = partial(_call, budget=self.budget) if depth > 1 else single
        done = yield from together([attempt(fork) for fork in forks])
        self.sub_calls += done
        responses = (fork.response(each.text) for fork, each in zip(forks, done, strict=True))
        return [bare_answer(split_thinking(response)[1]) for response in responses]

    def final(self, *args: Any) -> RequestGenerator[None]:
        if self.answer is not None or [type(each) for each in args] != [str]:
            raise Refused("call FINAL(answer), once")
        self.answer = args[0][: self.settings.sandbox.characters]
        yield from ()


def _call(context: StrategyContext, budget: CallBudget) -> Attempt:
    host, (text, question) = Host(context, budget), split_context(context.problem)
    variables = {"context": text, "question": question}
    functions: Any = {"_query": host.query, "_final": host.final}
    repl = Repl(host.settings.sandbox, context.seed, variables, PRELUDE, functions)

    def act(output: str) -> RequestGenerator[str | FinalAnswer | None]:
        if (code := code_in(output)) is None:
            return None
        ran = yield from repl.run(code)
        return ran.observation if host.answer is None else FinalAnswer(host.answer)

    rollout = yield from converse(context, END_OF_CODE, act)
    return replace(rollout, attempts=tuple(host.sub_calls))


def _tree(rollout: Rollout) -> list[Any]:
    """The tokens that a call read, those that it wrote, and its own calls."""
    written = sum(span.length for span in rollout.spans if span.role == "model")
    read = sum(span.length for span in rollout.spans if span.role in ("prompt", "tool"))
    return [read, written, list(map(_tree, rollout.attempts))]


def _all_calls(tree: list[Any]) -> list[list[Any]]:
    return [tree, *(call for sub_call in tree[2] for call in _all_calls(sub_call))]


def recursive(context: StrategyContext) -> Attempt:
    rollout = yield from _call(context, CallBudget(context.settings.keys_of(ToolKeys).calls))
    nodes = _all_calls(tree := _tree(rollout))
    calls, read = len(nodes) - 1, sum(read for read, _, _ in nodes)
    return replace(rollout, notes={"calls": calls, "prompt_tokens": read, "tree": tree})
