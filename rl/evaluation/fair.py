"""The fair test: successive halving over prompts and temperatures, on the validation split."""

from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import asdict, dataclass, replace
from functools import cache, partial

from rl.config.evaluation import Eval
from rl.config.prompt import Prompt
from rl.console import say, warn
from rl.core import Problem, Sampler, Split, stable_hash
from rl.evaluation.controls import with_stop_of
from rl.evaluation.prompt_library import SHOTS, shipped_prompts
from rl.evaluation.spec import EvalSpec
from rl.evaluation.trials import Trial, by_probabilities, by_samples, leads_of
from rl.prompts import choose_format, distinct_training_problems, shot_problems
from rl.ranks import on_first_rank
from rl.runs.files import Json, write_json
from rl.runs.layout import FORMAT, OWN_PROMPT, EvalFolder
from rl.runs.records import stored_record

SAMPLES_FOR_PASS_AT_1 = 16  # its error lies mostly between problems
LENT_SHARE = 0.2
FEWEST_PROBLEMS = 16
FEWEST_SAMPLES = 128  # of a sampled trial, over all its problems


@dataclass(frozen=True)
class Round:
    share: float  # of the validation problems
    survivors: int


# These choose prompts, at the recipe's temperature. A last round then tries every temperature.
ROUNDS = (Round(1 / 8, 4), Round(1 / 3, 2))


def _at_k(trial: Trial) -> tuple[float, float]:
    return trial.pass_at_k, trial.pass_at_1


def _at_1(trial: Trial) -> tuple[float, float]:
    return trial.pass_at_1, trial.pass_at_k


def lent_problems(spec: EvalSpec, keys: Eval) -> list[Problem]:
    """What a test set with no other source gives up. The last ones, which a cap leaves unused."""
    if not spec.is_whole or spec.other_problems:
        return []
    count = min(int(LENT_SHARE * len(spec.problems)), keys.fair_problems + SHOTS)
    return list(spec.problems[len(spec.problems) - count :])


