"""ReAct (Yao et al.): a thought, an action, and the tool's observation, in turns."""

import re
from functools import partial
from itertools import accumulate

from rl.config.strategy import Strategy
from rl.core import Attempt, RequestGenerator, ToolCall
from rl.strategies.context import StrategyContext
from rl.strategies.turns import NO_CALL_LEFT, OBSERVATION, Final, converse, with_calls
from rl.tools.functions import load_tool
from rl.tools.sandbox import Repl, cut

_START = re.compile(r"Action(?: \d+)?: *(\w+)\[")
PYTHON = "python[code] Runs it, and shows what it prints. Variables are kept."


def instructions(settings: Strategy) -> str:
    usages = [PYTHON if spec == "python" else load_tool(spec).usage for spec in settings.tools]
    return (
        "Work in turns. In each, write a line `Thought: ...` and then `Action: tool[input]`, and "
        "wait for the tool's observation. The actions are:\n"
        + "".join(f"{usage}\n" for usage in usages)
        + "Finish[answer] Gives the final answer."
    )


def _action(said: str) -> tuple[str, str] | None:
    """The first: what follows it was written before its result was known."""
    if not (starts := list(_START.finditer(said))):
        return None
    rest = said[starts[0].end() : starts[1].start() if starts[1:] else None]
    depths = accumulate({"[": 1, "]": -1}.get(character, 0) for character in rest)
    for at, depth in enumerate(depths):
        if depth < 0 and not rest[at + 1 :].partition("\n")[0].strip(" ."):
            return starts[0][1], rest[:at]
    written, closed, _ = rest.rpartition("]")  # a bracket within a string may leave none to balance
    return (starts[0][1], written) if closed else None


def react(ask: StrategyContext) -> Attempt:
    settings, calls = ask.settings, 0
    tools = {tool.name: tool for tool in map(load_tool, filter("python".__ne__, settings.tools))}
    repl = Repl(settings.sandbox, ask.seed) if "python" in settings.tools else None

    def act(said: str) -> RequestGenerator[str | Final | None]:
        nonlocal calls
        if not (action := _action(said)):
            return None
        name, written = action
        if name.lower() == "finish":
            return Final(written)
        if calls == settings.calls:
            return NO_CALL_LEFT
        calls += 1
        if repl and name == "python":
            return (yield from repl.run(written.strip("\n"))).observation
        if name not in tools:
            return f"Error: there is no tool {name}."
        (result,) = yield [ToolCall(partial(tools[name], written))]
        return cut(result, settings.sandbox.characters)

    rollout = yield from converse(ask, OBSERVATION, act)
    return with_calls(rollout, calls)
