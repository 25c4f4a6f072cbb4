"""The points of `budgets`, and strategies that are fitted before they run. Methods do the work."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Generic, TypeVar

from rl.core.store.layout import RunFolder
from rl.evaluation.evaluator import Evaluator
from rl.evaluation.evidence import Finish
from rl.evaluation.settings import EvaluationSettings
from rl.evaluation.spec import EvalSpec

S = TypeVar("S", bound=EvaluationSettings, covariant=True)


@dataclass(frozen=True)
class BudgetRun(Generic[S]):
    """An extra evaluation under other keys: one entry of `budgets`, at one value of its list."""

    line: str
    setting: str
    recipe: S


Points = Sequence[BudgetRun[EvaluationSettings]]

# Each is given a run's points once its models are trained, and evaluates and records them.
BUDGET_MEASURES: list[Callable[[Points, RunFolder, Evaluator], None]] = []
# By the name of the strategy that it fits. Each takes and returns what `fitted` does.
FITTERS: dict[str, Callable[[EvalSpec, EvaluationSettings, Path, Finish], EvalSpec]] = {}


def fitted(spec: EvalSpec, settings: EvaluationSettings, home: Path, finish: Finish) -> EvalSpec:
    """Returns `spec` with its strategy fitted, if it needs that. Trials get folders in `home`."""
    if not spec.strategy.is_unfitted:
        return spec
    return FITTERS[spec.strategy.name](spec, settings, home, finish)
