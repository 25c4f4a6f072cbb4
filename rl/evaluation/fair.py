"""The fair search: each model's best prompt and temperature, chosen on validation problems."""

from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import asdict, replace
from functools import partial

from rl.core.console import say, warn
from rl.core.ranks import on_first_rank
from rl.core.store.files import Json, write_json
from rl.core.store.layout import OWN_PROMPT, EvalFolder
from rl.core.store.migration import FORMAT
from rl.core.store.records import stored_record
from rl.core.types import Problem, Sampler, Split, stable_hash
from rl.evaluation.identity import distribution, in_own_folder
from rl.evaluation.prompt_library import SHOTS, shipped_prompts
from rl.evaluation.settings import Eval
from rl.evaluation.spec import EvalSpec, spare_problems
from rl.evaluation.trials import (
    FIRST_ROUND_PROBLEMS,
    Trial,
    by_pass_at_1,
    by_pass_at_k,
    finalists,
    halve,
)
from rl.sampling.prompts import choose_format, distinct_training_problems, shot_problems
from rl.sampling.settings.prompt import Prompt
from rl.verdict.readers.search import CHOICES

SAMPLES_FOR_PASS_AT_1 = 16  # its error lies mostly between problems
SMALLEST_BUDGET = 512  # samples. With fewer, a prompt that works could go unnoticed
MAX_K_SAVING = 4  # about how many times fewer samples `eval.max_k` draws


def lent_problems(spec: EvalSpec, keys: Eval) -> list[Problem]:
    """Returns the test problems that go to the search, if there is no other source for it."""
    if not spec.is_whole or spec.other_problems:
        return []
    return spare_problems(spec.problems, keys)


def tuning_for(spec: EvalSpec, keys: Eval) -> tuple[EvalSpec, list[Problem]]:
    """Returns an evaluation on problems that are not reported, and the few-shot examples."""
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
    return replace(tuning, folder=EvalFolder(spec.folder.root / "search")), shots


def _filled_up(tuning: EvalSpec, spec: EvalSpec, shots: Sequence[Problem]) -> EvalSpec:
    """Adds training problems to a validation split that is too small to tell prompts apart."""
    if spec.is_whole or spec.task.source("validation") is not spec.task:
        return tuning
    taken = {problem.text for problem in (*tuning.problems, *shots, *shot_problems(spec))}
    others = [problem for problem in distinct_training_problems(spec) if problem.text not in taken]
    problems = [*tuning.problems, *others[: max(FIRST_ROUND_PROBLEMS - len(tuning.problems), 0)]]
    return replace(tuning, problems=problems, max_problems=len(problems))


def _without(spec: EvalSpec, ids: Collection[str]) -> EvalSpec:
    return replace(spec, problems=[p for p in spec.problems if p.id not in ids]) if ids else spec


