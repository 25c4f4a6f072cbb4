"""Takes a study through its stages, as `run`, `train` and `eval` do. Nothing is done twice."""

import shutil
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path

from rl.core.console import say
from rl.core.ranks import on_first_rank
from rl.core.schema import is_within
from rl.core.settings import NEW
from rl.core.store.digests import content_digest, weights_digest
from rl.core.store.files import atomic, discard
from rl.core.store.layout import EvalFolder, RunFolder, read_record
from rl.core.store.records import flattened, note
from rl.core.tracking import UNTRACKED, Tracker
from rl.core.types import UserError, stable_hash
from rl.evaluation.budgets import BUDGET_MEASURES, fitted
from rl.evaluation.checks import check_evaluation, check_scoring
from rl.evaluation.evaluator import Evaluator
from rl.evaluation.evidence import EVIDENCE
from rl.evaluation.leaks import mark_and_warn, warn_of_other_prompt
from rl.evaluation.max_k import carry_on
from rl.evaluation.sampling import evaluate
from rl.evaluation.spec import EvalSpec, problems_of, reported_problems, whole_test_set
from rl.sampling.backends.vllm import one_vllm
from rl.study.benchmarks import known_training, on_benchmark, studies_in
from rl.study.checks import check_strategy, check_study, refuse_if_all_trained_on
from rl.study.folders import keep_stored_splits, locked, open_folders, refuse_foreign_files
from rl.study.length import Pilot, has_limit, pilots_of, taught_length, with_length
from rl.study.plan import Study, changed, plan
from rl.study.recipes.limits import check_evaluation_size
from rl.study.recipes.recipe import Recipe
from rl.study.resume import Progress, input_digests
from rl.study.settle import settle_verdicts
from rl.tasks.tables.folders import data_files
from rl.training.kinds import is_read
from rl.training.sft.stage import new_language_model

FAIR_KEYS = ("eval.fair", "eval.fair_prompts", "eval.fair_temperatures", "eval.fair_problems")
# Runs that differ only in these make the same product.
AFTER_THE_WORK = (
    *("out", "benchmarks", "if_new", "budgets", "serve", "eval.problems", "eval.samples"),
    *("eval.against", "eval.repeats", "eval.max_k", "eval.base_tries", *FAIR_KEYS),
    *(key for evidence in EVIDENCE.values() for key in evidence.keys),
)


@on_first_rank
def _start_new_model(recipe: Recipe) -> None:
    if recipe.model == NEW and not recipe.folder.start.exists():
        with atomic(recipe.folder.start) as draft:
            # The top of a study, whose base its members share, may be of any kind.
            (recipe.stage_kind.new_model or new_language_model)(recipe, draft)


@on_first_rank
def _product_key(recipe: Recipe) -> int:
    """Equal for runs that make the same thing: the keys that they read, with contents for paths."""

    def content(_: str, name: str) -> str:
        path = Path(name).expanduser()
        files = data_files(path)
        return (
            content_digest(files) if all(map(Path.is_file, files)) else weights_digest(name) or name
        )

    named = ("model", "strategy.reward_model", *recipe.stage_kind.inputs)
    named += recipe.stage_kind.models
    keys = flattened(recipe.with_paths(named, content).model_dump(mode="json"))
    read = (key for key in keys if is_read(key, recipe.stage_kind))
    return stable_hash(sorted((k, keys[k]) for k in read if not is_within(k, AFTER_THE_WORK)))


def _copy_work(source: RunFolder, target: RunFolder) -> None:
    """In the order in which a run writes it, so that a copy that is cut short resumes."""
    for path in filter(Path.exists, source.work):
        with atomic(target.root / path.relative_to(source.root)) as draft:
            (shutil.copytree if path.is_dir() else shutil.copyfile)(path, draft)


@dataclass
class Pipeline:
    evaluator: Evaluator
    made: dict[int, Recipe] = field(default_factory=dict)  # by `_product_key`

    def make(self, recipe: Recipe) -> None:
        """The run's product: a model or a data set. An equal run of another arm lends its own."""
        _start_new_model(recipe)
        if recipe.makes == "evaluation":
            return
        run, first = recipe.folder, self.made.setdefault(_product_key(recipe), recipe)
        if on_first_rank(recipe.product.exists)():
            doing = "Training" if recipe.makes_model else "Collecting"
            say(f"{doing} is finished: {recipe.product}")
            return
        note(run, {"input_digests": on_first_rank(input_digests)(recipe)})
        if first is recipe or on_first_rank(Progress.of)(run).has_begun_product:
            recipe.stage_kind.make(recipe.stage_settings, self.evaluator)
            return
        say(f"This is the same work as {first.out}, so its result is copied.")
        facts = on_first_rank(read_record)(first.folder.record)
        note(run, {key: facts[key] for key in ("kernels", "ranks", "collected") if key in facts})
        on_first_rank(_copy_work)(first.folder, run)

    def run_one(self, study: Study) -> None:
        recipe, kind = study.recipe, study.recipe.stage_kind
        # A stage that only evaluates is there for a later one to be compared with.
        is_compared = bool(study.compared) or (recipe.makes == "evaluation" and not study.points)
        if kind.base_first:
            self.evaluator.base(recipe, is_compared)
        self.make(recipe)
        if recipe.makes_model and not kind.base_first:
            self.evaluator.base(recipe, is_compared)
        kind.assess(recipe.stage_settings)
        if study.compared:
            self.evaluator.trained(recipe, known_training(study))

    def run(self, study: Study) -> None:
        run = study.recipe.folder
        if not study.members:
            self.run_one(study)
        elif _shares_a_base(study) or (study.has_report and not study.compared):
            _start_new_model(study.recipe)
            self.evaluator.base(study.recipe, bool(study.compared))
        else:  # a member with another base may have joined, and the earlier ones have their copies
            on_first_rank(discard)(run.eval("base").root)
        for member in study.members.values():
            say(f"\n{member.recipe.out}", "bold")
            self.run(member)
        for measure in BUDGET_MEASURES:
            measure(study.points, run, self.evaluator)


