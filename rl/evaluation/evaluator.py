"""A run's evaluations, each on its backend and none of them twice."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, field
from functools import cache

from rl.core.ranks import on_first_rank
from rl.core.store.evaluations import set_aside
from rl.core.store.files import Json, copy_folder
from rl.core.store.layout import PAIR_EVIDENCE, EvalFolder, RunFolder
from rl.core.store.records import note, stored_record
from rl.core.tracking import UNTRACKED, Tracker
from rl.core.types import Problem, Sampler
from rl.evaluation import fair
from rl.evaluation.leaks import mark_copy, mark_trained_on
from rl.evaluation.max_k import carry_on
from rl.evaluation.sampling import evaluate
from rl.evaluation.settings import Eval, EvaluationSettings
from rl.evaluation.spec import EvalSpec, result_of
from rl.evidence.controls.measure import controls
from rl.evidence.exact import measure as exact
from rl.evidence.likelihood import divergence, reach
from rl.methods.scratchpads import probe
from rl.sampling.backends.checkpoints import completed, is_incomplete, vocabulary


@on_first_rank
def _copy(source: EvalFolder, target: EvalFolder) -> None:
    """So that each member is a whole run, which can be moved alone."""
    of_one_pair = [
        source.further_tries.root,
        source.trained_on,
        *map(source.of_pair, PAIR_EVIDENCE),
    ]
    weights = [stored_record(folder.record).get("weights") for folder in (source, target)]
    keep = [target.further_tries.root.name] if weights[0] == weights[1] else []
    copy_folder(source.root, target.root, but_for=[path.name for path in of_one_pair], keep=keep)


@on_first_rank
def _ruled_out(base: EvalSpec, trained: EvalSpec, keys: Eval) -> dict[str, str]:
    """The evidence that is asked for, and that two models from elsewhere cannot give, and why."""
    asked = [name for name in ("reach", "exact", "divergence") if getattr(keys, name)]
    if not (base.can_score and trained.can_score):
        return dict.fromkeys(asked, "a server or a latent model gives no probabilities of tokens")
    if asked and vocabulary(base.model) != vocabulary(trained.model):
        # The walk of the token tree takes the other model's responses as text.
        by_token = [name for name in asked if name != "exact"]
        return dict.fromkeys(by_token, "the two models have different tokenizers")
    return {}


@on_first_rank
def trained_model(settings: EvaluationSettings) -> str | None:
    if not settings.trained:
        return None if settings.kind == "eval" else str(settings.folder.model)
    model = settings.trained[0]
    if settings.eval.backend == "openai" or not is_incomplete(model):
        return model
    return str(completed(model, settings.model, settings.folder.completed("trained")))


def _score_under_each_other(
    base: EvalSpec, trained: EvalSpec, settings: EvaluationSettings
) -> None:
    keys = settings.eval
    if settings.trained:
        missing = _ruled_out(base, trained, keys)
        note(settings.folder, {"missing": list(missing.items())})
        keys = keys.model_copy(update=dict.fromkeys(missing, False))
    if keys.reach:
        reach.measure_reach(base, trained.folder)
    if keys.divergence:
        divergence.measure_divergence(base, trained)
    if keys.exact and base.is_short:
        exact.measure_exact(base, trained, keys.exact_nodes, trained.folder.of_pair("exact"))
        if all(best := [fair.chosen(spec) for spec in (base, trained)]):
            path = trained.folder.of_pair("exact-fair")
            exact.measure_exact(best[0][0], best[1][0], keys.exact_nodes, path)


@contextmanager
def lazy_sampler(spec: EvalSpec) -> Iterator[Callable[[], Sampler]]:
    """Yields a function that loads the model when it is first called. It is let go on leaving."""
    with ExitStack() as held:
        yield cache(lambda: held.enter_context(spec.backend.open(spec.model)))


@dataclass
class Evaluator:
    tracker: Tracker = UNTRACKED
    done: dict[int, EvalFolder] = field(default_factory=dict)  # by `distribution` and by `draws`
    searched: dict[int, Json] = field(default_factory=dict)  # see `fair.search`

    def finish(self, spec: EvalSpec, run: RunFolder | None = None) -> None:
        """Draws what is missing. `run` is where to note the model's revision and kernels."""
        if not spec.is_finished():
            with spec.backend.open(spec.model, run) as sampler:
                evaluate(spec, sampler, self.tracker)

    def finish_or_copy(self, spec: EvalSpec, run: RunFolder | None = None) -> None:
        if (source := self.done.setdefault(spec.distribution, spec.folder)) == spec.folder:
            source = self.done.setdefault(spec.draws(), spec.folder)
            if source == spec.folder or spec.is_finished():
                return self.finish(spec, run)
        return _copy(source, spec.folder)

    def give_best_shot(self, spec: EvalSpec, keys: Eval) -> None:
        """The search, the evaluations at its choices, and the long curve of the best of them."""
        with lazy_sampler(spec) as sampler:
            if keys.fair and not spec.is_latent:  # which reads no prompt
                fair.search(spec, keys, sampler, self.searched)
            chosen = fair.chosen(spec)
            for best in chosen:
                if not best.is_finished():
                    evaluate(best, sampler(), self.tracker)
            carry_on(chosen[0] if chosen else spec, sampler)

    def base(self, settings: EvaluationSettings, is_compared: bool) -> None:
        """The run's base, and the controls. Only one that a verdict rests on gets the search."""
        run = settings.folder
        if settings.eval.against:
            _copy(source := on_first_rank(result_of)(settings.eval.against), run.eval("base"))
            mark_copy(EvalSpec.of(settings, "base"), source)
            return
        self.finish_or_copy(base := EvalSpec.of(settings, "base"), run)
        mark_trained_on(base)
        if is_compared:
            self.give_best_shot(base, settings.eval)
        names = []
        for spec in controls(base, settings.controls):
            self.finish_or_copy(spec)
            names += [spec.purpose] if spec.control else []
        note(run, {"controls": names})

    def trained(self, settings: EvaluationSettings, training: Sequence[Problem] = ()) -> None:
        run = settings.folder
        trained = EvalSpec.of(settings, "trained", trained_model(settings))
        snapshots = [
            EvalSpec.of(settings, f"step-{step}", run.snapshot(step))
            for step in on_first_rank(run.snapshot_steps)()
        ]
        for spec in (trained, *snapshots):
            if spec.has_other_weights():
                set_aside(spec.folder)
        self.finish_or_copy(trained)
        mark_trained_on(trained, training)
        self.give_best_shot(trained, settings.eval)
        if settings.eval.probe:
            probe.measure_probe(trained)
        if settings.strategy.is_plain and not settings.eval.against:
            _score_under_each_other(EvalSpec.of(settings, "base"), trained, settings)
        for spec in snapshots:
            self.finish(spec)
            mark_trained_on(spec)
