"""SFT responses that show a strategy's protocol: a call, a program, or a recursion."""

import random

from rl.core.streams import split_context
from rl.core.types import Problem
from rl.methods.puzzles.hanoi import read_hanoi
from rl.methods.scratchpads import Traces, write_response
from rl.methods.tools.calculator import calculator
from rl.methods.tools.records import is_count
from rl.methods.tools.sandbox import cut
from rl.methods.tools.settings import ToolKeys
from rl.methods.tools.turns import END_OF_CODE, OBSERVATION, observed
from rl.sampling.response_format import NoExample, Piece
from rl.sampling.settings.strategy import Strategy
from rl.tasks.arithmetic import CHAIN

HANOI = """\
def move(n, a, b, c):
    if n:
        move(n - 1, a, c, b)
        print(n, a, b)
        move(n - 1, c, b, a)
move({0}, "{1}", "{2}", "{3}")"""
COUNT_IN_PIECES = """\
n = {0}
rows = context.splitlines(True)
parts = ["".join(rows[i:i + n]) for i in range(0, len(rows), n)]
FINAL(sum(map(int, llm_query(question, parts))))"""
BRANCHES = 4  # each depth cuts its lines into pieces this many times smaller


def _code(code: str) -> Piece:
    return Piece(f"```python\n{code}{END_OF_CODE}", True)


def _exchange(said: Piece, observation: str) -> list[Piece]:
    return [said, Piece(observed(said.text, observation), False)]


def write_tool_trace(
    problem: Problem, strategy: Strategy, traces: Traces, rng: random.Random
) -> list[Piece]:
    keys = strategy.keys_of(ToolKeys)
    opening, text = Piece(f"<{traces.tag}>\n", True), problem.text
    ending = Piece(f"</{traces.tag}>\n<answer>{problem.gold}</answer>", True)
    if strategy.name == "react" and CHAIN.fullmatch(text):
        if rng.random() >= traces.calls:
            is_bare = traces.form in ("direct", "answer-first")  # the strategy opens a block
            return [opening, ending] if is_bare else write_response(problem, traces, rng)
        action = Piece(f"Action: calculator[{text}]\n{OBSERVATION}", True)
        return [opening, *_exchange(action, calculator(text)), ending]
    if strategy.name == "program" and CHAIN.fullmatch(text):
        return [opening, _code(f"print({text.replace('/', '//')})")]
    if strategy.name == "program" and (hanoi := read_hanoi(text)):
        return [opening, _code(HANOI.format(*hanoi))]
    if strategy.name == "recursive" and is_count(text):
        if keys.depth:
            return [
                opening,
                _code(COUNT_IN_PIECES.format(BRANCHES**keys.depth)),
            ]
        shown = cut(f"{split_context(text)[0]}\n", keys.sandbox.characters).rstrip()
        return [opening, *_exchange(_code("print(context)"), shown), ending]
    raise NoExample(
        f"No SFT example of {strategy.name} can be written for problem {problem.id}. There are "
        "some for arithmetic (react, program), Hanoi (program) and counts of records (recursive). "
        "Give sft.data a file of responses, or a collect stage."
    )