def _shares_a_base(study: Study) -> bool:
    def settings(recipe: Recipe) -> int:
        base = EvalSpec.of(recipe, "base").distribution
        search = recipe.eval.model_dump(include={key.removeprefix("eval.") for key in FAIR_KEYS})
        keys = recipe.eval
        of_base = [key for each in EVIDENCE.values() if each.of_base for key in each.keys]
        values = flattened(recipe.model_dump(mode="json"))
        evidence = {key: value for key, value in values.items() if is_within(key, of_base)}
        return stable_hash(base, evidence, keys.against, keys.max_k, search)

    return {settings(part) for part in study.compared} == {settings(study.recipe)}


def _runs_in(study: Study) -> list[Recipe]:
    return [run for each in studies_in(study) for run in (*each.runs, *each.budget_runs)]


@contextmanager
def _opened(study: Study, pilots: Iterable[Pilot], tracker: Tracker) -> Iterator[Study]:
    """Checks the study and takes its folder. Yields it with the length of a response settled."""
    check_study(study, studies_in(study))
    with locked(study.recipe.folder.root), one_vllm():
        if not has_limit(study.recipe):
            refuse_foreign_files(study)  # before the first batch is spent
            study = plan(with_length(study.recipe, list(pilots), taught_length(study.runs)))
            tracker.set_length(study.recipe.sampling.max_tokens)
        studies = studies_in(study)
        keep_stored_splits(studies)
        open_folders(studies, None if studies[0] is study else study.recipe)
        yield study


def train_study(study: Study, tracker: Tracker = UNTRACKED) -> RunFolder:
    if study.recipe.trained:
        raise UserError("trained names finished models, so nothing is left to train. Unset it.")
    keep_stored_splits([study])
    local = (changed(run, {"eval.backend": "local"}, run.out) for run in study.runs)
    pipeline = Pipeline(Evaluator(tracker))
    with _opened(study, pilots_of(list(local)), tracker) as settled:
        for run in settled.runs:
            pipeline.make(run)
    return study.recipe.folder


def run_study(study: Study, tracker: Tracker = UNTRACKED) -> RunFolder:
    keep_stored_splits([study])
    runs = _runs_in(study)
    made = {str(run.product) for run in study.runs}
    types = {str(run.product): run.stage_kind.model_type for run in study.runs}
    for run in runs:
        if run.makes != "data":
            check_scoring(run, types.get(run.model, run.stage_kind.model_type))
            check_evaluation(run, after_training=run.trains or run.model in made)
            check_evaluation_size(run, len(reported_problems(run)))
    refuse_if_all_trained_on(study.compared)
    pipeline = Pipeline(Evaluator(tracker))
    with _opened(study, pilots_of(runs), tracker) as settled:
        for each in studies_in(settled):
            if each is not settled:
                say(f"\n{each.recipe.out}", "bold")
            pipeline.run(each)
        settle_verdicts(settled.recipe, studies_in(settled))
    return study.recipe.folder


def eval_benchmarks(recipe: Recipe, tracker: Tracker = UNTRACKED) -> RunFolder:
    each = {label: on_benchmark(recipe, label) for label in recipe.benchmarks}
    for benchmark in each.values():  # so that a bad file is refused before any sampling
        whole_test_set(benchmark)
    with locked(recipe.folder.root), one_vllm():
        open_folders([], recipe)
        for label, benchmark in each.items():
            _evaluate(benchmark, tracker, label)
    return recipe.folder


def eval_recipe(recipe: Recipe, tracker: Tracker = UNTRACKED) -> EvalFolder:
    with one_vllm():
        return _evaluate(recipe, tracker)


def _evaluate(recipe: Recipe, tracker: Tracker, benchmark: str | None = None) -> EvalFolder:
    check_evaluation(recipe, after_training=False)
    out = recipe.folder
    if out.record.exists():
        raise UserError(f"{out.root} holds a training run. Set out to a new folder.")
    if recipe.model == NEW:
        raise UserError(
            f"model is {NEW}, which has learned nothing. Set it to a run's model folder."
        )
    check_strategy(recipe.strategy)
    # A plan is fitted on the validation problems, which then cannot be among those reported.
    split, task = recipe.eval.split, recipe.task
    is_whole = split == "test" and not recipe.strategy.is_unfitted
    problems = whole_test_set(recipe) if is_whole else problems_of(task, split)
    check_evaluation_size(recipe, len(problems))
    with locked(out.root):
        recipe = with_length(recipe, [(EvalSpec.of(recipe, "length", problems=problems), ())])
        tracker.set_length(recipe.sampling.max_tokens, benchmark)
        spec = replace(EvalSpec.of(recipe, "eval", problems=problems), folder=EvalFolder(out.root))
        with spec.backend.open(spec.model) as sampler:
            warn_of_other_prompt(spec, sampler.has_chat_template)
            spec = fitted(spec, recipe, out.root / "tuning", partial(evaluate, sampler=sampler))
            evaluate(spec, sampler, tracker)
            carry_on(spec, lambda: sampler)
        mark_and_warn(spec)
    return spec.folder
