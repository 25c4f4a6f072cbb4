"""After all of a study's evaluations: has each base try the problems that its verdicts hang on."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

from rl.core.console import warn
from rl.core.ranks import on_first_rank
from rl.core.store.files import copy_folder
from rl.core.store.layout import EvalFolder, RunFolder
from rl.core.store.records import stored_record
from rl.evaluation.evaluator import lazy_sampler
from rl.evaluation.further_tries import OpenVerdict, drop_outdated_failures, rotation, try_further
from rl.evaluation.spec import EvalSpec
from rl.study.plan import Study
from rl.study.recipes.recipe import Recipe
from rl.verdict.comparison import OverSeeds
from rl.verdict.readers import read_results
from rl.verdict.table import comparisons_of, over_seeds


@on_first_rank
def _open_verdicts(top: Recipe, is_over_seeds: bool) -> list[OpenVerdict]:
    """Returns the verdicts that further tries could still change, as the report will read them."""
    table = comparisons_of(read_results([top.folder.root]), top.report.margin)
    if is_over_seeds:
        groups = [group for group in over_seeds(table).values() if len(group.seeds) > 1]
    else:
        groups = [OverSeeds([comparison]) for comparison in table.values()]
    verdicts = []
    for group in groups:
        if not group.no_verdict and not group.judgement.is_fixed():
            bases = [EvalFolder(seed.own["base"].path.parent) for seed in group.seeds]
            verdicts.append(OpenVerdict(group.judgement, [seed.ids for seed in group.seeds], bases))
    return verdicts


def _studies_within(study: Study) -> Iterator[Study]:
    yield study
    for member in study.members.values():
        yield from _studies_within(member)


def _owners_of_a_base(study: Study) -> Iterator[Study]:
    """Yields the outermost studies that have a base. Their members hold copies of it."""
    if study.compared and on_first_rank(study.recipe.folder.eval("base").samples.exists)():
        yield study
        return
    for member in study.members.values():
        yield from _owners_of_a_base(member)


def _base_of(recipe: Recipe) -> EvalSpec:
    """Returns what the run is compared with."""
    spec = EvalSpec.of(recipe, "base")
    against = recipe.eval.against
    if not against:
        return spec
    spec = spec.as_stored()
    # The other run may have moved since, with its model in it.
    moved = replace(spec, model=str(RunFolder.at(against).model))
    return spec if _has_stored_weights(spec) else moved


@on_first_rank
def _has_stored_weights(spec: EvalSpec) -> bool:
    """Returns whether the model is still here, with the weights that drew the stored samples."""
    weights = spec.weights()
    return bool(weights) and stored_record(spec.folder.record).get("weights", weights) == weights


def _try_base(
    study: Study, settings: Sequence[EvalSpec], verdicts: list[OpenVerdict]
) -> list[OpenVerdict]:
    """Tries one study's base while a verdict waits on it, and returns the updated verdicts."""
    base, against = settings[0], study.recipe.eval.against
    if not any(base.folder in verdict.bases for verdict in verdicts):
        return verdicts
    if against and not _has_stored_weights(base):
        warn(f"The model that {against} evaluated is gone or changed. It gets no more tries.")
        return verdicts
    cap = max(run.eval.base_tries for run in study.compared)
    with lazy_sampler(base) as sampler:
        return try_further(settings, verdicts, cap, sampler)


def settle_verdicts(top: Recipe, studies: Sequence[Study]) -> None:
    """Gives each base further tries, until no verdict waits on it.

    `studies` are the run's own and its benchmarks', whose verdicts share one error rate.
    """
    owners = []
    for outer in studies:
        for study in _owners_of_a_base(outer):
            trained = [run.folder.eval("trained") for run in study.compared]
            settings = rotation(_base_of(study.recipe), trained)
            drop_outdated_failures(settings)
            owners.append((study, settings))
    # A verdict over seeds is open while any seed's is. If it came first, it would spend all of one
    # seed's tries before the next seed had any.
    has_seeds = any(len(study.compared) > 1 for study in studies)
    for is_over_seeds in (False, True) if has_seeds else (False,):
        verdicts = _open_verdicts(top, is_over_seeds) if owners else []
        for study, settings in owners:
            verdicts = _try_base(study, settings, verdicts)
    for study, (base, *_) in owners:
        for member in list(_studies_within(study))[1:]:
            _share(base.folder, member.recipe.folder.eval("base"))


@on_first_rank
def _share(base: EvalFolder, copy: EvalFolder) -> None:
    """Copies a base's further tries to a member, so that its folder can be moved alone."""
    if base.further_tries.root.exists() and copy.root.exists():
        copy_folder(base.further_tries.root, copy.further_tries.root)
