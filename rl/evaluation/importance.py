from rl.evaluation.spec import EvalSpec


def measure_importance(base: EvalSpec, trained: EvalSpec, extra: int) -> None:
    pass
