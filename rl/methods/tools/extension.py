"""What this folder adds to the core."""

import random
from typing import Any

from rl.core.types import Problem
from rl.methods.scratchpads.response_format import TraceFormat
from rl.methods.tools.records import Records
from rl.sampling.response_format import Piece
from rl.tasks.base import NAMED
from rl.training.sft.data import EXAMPLE_WRITERS


def _write_example(
    problem: Problem, strategy: Any, response_format: TraceFormat, rng: random.Random
) -> list[Piece]:
    from rl.methods.tools.examples import write_tool_trace  # it imports the sandbox

    return write_tool_trace(problem, strategy, response_format.traces, rng)


def register() -> None:
    NAMED["records"] = Records
    for name in ("react", "program", "recursive"):
        EXAMPLE_WRITERS[name] = _write_example
