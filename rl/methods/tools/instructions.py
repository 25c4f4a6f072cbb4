"""What each strategy with tools tells the model, in the place of the bare problem."""

from rl.core.streams import split_context
from rl.methods.tools.functions import load_tool
from rl.methods.tools.settings import ToolKeys

PYTHON = "python[code] Runs it, and shows what it prints. Variables are kept."


def for_react(problem: str, settings: ToolKeys) -> str:
    if not settings.instruct:
        return problem
    usages = [PYTHON if spec == "python" else load_tool(spec).usage for spec in settings.tools]
    actions = "\n".join([*usages, "Finish[answer] Gives the final answer."])
    return (
        "Work in turns. In each, write a line `Thought: ...` and then `Action: tool[input]`, and "
        f"wait for the tool's observation. The actions are:\n{actions}\n\n{problem}"
    )


def for_program(problem: str, settings: ToolKeys) -> str:
    if not settings.instruct:
        return problem
    return (
        "Write a Python program, in a ```python block, that prints the answer and nothing else. "
        "It may import math, re, itertools, collections, functools, json and decimal."
        f"\n\n{problem}"
    )


def for_recursive(problem: str, settings: ToolKeys) -> str:
    """The model is told the question and the size of the input, and never the input itself."""
    text, question = split_context(problem)
    lines = len(text.splitlines())
    summary = f"{question}\nlines: {lines}, characters: {len(text)}, depth: {settings.depth}"
    if not settings.instruct:
        return summary
    sub_calls = ""
    if settings.depth:
        sub_calls = (
            "`llm_query(question, text)` asks another model about a piece of text, and returns its "
            "answer. Given a list of pieces, it asks about all at once, and returns a list. "
        )
    return (
        "The input is too long to show. It is the string `context` in a Python session, and the "
        "question is `question`. Write code in a ```python block, and wait to be shown what it "
        f"prints. Variables are kept. {sub_calls}"
        f"When you know the answer, call `FINAL(answer)` in a block.\n\n{summary}"
    )