def with_stop_of(base: EvalSpec, prompt: Prompt) -> Prompt:
    """Returns the prompt with the stop strings that the base used, if it needs them.

    A bare template has no stop, and would run on to the token limit where the base did not.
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


def _candidates(
    spec: EvalSpec, tuning: EvalSpec, shots: Sequence[Problem], keys: Eval, has_chat_template: bool
) -> dict[str, Prompt]:
    """Returns the prompts to try, by name: the recipe's own, the user's, and those shipped."""
    limit = spec.sampling.max_tokens
    shipped = shipped_prompts(tuning.problems, shots, limit, has_chat_template)
    own = choose_format(spec, has_chat_template)
    added = {}
    for number, given in enumerate(keys.fair_prompts, 1):
        prompt = with_stop_of(spec, given)
        if choose_format(replace(spec, prompt=prompt), has_chat_template) != own:
            added[f"added {number}"] = prompt
    return {OWN_PROMPT: spec.prompt, **added, **shipped}


def _budget(spec: EvalSpec) -> int:
    """Returns how many samples a search may draw, which is as many as the evaluation does."""
    samples = max(spec.samples, spec.max_k // MAX_K_SAVING)
    return max(min(len(spec.problems), spec.max_problems) * samples, SMALLEST_BUDGET)


def _search(
    tuning: EvalSpec,
    candidates: Mapping[str, Prompt],
    temperatures: Sequence[float],
    budget: int,
    sampler: Sampler,
) -> Json:
    """Runs the search, and returns the part of `fair.json` that holds for any test set."""

    def fits(prompt: Prompt) -> bool:
        harness = replace(tuning, prompt=prompt).harness(sampler)
        return all(harness.fits(problem) for problem in tuning.problems)

    def choice(trial: Trial) -> Json:
        prompt = candidates[trial.prompt]
        form = choose_format(replace(tuning, prompt=prompt), sampler.has_chat_template)
        return {
            "prompt": trial.prompt,
            "template": form.template,
            "stop": list(form.stop),
            "temperature": trial.temperature,
            "keys": prompt.model_dump(mode="json"),
        }

    tuning = replace(tuning, problems=tuning.harness(sampler).that_fit(tuning.problems))
    prompts = {name: prompt for name, prompt in candidates.items() if fits(prompt)}
    too_long = [name for name in candidates if name not in prompts]
    if too_long:
        say(f"The search leaves out prompts that overrun the context: {', '.join(too_long)}.")
    rounds = halve(tuning, prompts, temperatures, budget, sampler)
    # Each setting is reported as it did in the last round that it reached.
    latest: dict[tuple[str, float], Trial] = {}
    for trials in reversed(rounds):
        for trial in sorted(trials, key=by_pass_at_k, reverse=True):
            latest.setdefault((trial.prompt, trial.temperature), trial)
    last = rounds[-1]
    return {
        "split": tuning.split,
        "method": "sampled",
        "problems": last[0].problems,
        "k": last[0].k,
        "prompts": len(prompts),
        "temperatures": sorted(temperatures),
        "best": choice(max(last, key=by_pass_at_k)),
        "best_at_1": choice(max(last, key=by_pass_at_1)),
        "finalists": finalists(rounds),
        "candidates": {name: prompt.model_dump(mode="json") for name, prompt in prompts.items()},
        "trials": [asdict(trial) for trial in latest.values()],
    }


def _at_choice(spec: EvalSpec, choice: Json) -> EvalSpec:
    return replace(spec, prompt=Prompt(**choice["keys"])).at_temperature(choice["temperature"])


def _folder_of(spec: EvalSpec, choice: Json) -> str | None:
    """Returns the name of the folder in which the test problems are sampled at this choice.

    It is None for the recipe's own settings, whose samples exist already.
    """
    chosen = _at_choice(spec, choice)
    if chosen.prompt.model_dump() == spec.prompt.model_dump() and chosen.decoding == spec.decoding:
        return None
    named = in_own_folder(chosen.named(f"{spec.purpose}-fair"), spec.folder.root, tops_up=True)
    return named.folder.root.name


def search(
    spec: EvalSpec, keys: Eval, open_sampler: Callable[[], Sampler], searched: dict[int, Json]
) -> None:
    """Writes `fair.json` beside the samples of `spec`, unless it holds this very search.

    `searched` has the searches so far, which test sets with one validation set share.
    """
    tuning, shots = tuning_for(spec, keys)
    if not tuning.problems:
        warn("eval.fair is left out: there are no problems to search on. Add problems.")
        return
    temperatures = list(dict.fromkeys([spec.decoding.temperature, *keys.fair_temperatures]))
    # Weights and settings are those of the folder, which is set aside when they change.
    candidates = partial(_candidates, spec, tuning, shots, keys)
    prompts = {name: prompt.model_dump() for name, prompt in candidates(False).items()}
    problems = [(problem.text, problem.gold) for problem in tuning.problems]
    key = f"{stable_hash(prompts, temperatures, problems, spec.samples):016x}"
    if len(tuning.problems) < keys.fair_problems:
        tuning = _filled_up(tuning, spec, shots)
    shared = stable_hash(prompts, temperatures, distribution(replace(tuning, samples=1)))
    stored = on_first_rank(stored_record)(spec.folder.fair)
    if stored.get("key") == key:
        searched.setdefault(shared, stored)
        return
    if shared not in searched:
        sampler = open_sampler()
        offered = candidates(sampler.has_chat_template)
        searched[shared] = _search(tuning, offered, temperatures, _budget(spec), sampler)
    lent = [problem.id for problem in lent_problems(spec, keys)]
    found: Json = searched[shared] | {"format": FORMAT, "key": key, "lent": lent}
    for goal in CHOICES:
        found[goal] = found[goal] | {"folder": _folder_of(_without(spec, lent), found[goal])}
    say(f"Chosen: {found['best']['prompt']}, at temperature {found['best']['temperature']:g}")
    on_first_rank(write_json)(spec.folder.fair, found)


def prompts_worth_trying(base: EvalSpec, trained: Sequence[EvalFolder]) -> list[Prompt]:
    """Returns the recipe's prompt, the base's finalists and the trained models' best prompts.

    A search on few samples can miss a prompt under which the base succeeds only rarely. The
    trained model succeeds more often under it, and so its search is likelier to find it.
    """
    record = on_first_rank(stored_record)(base.folder.fair)
    if not record:
        return [base.prompt]
    known = {record[goal]["prompt"]: record[goal]["keys"] for goal in CHOICES}
    names = {*known, *record.get("finalists", ())}
    known |= record.get("candidates", {})
    for folder in trained:
        theirs = on_first_rank(stored_record)(folder.fair)
        if theirs:
            names.add(theirs["best"]["prompt"])
    others = sorted((names & known.keys()) - {OWN_PROMPT})
    return [base.prompt, *(Prompt(**known[name]) for name in others)]


def chosen(spec: EvalSpec) -> list[EvalSpec]:
    """Returns the evaluations at the search's choices: for pass@K, then any other for pass@1."""
    record = on_first_rank(stored_record)(spec.folder.fair)
    if not record:
        return []
    samples = {"best": spec.samples, "best_at_1": min(spec.samples, SAMPLES_FOR_PASS_AT_1)}
    found: dict[str | None, EvalSpec] = {}
    for goal in samples:
        choice = record[goal]
        other = replace(
            _at_choice(_without(spec, record.get("lent", ())), choice),
            purpose=f"{spec.purpose}-fair",
            folder=EvalFolder(spec.folder.root / str(choice["folder"])),
            samples=samples[goal],
        )
        found.setdefault(choice["folder"], other if choice["folder"] else spec)
    return list(found.values())