def tuning_for(spec: EvalSpec, keys: Eval) -> tuple[EvalSpec, list[Problem]]:
    """The evaluation on problems that are not reported, and the examples for few-shot prompts."""
    split: Split = "validation"
    pool: Sequence[Problem]
    if spec.is_whole:
        pool = training = spec.other_problems or lent_problems(spec, keys)
    else:
        pool = training = distinct_training_problems(spec)
        if spec.split == "test" and spec.task.problems("validation"):
            pool = spec.task.problems("validation")
        else:
            split = "train"
    shots = training[: min(SHOTS, len(training) // 2)]
    shown = {problem.text for problem in (*shots, *shot_problems(spec))}
    problems = [problem for problem in pool if problem.text not in shown][: keys.fair_problems]
    tuning = spec.named("search", split=split, problems=problems, max_problems=len(problems))
    return tuning, shots


def _without(spec: EvalSpec, ids: Collection[str]) -> EvalSpec:
    return replace(spec, problems=[p for p in spec.problems if p.id not in ids]) if ids else spec


def _candidates(
    spec: EvalSpec, tuning: EvalSpec, shots: Sequence[Problem], keys: Eval, has_chat_template: bool
) -> dict[str, Prompt]:
    limit = spec.sampling.max_tokens
    shipped = shipped_prompts(tuning.problems, shots, limit, has_chat_template)
    own = choose_format(spec, has_chat_template)
    added = {
        f"added {n}": prompt
        for n, prompt in enumerate((with_stop_of(spec, each) for each in keys.fair_prompts), 1)
        if choose_format(replace(spec, prompt=prompt), has_chat_template) != own
    }
    return {OWN_PROMPT: spec.prompt, **added, **shipped}


def sized(tuning: EvalSpec, share: float, budget: int | None) -> EvalSpec:
    """`budget` is the samples that a trial may draw, or None if it draws none."""
    count, samples = max(round(share * len(tuning.problems)), FEWEST_PROBLEMS), tuning.samples
    if budget is not None:
        budget = max(budget, FEWEST_SAMPLES)
        # Problems differ more than samples do, but few samples would favour low temperatures.
        samples = min(max(budget // (2 * FEWEST_PROBLEMS), 2), samples)
        count = budget // samples
    problems = tuning.problems[:count]
    return replace(tuning, problems=problems, max_problems=len(problems), samples=samples)


def _halve(
    names: Sequence[str],
    temperatures: Sequence[float],
    try_all: Callable[[Sequence[str], Sequence[float], float], list[Trial]],
) -> list[list[Trial]]:
    """Each round's trials. The recipe's prompt and the best at k = 1 always go on."""
    rounds = []
    for each in ROUNDS:
        rounds.append(trials := try_all(names, temperatures[:1], each.share))
        leaders = sorted(trials, key=_at_k, reverse=True)[: each.survivors]
        kept = {OWN_PROMPT, max(trials, key=_at_1).prompt, *(trial.prompt for trial in leaders)}
        names = [name for name in names if name in kept]
    return [*rounds, try_all(names, temperatures, 1.0)]


def _choice(spec: EvalSpec, trial: Trial, prompt: Prompt, has_chat_template: bool) -> Json:
    chosen = replace(spec, prompt=prompt).at_temperature(trial.temperature)
    form = choose_format(chosen, has_chat_template)
    # Named as if it had one sample, so that asking for more tops it up.
    named = chosen.named(f"{spec.purpose}-fair", samples=1).in_own_folder(spec.folder.root)
    return {
        "prompt": trial.prompt,
        "template": form.template,
        "stop": list(form.stop),
        "temperature": trial.temperature,
        "keys": prompt.model_dump(mode="json"),
        "folder": None if chosen == spec else named.folder.root.name,
    }


def _search(
    spec: EvalSpec,
    tuning: EvalSpec,
    candidates: Mapping[str, Prompt],
    temperatures: Sequence[float],
    sampler: Sampler,
) -> Json:
    def fits(prompt: Prompt) -> bool:
        return all(map(replace(tuning, prompt=prompt).harness(sampler).fits, tuning.problems))

    tuning = replace(tuning, problems=tuning.harness(sampler).that_fit(tuning.problems))
    names = [name for name, prompt in candidates.items() if fits(prompt)]
    if too_long := [name for name in candidates if name not in names]:
        warn(f"The search leaves out prompts that overrun the context: {', '.join(too_long)}.")
    leads = cache(lambda name: leads_of(replace(tuning, prompt=candidates[name]), sampler))

    # A sampled round draws half as much as the evaluation itself.
    budget = min(len(spec.problems), spec.max_problems) * spec.samples // 2

    def try_all(names: Sequence[str], temperatures: Sequence[float], share: float) -> list[Trial]:
        each = None if spec.is_enumerable else budget // (len(names) * len(temperatures))
        part = sized(tuning, share, each)
        count = f"{len(names)} prompts on {len(part.problems)} {tuning.split} problems"
        say(f"Searching for the {spec.purpose} model's best prompt: {count}")
        specs = {name: replace(part, prompt=candidates[name]) for name in names}
        if not spec.is_enumerable:
            return by_samples(specs, temperatures, sampler, spec.folder.root / "search")
        trials = []
        for name, trial in specs.items():
            trials += by_probabilities(name, trial, temperatures, sampler, leads(name))
        return trials

    rounds = _halve(names, temperatures, try_all)
    latest = {(trial.prompt, trial.temperature): trial for trials in rounds for trial in trials}
    shown = sorted(latest.values(), key=lambda t: (t in rounds[-1], t.problems, _at_k(t)))
    best = {"best": max(rounds[-1], key=_at_k), "best_at_1": max(rounds[-1], key=_at_1)}
    return {
        "split": tuning.split,
        "method": "exact" if spec.is_enumerable else "sampled",
        "problems": rounds[-1][0].problems,
        "k": rounds[-1][0].k,
        "prompts": len(names),
        "temperatures": sorted(temperatures),
        **{
            goal: _choice(spec, trial, candidates[trial.prompt], sampler.has_chat_template)
            for goal, trial in best.items()
        },
        "trials": [asdict(trial) for trial in reversed(shown)],
    }


def search(spec: EvalSpec, keys: Eval, open_sampler: Callable[[], Sampler]) -> None:
    """Writes `fair.json` beside the samples of `spec`, unless it holds this very search."""
    tuning, shots = tuning_for(spec, keys)
    if not tuning.problems:
        return warn("eval.fair is left out: there are no problems to search on. Add problems.")
    temperatures = list(dict.fromkeys([spec.decoding.temperature, *keys.fair_temperatures]))
    # Weights and settings are those of the folder, which is set aside when they change.
    candidates = partial(_candidates, spec, tuning, shots, keys)
    prompts = {name: prompt.model_dump() for name, prompt in candidates(False).items()}
    problems = [(problem.text, problem.gold) for problem in tuning.problems]
    key = f"{stable_hash(prompts, temperatures, problems, spec.samples):016x}"
    if on_first_rank(stored_record)(spec.folder.fair).get("key") == key:
        return None
    sampler = open_sampler()
    lent = [problem.id for problem in lent_problems(spec, keys)]
    offered = candidates(sampler.has_chat_template)
    found = _search(_without(spec, lent), tuning, offered, temperatures, sampler)
    found |= {"lent": lent} if lent else {}
    say(f"Chosen: {found['best']['prompt']}, at temperature {found['best']['temperature']:g}")
    return on_first_rank(write_json)(spec.folder.fair, {"format": FORMAT, "key": key} | found)


def chosen(spec: EvalSpec) -> list[EvalSpec]:
    """The evaluations at the search's choices: for pass@K first, and any other for pass@1."""
    record = on_first_rank(stored_record)(spec.folder.fair)
    samples = {"best": spec.samples, "best_at_1": min(spec.samples, SAMPLES_FOR_PASS_AT_1)}
    found: dict[str | None, EvalSpec] = {}
    for goal in samples if record else ():
        choice = record[goal]
        other = replace(
            _without(spec, record.get("lent", ())).at_temperature(choice["temperature"]),
            prompt=Prompt(**choice["keys"]),
            purpose=f"{spec.purpose}-fair",
            folder=EvalFolder(spec.folder.root / str(choice["folder"])),
            samples=samples[goal],
        )
        found.setdefault(choice["folder"], other if choice["folder"] else spec)
    return list(found.values())
