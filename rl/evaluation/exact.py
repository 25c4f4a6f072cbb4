from rl.evaluation.spec import EvalSpec


def measure_exact(base: EvalSpec, trained: EvalSpec) -> None:
    pass
