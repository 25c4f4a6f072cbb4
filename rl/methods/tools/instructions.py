"""What a strategy with tools tells the model, in the place of the bare problem."""

from rl.methods.tools import program, react, recursive
from rl.sampling.settings.strategy import Strategy

PROTOCOLS = {"react": react, "program": program, "recursive": recursive}


def with_instructions(problem: str, settings: Strategy) -> str:
    if settings.name == "recursive":
        problem = recursive.summary(problem, settings.depth)
    if settings.uses_tools and settings.instruct:
        return f"{PROTOCOLS[settings.name].instructions(settings)}\n\n{problem}"
    return problem
