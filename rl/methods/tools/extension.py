"""What this folder adds to the core."""

import random
from collections.abc import Callable
from pkgutil import resolve_name

from rl.core.key_rules import COUNT_LIMITS
from rl.core.schema import ADDED_KEYS
from rl.core.types import Attempt, Problem, UserError
from rl.methods.scratchpads.response_format import TraceFormat
from rl.methods.tools import instructions, section
from rl.methods.tools.call_counts import CALLS
from rl.methods.tools.functions import load_tool
from rl.methods.tools.records import Records
from rl.methods.tools.settings import CallPrice, ToolKeys
from rl.sampling.harness import Graded
from rl.sampling.response_format import Piece
from rl.sampling.settings.strategy import STRATEGIES, Strategy, StrategyRow
from rl.sampling.strategies.context import StrategyContext
from rl.tasks.base import NAMED
from rl.training.grpo.reward import ADDED_TERMS, AddedTerm
from rl.training.grpo.settings import GrpoSettings
from rl.training.sft.data import EXAMPLE_WRITERS
from rl.verdict.readers.hooks import SAMPLE_COUNTS, SAMPLE_METRICS, SampleMetric
from rl.verdict.report.topic import TOPICS, Topic


def _on_first_use(name: str) -> Callable[[StrategyContext], Attempt]:
    """Returns a strategy that imports the sandbox's library only when it is run."""
    return lambda context: resolve_name(name)(context)


def _write_example(
    problem: Problem, strategy: Strategy, response_format: TraceFormat, rng: random.Random
) -> list[Piece]:
    from rl.methods.tools.examples import write_tool_trace  # it imports the sandbox

    return write_tool_trace(problem, strategy, response_format.traces, rng)


def _check_tools(settings: ToolKeys) -> None:
    for spec in settings.tools:
        if spec != "python":
            load_tool(spec)


def _cost_of_calls(graded: Graded) -> float:
    return -graded.rollout.notes.get("calls", 0)


def _check_call_price(settings: GrpoSettings) -> None:
    if not settings.strategy.uses_tools:
        raise UserError("reward.call prices tools, and there are none. Set strategy.name=react.")


SHARED_KEYS = ("turns", "calls", "instruct", "sandbox")
ROWS = {
    "react": StrategyRow(
        _on_first_use("rl.methods.tools.react:react"),
        (*SHARED_KEYS, "tools"),
        uses_tools=True,
        instructions=instructions.for_react,
        check=_check_tools,
    ),
    "program": StrategyRow(
        _on_first_use("rl.methods.tools.program:program"),
        SHARED_KEYS,
        uses_tools=True,
        instructions=instructions.for_program,
    ),
    "recursive": StrategyRow(
        _on_first_use("rl.methods.tools.recursive:recursive"),
        (*SHARED_KEYS, "depth"),
        uses_tools=True,
        reads_long_input=True,
        instructions=instructions.for_recursive,
    ),
}


def register() -> None:
    ADDED_KEYS.extend([ToolKeys, CallPrice])
    COUNT_LIMITS["turns"] = 10**4
    STRATEGIES.update(ROWS)
    ADDED_TERMS["call"] = AddedTerm(_cost_of_calls, _check_call_price)
    NAMED["records"] = Records
    for name in ROWS:
        EXAMPLE_WRITERS[name] = _write_example
    SAMPLE_METRICS["called"] = SampleMetric(
        "calls", "share that make a call", "{:.3f}", value=lambda calls: calls > 0
    )
    SAMPLE_COUNTS.append(CALLS)
    TOPICS.append(Topic(section.calls, of_study=section.side_by_side))
