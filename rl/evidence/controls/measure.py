"""Controls: the base again, in ways that could explain a gap without any training."""

from collections.abc import Iterator
from dataclasses import replace
from typing import Any

from rl.core.console import warn
from rl.core.ranks import on_first_rank
from rl.core.store.records import note
from rl.core.store.samples import read_samples
from rl.core.types import Decoding
from rl.evaluation.evidence import Finish
from rl.evaluation.fair import with_stop_of
from rl.evaluation.settings import EvaluationSettings
from rl.evaluation.spec import EvalSpec
from rl.evidence.controls.settings import Controls, controls_of
from rl.sampling.settings.prompt import Prompt
from rl.sampling.settings.strategy import STRATEGIES, Strategy

# Only pass@1 is compared, and its error lies mostly between problems, so one run will do.
POWER_RUNS = 1
POWER: dict[str, Any] = {"name": "power", "samples": 8, "exponent": 4.0}


@on_first_rank
def _solved_then_correct(trial: EvalSpec) -> tuple[int, int]:
    """pass@K first, as that is what a verdict turns on, and pass@1 to break ties."""
    correct = [row.problem_id for row in read_samples(trial.folder.samples) if row.correct]
    return len(set(correct)), len(correct)


def _at_temperature(base: EvalSpec, value: float, why: str = "") -> EvalSpec:
    control = {"kind": "temperature", "label": f"the base at temperature {value:g}{why}"}
    return base.at_temperature(value).named(f"control-t{value:g}", control=control)


def _sharpened(base: EvalSpec) -> Iterator[EvalSpec]:
    """Yields the base under greedy decoding and under power sampling, where it can have them."""
    if not base.strategy.is_plain:
        warn("controls.sharpened is left out: it compares single samples, with no strategy.")
        return
    limit = base.decoding.max_tokens
    control = {"kind": "greedy", "label": "the sharpened base (greedy)"}
    yield base.named("control-greedy", control=control, samples=1, decoding=Decoding(limit, 0.0))
    if POWER["name"] not in STRATEGIES:
        return
    if not base.can_score:
        warn("controls.sharpened has no power sampling here: it needs a language model's weights.")
        return
    yield base.named(
        "control-power",
        control={"kind": "power", "label": "the sharpened base (power sampling)"},
        samples=POWER_RUNS,
        decoding=Decoding(limit, 1 / POWER["exponent"]),
        strategy=Strategy.extended()(**POWER),
        backend=replace(base.backend, name="local"),
    )


def _under_prompt(base: EvalSpec, number: int, prompt: Prompt) -> EvalSpec:
    control = {"kind": "prompt", "label": f"the base under prompt {number}"}
    stopped = with_stop_of(base, prompt)
    return base.named(f"control-prompt-{number}", prompt=stopped, control=control)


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
        yield _under_prompt(base, number, prompt)
    if wanted.sharpened:
        yield from _sharpened(base)


def measure_controls(base: EvalSpec, settings: EvaluationSettings, finish: Finish) -> None:
    """Evaluates each control, and lists their folders in `run.json` for the report."""
    names = []
    for spec in controls(base, controls_of(settings)):
        finish(spec)
        if spec.control:  # the trials that choose a temperature are no controls
            names.append(spec.purpose)
    note(settings.folder, {"controls": names})


def check_controls(settings: EvaluationSettings) -> None:
    keys = settings.eval
    hottest = max(controls_of(settings).temperatures, default=0)
    keys.capabilities.check("eval.backend", keys.backend, {"controls.temperatures": hottest})


def count_controls(settings: EvaluationSettings) -> int:
    """Counts those that are as large as the base's evaluation. The sharpened ones are small."""
    wanted = controls_of(settings)
    return wanted.resample + len(wanted.prompts) + bool(wanted.temperatures)
