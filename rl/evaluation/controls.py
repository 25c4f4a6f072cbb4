"""Controls: the base again, in ways that could explain a gap without any training."""

from collections.abc import Iterator

from rl.config.recipe import Controls
from rl.evaluation.spec import EvalSpec
from rl.ranks import on_first_rank
from rl.runs.samples import read_samples


@on_first_rank
def _solved_then_correct(trial: EvalSpec) -> tuple[int, int]:
    """pass@K first, as that is what a verdict turns on, and pass@1 to break ties."""
    correct = [row.problem_id for row in read_samples(trial.folder.samples) if row.correct]
    return len(set(correct)), len(correct)


def _at_temperature(base: EvalSpec, value: float, why: str = "") -> EvalSpec:
    control = {"kind": "temperature", "label": f"the base at temperature {value:g}{why}"}
    return base.at_temperature(value).named(f"control-t{value:g}", control=control)


def controls(base: EvalSpec, wanted: Controls) -> Iterator[EvalSpec]:
    """The evaluations to run, in order. Each must be finished before the next is asked for."""
    if wanted.resample:
        control = {"kind": "resample", "label": "the base, sampled again"}
        yield base.named("control-resample", control=control)
    if len(wanted.temperatures) == 1:
        yield _at_temperature(base, wanted.temperatures[0])
    elif wanted.temperatures:
        tuning = base.for_tuning()
        trials = {t: tuning.at_temperature(t).named(f"tuning-t{t:g}") for t in wanted.temperatures}
        yield from trials.values()
        best = max(trials, key=lambda t: _solved_then_correct(trials[t]))
        tried = ", ".join(f"{t:g}" for t in trials)
        yield _at_temperature(base, best, f" (the best of {tried} on the {tuning.split} split)")
    for number, prompt in enumerate(wanted.prompts, 1):
        control = {"kind": "prompt", "label": f"the base under prompt {number}"}
        yield base.named(f"control-prompt-{number}", prompt=prompt, control=control)
