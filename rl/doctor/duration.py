"""How long a run will take: the tokens that each part puts through the model, at a pilot's pace."""

import math
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace

from rl.backends.local import LocalSampler
from rl.config.recipe import Recipe
from rl.doctor.check import Check
from rl.doctor.pilot import Pace, Workload, measure_pace, measure_workload
from rl.evaluation import fair
from rl.evaluation.controls import POWER
from rl.evaluation.divergence import SAMPLES_MEASURED
from rl.evaluation.prompt_library import ROOM_TO_THINK
from rl.evaluation.reach import SAMPLES_FOR_PERPLEXITY
from rl.evaluation.sampling import batch_size
from rl.evaluation.spec import EvalSpec
from rl.pipeline.plan import Study

Parts = dict[str, float]  # in seconds
BACKWARD = 3  # forward passes' worth of arithmetic in a forward and a backward one
WITH_SIGNAL = 0.6  # of the groups. The others are all right or all wrong, and are skipped
FORWARD_KL = 2.7  # times a plain step, as the base's samples share less than the policy's do
OPTIMISER = 7  # times the bytes that a forward pass reads
PROMPTS = (12, 5, 3)  # that each round of the search usually has
NEWLY_SOLVED = 0.1  # of the problems. The base is sampled further on these
GOLD_TOKENS = 12  # a prompt's own words and the gold answer's spellings, for each problem


def _problems(spec: EvalSpec) -> int:
    return min(len(spec.problems), spec.max_problems)


def _search(spec: EvalSpec, recipe: Recipe, work: Workload, pace: Pace) -> float:
    tuning, _ = fair.tuning_for(spec, recipe.eval)
    temperatures = len({spec.decoding.temperature, *recipe.eval.fair_temperatures})
    shares, seconds = (*(each.share for each in fair.ROUNDS), 1.0), 0.0
    for share, prompts in zip(shares, PROMPTS, strict=True):
        if spec.is_enumerable:
            tokens = len(fair.sized(tuning, share, None).problems) * (work.prompt + GOLD_TOKENS)
            seconds += prompts * tokens * pace.token
        elif tuning.problems:
            trials = prompts * (temperatures if share == 1 else 1)
            trial = fair.sized(tuning, share, _problems(spec) * spec.samples // 2 // trials)
            # About half of the first round's prompts ask for the answer alone.
            is_brief = share == shares[0] and work.length >= ROOM_TO_THINK
            each = work.seconds(pace, len(trial.problems), trial.samples)
            seconds += trials * each * (0.5 if is_brief else 1)
    return seconds


def _evaluations(
    recipe: Recipe, sampler: LocalSampler, work: Workload, pace: Pace
) -> tuple[Parts, Parts]:
    """The base's, and a trained model's, which is taken to write as much."""
    spec, keys, controls = EvalSpec.of(recipe, "base"), recipe.eval, recipe.controls
    problems, n = _problems(spec), spec.samples

    def sampling(samples: int) -> float:
        batches = math.ceil(problems * samples / batch_size(spec, sampler))
        return work.seconds(pace, problems, samples, batches)

    each: Parts = {"sampling": sampling(n)}
    if keys.fair:
        # The search often keeps the recipe's own settings, or one choice for both ends.
        at_best = 0.8 * sampling(n) + 0.5 * sampling(min(n, fair.SAMPLES_FOR_PASS_AT_1))
        each["the fair test"] = _search(spec, recipe, work, pace) + at_best
    again = controls.resample + len(controls.prompts) + len(controls.temperatures)
    sharpened = (sampling(1) + sampling(POWER.samples)) * controls.sharpened
    responses = keys.reach * min(n, SAMPLES_FOR_PERPLEXITY) + keys.divergence * 2 * min(
        n, SAMPLES_MEASURED
    )
    passes = keys.reach + 2 * keys.divergence + 2 * keys.exact * (1 + keys.fair * spec.is_short)
    walked = keys.exact * spec.is_short * 2 * (1 + keys.fair) * (keys.exact_nodes + GOLD_TOKENS)
    scored = problems * (passes * work.prompt + responses * work.computed + walked) * pace.token
    trained = each | {"scoring": scored}
    if keys.exact and keys.extra_base_samples and not spec.is_short:
        further = work.seconds(pace, NEWLY_SOLVED * problems, keys.extra_base_samples)
        trained["extra samples of the base"] = further
    return each | {"controls": again * sampling(n) + sharpened}, trained


def _training(recipe: Recipe, sampler: LocalSampler, pace: Pace) -> float:
    train = recipe.train
    spec = EvalSpec.of(recipe, "base", problems=recipe.task.problems("train"))
    decoding = replace(spec.decoding, temperature=train.temperature, top_p=1.0, top_k=0)
    work = measure_workload(replace(spec, samples=train.samples, decoding=decoding), sampler)
    tokens = train.prompts * (work.prompt + train.samples * work.computed)
    passes = BACKWARD + 1 if train.kl else BACKWARD * WITH_SIGNAL
    update = passes * tokens * pace.token + OPTIMISER * pace.step
    step = work.seconds(pace, train.prompts, train.samples) + train.updates * update
    return train.most_steps * step * (FORWARD_KL if train.forward_kl else 1)


def _spoken(seconds: float) -> str:
    for unit, size, least in (("days", 86400, 2), ("hours", 3600, 2), ("minutes", 60, 1.5)):
        if (count := seconds / size) >= least:
            return f"{count:.{0 if count >= 10 else 1}f} {unit}"
    return f"{seconds:.0f} seconds"


def duration(studies: Sequence[Study], sampler: LocalSampler, ranks: int) -> Check:
    """Every model is taken to be as fast as the sampler's."""
    pace, parts = measure_pace(sampler), defaultdict[str, float](float)
    workloads: dict[int, Workload] = {}
    for run in (run for study in studies for run in study.compared):
        spec = EvalSpec.of(run, "base")
        if is_new := (key := spec.distribution) not in workloads:
            workloads[key] = measure_workload(spec, sampler)
        base, trained = _evaluations(run, sampler, workloads[key], pace)
        for name, seconds in (*trained.items(), *(base.items() if is_new else ())):
            parts[name] += seconds
        if run.trains:
            parts["training"] += _training(run, sampler, pace)
    listed = ", ".join(f"{name} {_spoken(each / ranks)}" for name, each in parts.items() if each)
    guess = "\nResponses outlasted the pilot, so their length is a guess."
    guess *= any(work.is_guess for work in workloads.values())
    total = _spoken(sum(parts.values()) / ranks)
    return Check("note", "time", f"About {total} for the whole run\n{listed}{guess}")
