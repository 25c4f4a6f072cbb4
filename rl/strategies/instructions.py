"""What a strategy with tools tells the model, in the place of the bare problem."""

from rl.config.strategy import Strategy
from rl.strategies import program, react, recursive

INSTRUCTIONS = {
    "react": react.instructions,
    "program": program.instructions,
    "recursive": recursive.instructions,
}


def with_instructions(problem: str, settings: Strategy) -> str:
    if settings.name == "recursive":
        problem = recursive.summary(problem, settings.depth)
    if settings.uses_tools and settings.instruct:
        return f"{INSTRUCTIONS[settings.name](settings)}\n\n{problem}"
    return problem
