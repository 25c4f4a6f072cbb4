"""A run's evaluations, each on its backend and none of them twice."""

from contextlib import ExitStack
from dataclasses import dataclass, field
from functools import cache

from rl.backends.checkpoints import completed, is_incomplete, vocabulary
from rl.config.evaluation import Eval
from rl.config.kinds import Kind
from rl.config.recipe import Recipe
from rl.console import warn
from rl.evaluation import divergence, exact, fair, importance, probe, reach
from rl.evaluation.controls import controls
from rl.evaluation.leaks import warn_of_leaks
from rl.evaluation.sampling import evaluate
from rl.evaluation.spec import EvalSpec, result_of
from rl.ranks import on_first_rank
from rl.runs.evaluations import set_aside
from rl.runs.files import copy_folder
from rl.runs.layout import PAIR_EVIDENCE, EvalFolder, RunFolder
from rl.runs.records import note
from rl.tracking import UNTRACKED, Tracker

EVAL = Kind(makes="evaluation", base_first=True)


@on_first_rank
def _copy(source: EvalFolder, target: EvalFolder) -> None:
    """So that each member is a whole run, which can be moved alone."""
    copy_folder(
        source.root, target.root, but_for=[source.of_pair(name).name for name in PAIR_EVIDENCE]
    )


@on_first_rank
def _ruled_out(base: EvalSpec, trained: EvalSpec, keys: Eval) -> dict[str, str]:
    """The evidence that is asked for, and that two models from elsewhere cannot give, and why."""
    asked = [name for name in ("reach", "exact", "divergence") if getattr(keys, name)]
    if not (base.can_score and trained.can_score):
        return dict.fromkeys(asked, "a server or a latent model gives no probabilities of tokens")
    if asked and vocabulary(base.model) != vocabulary(trained.model):
        # The walk of the token tree takes the other model's responses as text.
        by_token = [name for name in asked if name != "exact" or not base.is_short]
        return dict.fromkeys(by_token, "the two models have different tokenizers")
    return {}


@on_first_rank
def trained_model(recipe: Recipe) -> str | None:
    if not recipe.trained:
        return str(recipe.folder.model) if recipe.trains else None
    model = recipe.trained[0]
    if recipe.eval.backend == "openai" or not is_incomplete(model):
        return model
    return str(completed(model, recipe.model, recipe.folder.completed("trained")))


def _score_under_each_other(base: EvalSpec, trained: EvalSpec, recipe: Recipe) -> None:
    keys = recipe.eval
    if recipe.trained:
        missing = _ruled_out(base, trained, keys)
        note(recipe.folder, {"missing": list(missing.items())})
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
    elif keys.exact:
        importance.measure_importance(base, trained, keys.extra_base_samples)


@dataclass
class Evaluator:
    tracker: Tracker = UNTRACKED
    done: dict[int, EvalFolder] = field(default_factory=dict)  # by `distribution` and by `draws`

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
        """The fair test's search and its evaluations, with the model loaded once at most."""
        if not keys.fair:
            return
        if spec.is_latent:
            warn("eval.fair is left out for a latent model, which reads no prompt.")
            return
        with ExitStack() as held:
            sampler = cache(lambda: held.enter_context(spec.backend.open(spec.model)))
            fair.search(spec, keys, sampler)
            for best in fair.chosen(spec):
                if not best.is_finished():
                    evaluate(best, sampler(), self.tracker)

    def base(self, recipe: Recipe) -> None:
        """What the run is compared with, and the controls."""
        run = recipe.folder
        if recipe.eval.against:
            _copy(on_first_rank(result_of)(recipe.eval.against), run.eval("base"))
            return
        self.finish_or_copy(base := EvalSpec.of(recipe, "base"), run)
        self.give_best_shot(base, recipe.eval)
        names = []
        for spec in controls(base, recipe.controls):
            self.finish_or_copy(spec)
            names += [spec.purpose] if spec.control else []
        note(run, {"controls": names})

    def trained(self, recipe: Recipe) -> None:
        run = recipe.folder
        trained = EvalSpec.of(recipe, "trained", trained_model(recipe))
        snapshots = [
            EvalSpec.of(recipe, f"step-{step}", run.snapshot(step))
            for step in on_first_rank(run.snapshot_steps)()
        ]
        for spec in (trained, *snapshots):
            if spec.has_other_weights():
                set_aside(spec.folder)
        note(run, {"leaks": warn_of_leaks(trained)})
        self.finish_or_copy(trained)
        self.give_best_shot(trained, recipe.eval)
        if recipe.eval.probe:
            probe.measure_probe(trained)
        if recipe.strategy.is_plain and not recipe.eval.against:
            _score_under_each_other(EvalSpec.of(recipe, "base"), trained, recipe)
        for spec in snapshots:
            self.finish(spec)
