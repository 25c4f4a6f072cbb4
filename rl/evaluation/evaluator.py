"""A run's evaluations, each on its backend and none of them twice."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, field, replace
from functools import cache

from rl.core.ranks import on_first_rank
from rl.core.store.files import Json, copy_folder, read_rows
from rl.core.store.layout import EvalFolder, RunFolder
from rl.core.store.records import note, stored_record
from rl.core.tracking import UNTRACKED, Tracker
from rl.core.types import Problem, Sampler
from rl.evaluation import fair
from rl.evaluation.evidence import EVIDENCE, asked_for, can_measure_pair
from rl.evaluation.identity import distribution, draws, identity_of
from rl.evaluation.leaks import mark_copy, mark_trained_on
from rl.evaluation.max_k import carry_on
from rl.evaluation.refresh import is_finished, refresh
from rl.evaluation.sampling import evaluate
from rl.evaluation.settings import Eval, EvaluationSettings
from rl.evaluation.spec import EvalSpec, result_of
from rl.sampling.backends.checkpoints import completed, is_incomplete
from rl.sampling.backends.model_types import is_language_model


@on_first_rank
def _copy(source: EvalFolder, target: EvalFolder) -> None:
    """Copies an evaluation, so that each member is a whole run which can be moved alone.

    What was measured for one pair of models is left out. The target keeps its further tries if it
    held the same evaluation before.
    """
    of_one_pair = [source.further_tries.root, source.trained_on]
    for evidence in EVIDENCE.values():
        if evidence.of_pair:
            of_one_pair += evidence.paths(source)
    old, new = stored_record(target.record), stored_record(source.record)
    is_same = identity_of(old) == identity_of(new) and old.get("grading") == new.get("grading")
    is_same = is_same and list(read_rows(target.problems)) == list(read_rows(source.problems))
    keep = [target.further_tries.root.name] if is_same else []
    copy_folder(source.root, target.root, but_for=[path.name for path in of_one_pair], keep=keep)


@on_first_rank
def _loadable(model: str, settings: EvaluationSettings, role: str) -> str:
    """Returns a model from elsewhere, after completing it with any files of the base it lacks."""
    if not settings.eval.capabilities.holds_weights or not is_incomplete(model):
        return model
    return str(completed(model, settings.model, settings.folder.completed(role)))


def checkpoint_model(settings: EvaluationSettings, step: int) -> str:
    return _loadable(settings.checkpoints[step], settings, f"step-{step}")


def trained_model(settings: EvaluationSettings) -> str | None:
    """Returns the model to compare with the base, or None if that is the run's own start."""
    if not settings.trained:
        return None if settings.kind == "eval" else str(settings.folder.model)
    return _loadable(settings.trained[0], settings, "trained")


def _measure_pair(base: EvalSpec, trained: EvalSpec, settings: EvaluationSettings) -> None:
    """Measures the evidence of a pair, and notes any that models from elsewhere cannot give."""
    missing = []
    for name, evidence in asked_for(settings).items():
        if not evidence.of_pair:
            continue
        why = on_first_rank(evidence.why_ruled_out)(base, trained) if settings.trained else None
        if why:
            missing.append((name, why))
        else:
            evidence.of_pair(base, trained, settings)
    if settings.trained:
        note(settings.folder, {"missing": missing})


@contextmanager
def lazy_sampler(spec: EvalSpec) -> Iterator[Callable[[], Sampler]]:
    """Yields a function that loads the model when it is first called. It is let go on leaving."""
    with ExitStack() as held:
        yield cache(lambda: held.enter_context(spec.backend.open(spec.model)))


@dataclass
class Evaluator:
    """Runs the evaluations of one command, and copies one that it has done already."""

    tracker: Tracker = UNTRACKED
    done: dict[str, EvalFolder] = field(default_factory=dict)  # by `distribution` and by `draws`
    searched: dict[int, Json] = field(default_factory=dict)  # see `fair.search`

    def finish(
        self,
        spec: EvalSpec,
        run: RunFolder | None = None,
        open_sampler: Callable[[], Sampler] | None = None,
    ) -> None:
        """Draws what is missing. `run` is where to note the model's revision and kernels.

        With `open_sampler`, several evaluations share one loaded model.
        """
        if is_finished(spec):
            return
        if open_sampler:
            evaluate(spec, open_sampler(), self.tracker)
        else:
            with spec.backend.open(spec.model, run) as sampler:
                evaluate(spec, sampler, self.tracker)

    def finish_or_copy(
        self,
        spec: EvalSpec,
        run: RunFolder | None = None,
        open_sampler: Callable[[], Sampler] | None = None,
    ) -> None:
        """Finishes an evaluation, or copies an equal one that this command has done already."""
        source = self.done.setdefault(distribution(spec), spec.folder)
        if source == spec.folder:
            source = self.done.setdefault(draws(spec), spec.folder)
            if source == spec.folder or is_finished(spec):
                self.finish(spec, run, open_sampler)
                return
        # The copy must not replace samples of other settings.
        on_first_rank(refresh)(replace(spec, any_seed=True))
        _copy(source, spec.folder)

    def give_best_shot(self, spec: EvalSpec, keys: Eval) -> None:
        """Runs the fair search, evaluates at its choices, and carries the best on to `max_k`."""
        with lazy_sampler(spec) as sampler:
            if keys.fair and is_language_model(spec.model):  # no other type reads a prompt
                fair.search(spec, keys, sampler, self.searched)
            chosen = fair.chosen(spec)
            for best in chosen:
                if not is_finished(best):
                    evaluate(best, sampler(), self.tracker)
            carry_on(chosen[0] if chosen else spec, sampler)

    def base(self, settings: EvaluationSettings, is_compared: bool) -> None:
        """Evaluates the run's base and measures its evidence.

        Only a base that a verdict rests on gets the fair search.
        """
        run = settings.folder
        if settings.eval.against:
            source = on_first_rank(result_of)(settings.eval.against)
            _copy(source, run.eval("base"))
            mark_copy(EvalSpec.of(settings, "base"), source)
            return
        base = EvalSpec.of(settings, "base")
        if self.done.get(distribution(base), base.folder) != base.folder:  # it will be a copy
            base = replace(base, any_seed=True)
        on_first_rank(refresh)(base, partner=run.eval("trained"))
        self.finish_or_copy(base, run)
        mark_trained_on(base)
        if is_compared:
            self.give_best_shot(base, settings.eval)
        for evidence in asked_for(settings).values():
            if evidence.of_base:
                evidence.of_base(base, settings, self.finish_or_copy)

    def trained(self, settings: EvaluationSettings, training: Sequence[Problem] = ()) -> None:
        """Evaluates the trained model and its snapshots, and measures its evidence."""
        run = settings.folder
        trained = EvalSpec.of(settings, "trained", trained_model(settings))
        snapshots = [
            EvalSpec.of(settings, f"step-{step}", run.snapshot(step))
            for step in on_first_rank(run.snapshot_steps)()
        ]
        self.finish_or_copy(trained)
        mark_trained_on(trained, training)
        self.give_best_shot(trained, settings.eval)
        for evidence in asked_for(settings).values():
            if evidence.of_trained:
                evidence.of_trained(trained, settings)
        if can_measure_pair(settings):
            _measure_pair(EvalSpec.of(settings, "base"), trained, settings)
        for spec in snapshots:
            self.finish(spec)
            mark_trained_on(spec)
