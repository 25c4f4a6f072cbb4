"""The recipe section `traces`."""

from typing import Annotated, Literal

from pydantic import Field

from rl.core.schema import Config

Probability = Annotated[float, Field(ge=0, le=1)]


class Traces(Config):
    form: Literal["scratchpad", "direct", "equation", "dots", "answer-first"] = "scratchpad"
    """What goes with the answer: a chain of thought, nothing, the equation alone, a dot for each
    of the equation's characters, or the chain of thought after it."""
    tag: Literal["scratch", "think"] = "scratch"
    """The tag around the chain of thought."""
    style: Literal["nye", "compact"] = "nye"
    """`nye` spaces the digits and restates what is left on each line. `compact` is shorter."""
    slips: Probability = 0.0
    """The chance of an injected error: a step is written wrong, then checked and corrected."""
    checks: Probability = 0.0
    """The chance that a right step is checked, or with guessed `paths`, that a path's result is."""
    dead_ends: Probability = 0.0
    """In Countdown, the chance of one more path that misses the target, up to three."""
    paths: Literal["solution", "blind", "untried"] = "solution"
    """In Countdown, whether a trace ends on the solution, or [guesses](reasoning.md#guessed-paths)
    among all paths, or among those that it has not tried."""
    retries: Probability = 0.5
    """With guessed `paths`, the chance of another try after a check says no."""
    false_verdicts: Probability = 0.0
    """With guessed `paths`, the chance that a check says the opposite of the truth."""
    waits: Probability = 0.0
    """With guessed `paths`, the chance of "Wait" and one more check where the trace would end."""
    calls: Probability = 1.0
    """Under the strategy `react`, the chance of a call. Other responses are as `form` says."""
