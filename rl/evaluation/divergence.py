from rl.evaluation.spec import EvalSpec


def measure_divergence(base: EvalSpec, trained: EvalSpec) -> None:
    pass
