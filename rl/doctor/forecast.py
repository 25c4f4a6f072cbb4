"""What a run will cost, and what its test sets can show. Neither can fail the doctor's check."""

from collections.abc import Iterator, Sequence

from rl.analysis.power import POWER, detectable_share
from rl.config.recipe import NEW, Recipe
from rl.core import UserError
from rl.doctor.check import Check
from rl.doctor.duration import duration
from rl.evaluation.fair import lent_problems
from rl.evaluation.spec import EvalSpec
from rl.pipeline.benchmarks import studies_in
from rl.pipeline.comparison import with_models_checked
from rl.pipeline.plan import Study, plan
from rl.runs.digests import weights_digest

SMALL = 10**9  # parameters. A larger model is not downloaded for a pilot, or run on a login node


def _comparisons(study: Study) -> int:
    each = list(map(_comparisons, study.members.values())) or [len(study.compared)]
    return max(each) if study.members_are == "seeds" else sum(each)


def _power(studies: Sequence[Study], labels: Sequence[str]) -> Iterator[Check]:
    own, suite = studies[: len(studies) - len(labels)], studies[len(studies) - len(labels) :]
    tested = [("", each, _comparisons(each)) for each in own]
    together = sum(map(_comparisons, suite))
    tested += [(f"{name}: ", each, together) for name, each in zip(labels, suite, strict=True)]
    for name, study, comparisons in tested:
        for run in study.compared:
            spec = EvalSpec.of(run, "base")
            lent = len(lent_problems(spec, run.eval)) if run.eval.fair else 0
            problems = min(len(spec.problems) - lent, spec.max_problems)
            if share := detectable_share(problems, comparisons):
                found = f"show expansion in {POWER:.0%} of runs if {share:.0%} of problems are new"
                yield Check("note", "power", f"{name}{problems:,} problems would {found}.")
            else:
                found = f"{name}{problems:,} problems are too few to show expansion."
                yield Check("warn", "power", found, "Add problems, or raise eval.problems.")


def _why_not_timed(runs: Sequence[Recipe], parameters: int, has_gpu: bool) -> str | None:
    first = runs[0]
    is_plain = all(r.kind in ("grpo", "eval") and r.strategy.is_plain for r in runs)
    if first.model == NEW or not is_plain or any(r.model != first.model for r in runs):
        return "only GRPO and comparisons from one finished model, with single samples, are timed"
    if first.eval.backend == "openai":
        return "the doctor sends a server no requests"
    if parameters >= SMALL and not (has_gpu and weights_digest(first.model)):
        return "a model of this size is timed only on a GPU, and once it is downloaded"
    return None


def forecast(recipe: Recipe, parameters: int, gpus: int) -> Iterator[Check]:
    """`gpus` is how many the run will have, and 0 on a machine with none."""
    try:
        study = plan(recipe)
        if not study.compared:
            return
        why_not = _why_not_timed(study.runs, parameters, bool(gpus))
        studies = studies_in(study if why_not else plan(with_models_checked(recipe)))
        if why_not:
            yield Check("note", "time", f"No estimate, as {why_not}.")
        else:
            first = EvalSpec.of(studies[0].compared[0], "base")
            yield duration(studies, first.backend.local(first.model), max(gpus, 1))
            if recipe.eval.backend == "vllm" or recipe.train.rollouts != "local":
                yield Check("note", "time", "That is with our own engine, as vLLM is not started.")
        yield from _power(studies, list(recipe.benchmarks))
    except UserError as error:
        yield Check("warn", "pilot", str(error))
