import random

from rl.core.types import Problem
from rl.methods.scratchpads import Traces, write_response
from rl.tasks.arithmetic import Arithmetic
from rl.tasks.countdown import Countdown

SUM = Problem("sum", "48 + 75", "123")
TASKS = {
    "add": Arithmetic(digits=(1, 2, 5, 12), size=24),
    "subtract": Arithmetic(operations="-", digits=(1, 2, 5), size=24),
    "multiply": Arithmetic(operations="*", digits=(1, 2, 3), size=18),
    "countdown": Countdown(operands=(2, 3, 4, 5), size=24),
}
BUSY = {"slips": 0.3, "checks": 0.3, "dead_ends": 0.5}


def written(problem, seed=0, **keys):
    pieces = write_response(problem, Traces(**keys), random.Random(seed))
    return "".join(piece.text for piece in pieces)


def problems(name):
    return TASKS[name].problems("train")
