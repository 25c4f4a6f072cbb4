"""ReAct (Yao et al.): a thought, an action, and the tool's observation, in turns."""

import re
from dataclasses import replace
from functools import partial
from itertools import accumulate

from rl.core.types import Attempt, RequestGenerator, ToolCall
from rl.methods.tools.functions import load_tool
from rl.methods.tools.sandbox import Repl, cut
from rl.methods.tools.settings import ToolKeys
from rl.methods.tools.turns import NO_CALL_LEFT, OBSERVATION, FinalAnswer, converse
from rl.sampling.strategies.context import StrategyContext

_START = re.compile(r"Action(?: \d+)?: *(\w+)\[")


def _action(output: str) -> tuple[str, str] | None:
    """The first: what follows it was written before its result was known."""
    if not (starts := list(_START.finditer(output))):
        return None
    rest = output[starts[0].end() : starts[1].start() if starts[1:] else None]
    depths = accumulate({"[": 1, "]": -1}.get(character, 0) for character in rest)
    for at, depth in enumerate(depths):
        if depth < 0 and not rest[at + 1 :].partition("\n")[0].strip(" ."):
            return starts[0][1], rest[:at]
    # A bracket within a string may leave none to balance.
    argument, closed, _ = rest.rpartition("]")
    return (starts[0][1], argument) if closed else None


def react(context: StrategyContext) -> Attempt:
    settings, calls = context.settings.keys_of(ToolKeys), 0
    functions = [load_tool(spec) for spec in settings.tools if spec != "python"]
    tools = {tool.name: tool for tool in functions}
    repl = Repl(settings.sandbox, context.seed) if "python" in settings.tools else None

    def act(output: str) -> RequestGenerator[str | FinalAnswer | None]:
        nonlocal calls
        if not (action := _action(output)):
            return None
        name, argument = action
        if name.lower() == "finish":
            return FinalAnswer(argument)
        if calls == settings.calls:
            return NO_CALL_LEFT
        calls += 1
        if repl and name == "python":
            return (yield from repl.run(argument.strip("\n"))).observation
        if name not in tools:
            return f"Error: there is no tool {name}."
        (result,) = yield [ToolCall(partial(tools[name], argument))]
        return cut(result, settings.sandbox.characters)

    rollout = yield from converse(context, OBSERVATION, act)
    return replace(rollout, notes={"calls": calls})
