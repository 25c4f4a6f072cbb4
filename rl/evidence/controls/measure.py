"""Controls: the base again, in ways that could explain a gap without any training."""

from collections.abc import Iterator
from dataclasses import replace

from rl.core.console import warn
from rl.core.ranks import on_first_rank
from rl.core.store.evaluations import set_aside
from rl.core.store.records import stored_record
from rl.core.store.samples import read_samples
from rl.core.types import Decoding
from rl.evaluation.settings import Controls
from rl.evaluation.spec import EvalSpec
from rl.sampling.prompts import choose_format
from rl.sampling.settings.prompt import Prompt
from rl.sampling.settings.strategy import Strategy

# Only pass@1 is compared, and its error lies mostly between problems, so one run will do.
POWER, POWER_RUNS = Strategy(name="power", samples=8, exponent=4.0), 1


@on_first_rank
def _solved_then_correct(trial: EvalSpec) -> tuple[int, int]:
    """pass@K first, as that is what a verdict turns on, and pass@1 to break ties."""
    correct = [row.problem_id for row in read_samples(trial.folder.samples) if row.correct]
    return len(set(correct)), len(correct)


def _at_temperature(base: EvalSpec, value: float, why: str = "") -> EvalSpec:
    control = {"kind": "temperature", "label": f"the base at temperature {value:g}{why}"}
    return base.at_temperature(value).named(f"control-t{value:g}", control=control)


def _sharpened(base: EvalSpec) -> Iterator[EvalSpec]:
    """The report knows these by how their labels begin, as counts.csv keeps no more."""
    if not base.strategy.is_plain:
        warn("controls.sharpened is left out: it compares single samples, with no strategy.")
        return
    limit = base.decoding.max_tokens
    control = {"kind": "greedy", "label": "the sharpened base (greedy)"}
    yield base.named("control-greedy", control=control, samples=1, decoding=Decoding(limit, 0.0))
    if not base.can_score:
        warn("controls.sharpened has no power sampling here: it needs a language model's weights.")
        return
    yield base.named(
        "control-power",
        control={"kind": "power", "label": "the sharpened base (power sampling)"},
        samples=POWER_RUNS,
        decoding=Decoding(limit, 1 / POWER.exponent),
        strategy=POWER,
        backend=replace(base.backend, name="local"),
    )


def with_stop_of(base: EvalSpec, prompt: Prompt) -> Prompt:
    """A bare template has no stop, and would run on to the token limit where the base did not.

    Another style keeps its own ending: the base's new line would cut a chat's reasoning short.
    """
    used = on_first_rank(stored_record)(base.folder.record)
    style, stop = used["prompt"]["style"], tuple(used["sampling"]["stop"])
    own = choose_format(replace(base, prompt=prompt), has_chat_template=style == "chat")
    takes_it = own.style == style or (own.style == "few-shot" and prompt.template)
    if prompt.stop is not None or not takes_it or not stop or stop == own.stop:
        return prompt
    if own.stop and base.sampling.stop is None:  # its style's
        return prompt
    return prompt.model_copy(update={"stop": stop})


def _under_prompt(base: EvalSpec, number: int, prompt: Prompt) -> EvalSpec:
    control = {"kind": "prompt", "label": f"the base under prompt {number}"}
    bare = base.named(f"control-prompt-{number}", prompt=prompt, control=control)
    stopped = with_stop_of(base, prompt)
    if stopped != prompt and on_first_rank(_holds_samples_of)(bare):
        set_aside(bare.folder, "holds samples that were drawn without the base's stop strings")
    return replace(bare, prompt=stopped)


def _holds_samples_of(spec: EvalSpec) -> bool:
    return spec.folder.samples.exists() and not spec.differences().keys() - {"seed"}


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
