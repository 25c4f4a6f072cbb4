"""Reasoning traces: writing them, checking them step by step, and editing them for the probe."""

from rl.methods.scratchpads.behaviours import Moves, count_phrases, doubted_answer
from rl.methods.scratchpads.blocks import reasoning_of
from rl.methods.scratchpads.checker import Examined, TraceStep, can_examine, examine
from rl.methods.scratchpads.edits import Edit, corrupt, cut_short
from rl.methods.scratchpads.settings import Traces
from rl.methods.scratchpads.tries import count_tries, try_rates
from rl.methods.scratchpads.writing import write_response

__all__ = [
    "Edit",
    "Examined",
    "Moves",
    "TraceStep",
    "Traces",
    "can_examine",
    "corrupt",
    "count_phrases",
    "count_tries",
    "cut_short",
    "doubted_answer",
    "examine",
    "reasoning_of",
    "try_rates",
    "write_response",
]
