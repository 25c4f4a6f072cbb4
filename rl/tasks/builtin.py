"""The tasks that come with the core. Methods add theirs to the same tables."""

from rl.tasks.arithmetic import Arithmetic
from rl.tasks.base import BENCHMARKS, FUNCTION, NAMED, SOURCES
from rl.tasks.countdown import Countdown
from rl.tasks.custom import CustomTask
from rl.tasks.file import File
from rl.tasks.gym import ReasoningGym
from rl.tasks.hub import Benchmark, Hub
from rl.tasks.mix import Mix


def register_tasks() -> None:
    NAMED.update({"arithmetic": Arithmetic, "countdown": Countdown, "reasoning-gym": ReasoningGym})
    NAMED.update(dict.fromkeys(BENCHMARKS, Benchmark))
    SOURCES.update({"path": File, "hub": Hub, "mix": Mix, FUNCTION: CustomTask})
