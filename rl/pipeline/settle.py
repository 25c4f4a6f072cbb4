"""After all of a study's evaluations: has each base try the problems that its verdicts hang on."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

from rl.config.recipe import Recipe
from rl.console import warn
from rl.evaluation.evaluator import lazy_sampler
from rl.evaluation.further_tries import OpenVerdict, try_further
from rl.evaluation.spec import EvalSpec
from rl.pipeline.plan import Study
from rl.ranks import on_first_rank
from rl.results import read_results
from rl.results.comparison import OverSeeds
from rl.results.table import comparisons_of, over_seeds
from rl.runs.files import copy_folder
from rl.runs.layout import EvalFolder, RunFolder
from rl.runs.records import stored_record


@on_first_rank
def _open_verdicts(top: Recipe) -> list[OpenVerdict]:
    """Read as the report will read them: each seed's own, and then the seeds' together."""
    table = comparisons_of(read_results([top.folder.root]), top.report.margin)
    alone = [OverSeeds([comparison]) for comparison in table.values()]
    together = [group for group in over_seeds(table).values() if len(group.seeds) > 1]
    verdicts = []
    for group in (*alone, *together):
        if not group.no_verdict and not group.judgement.is_fixed():
            bases = [EvalFolder(seed.own["base"].path.parent) for seed in group.seeds]
            verdicts.append(OpenVerdict(group.judgement, [seed.ids for seed in group.seeds], bases))
    return verdicts


def _studies_within(study: Study) -> Iterator[Study]:
    yield study
    for member in study.members.values():
        yield from _studies_within(member)


def _base_of(recipe: Recipe) -> EvalSpec | None:
    """What the run is compared with, or None if that can no longer be sampled."""
    spec = EvalSpec.of(recipe, "base")
    if not (against := recipe.eval.against):
        return spec
    spec = spec.as_stored()
    # The other run may have moved since, with its model in it.
    for candidate in (spec, replace(spec, model=str(RunFolder.at(against).model))):
        if _has_stored_weights(candidate):
            return candidate
    warn(f"The model that {against} evaluated is gone or changed, so it gets no further tries.")
    return None


@on_first_rank
def _has_stored_weights(spec: EvalSpec) -> bool:
    weights = spec.weights()
    return bool(weights) and stored_record(spec.folder.record).get("weights", weights) == weights


def settle_verdicts(top: Recipe, studies: Sequence[Study]) -> None:
    """`studies` are the run's own and its benchmarks', whose verdicts share one error rate."""
    if not any(study.compared for study in studies):
        return
    verdicts = _open_verdicts(top)
    for study in (each for outer in studies for each in _studies_within(outer)):
        folder = study.recipe.folder.eval("base")
        if not any(folder in verdict.bases for verdict in verdicts):
            continue
        if not (base := _base_of(study.recipe)):
            continue
        cap = max(run.eval.base_tries for run in study.compared)
        with lazy_sampler(base) as sampler:
            verdicts = try_further(base, verdicts, cap, sampler)
        for member in list(_studies_within(study))[1:]:
            _share(folder, member.recipe.folder.eval("base"))


@on_first_rank
def _share(base: EvalFolder, copy: EvalFolder) -> None:
    """So that each member is a whole run, which can be moved alone."""
    if base.further_tries.root.exists() and copy.root.exists():
        copy_folder(base.further_tries.root, copy.further_tries.root)
