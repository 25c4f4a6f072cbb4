"""Program of Thoughts (Chen et al.): the model writes a program, whose output is the answer."""

from dataclasses import replace

from rl.core.types import Attempt, RequestGenerator
from rl.methods.tools.sandbox import CUT, Repl
from rl.methods.tools.settings import ToolKeys
from rl.methods.tools.turns import END_OF_CODE, NO_CALL_LEFT, FinalAnswer, code_in, converse
from rl.sampling.strategies.context import StrategyContext


def program(context: StrategyContext) -> Attempt:
    settings = context.settings.keys_of(ToolKeys)
    repl, calls = Repl(settings.sandbox, context.seed), 0

    def act(output: str) -> RequestGenerator[str | FinalAnswer | None]:
        nonlocal calls
        if (code := code_in(output)) is None:
            return None
        if calls == settings.calls:
            return NO_CALL_LEFT
        calls += 1
        ran = yield from repl.run(code)
        if not (ran.output or ran.error):  # the paper's programs leave it in `ans`
            ran = yield from repl.run("print(ans)")
            if ran.error:
                return "Error: the program printed nothing."
        if ran.error:
            return ran.observation
        whole = ran.output.removesuffix(CUT)
        return FinalAnswer(whole.strip(), "stop" if whole == ran.output else "length")

    rollout = yield from converse(context, END_OF_CODE, act)
    return replace(rollout, notes={"calls": calls})
