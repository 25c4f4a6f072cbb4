"""rlvr-lab. The public API is what `__all__` names; everything else is internal."""

from rl.core.types import Problem, UserError
from rl.study.api import compare, evaluate, load, pass_at_k, run, train
from rl.study.result import Result

__all__ = [
    "Problem",
    "Result",
    "UserError",
    "compare",
    "evaluate",
    "load",
    "pass_at_k",
    "run",
    "train",
]
