"""rlvr-lab. The public API is what `__all__` names, and `rl.rewards`. The rest is internal.

Each name is imported when it is first used, so that `import rl.rewards` loads the verifier alone.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from rl.core.types import Problem, UserError
    from rl.study.api import compare, evaluate, load, pass_at_k, run, train
    from rl.study.callback import PassAtK
    from rl.study.result import Result
    from rl.training.grpo.trainer import GRPOTrainer

__all__ = [
    "GRPOTrainer",
    "PassAtK",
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

# The module that defines each name, where that is not `rl.study.api`.
_MODULES = {
    "GRPOTrainer": "rl.training.grpo.trainer",
    "PassAtK": "rl.study.callback",
    "Problem": "rl.core.types",
    "Result": "rl.study.result",
    "UserError": "rl.core.types",
}


def __getattr__(name: str) -> Any:
    if name == "rewards":
        return import_module("rl.rewards")
    if name not in __all__:
        raise AttributeError(f"module 'rl' has no attribute {name!r}")
    return getattr(import_module(_MODULES.get(name, "rl.study.api")), name)


def __dir__() -> list[str]:
    return [*__all__, "rewards"]
