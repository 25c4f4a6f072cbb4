"""What a run's test sets can show. It cannot fail the doctor's check."""

from collections.abc import Iterator, Sequence

from rl.cli.doctor.check import Check
from rl.core.types import UserError
from rl.evaluation.fair import lent_problems
from rl.evaluation.spec import EvalSpec
from rl.study.benchmarks import studies_in
from rl.study.plan import Study, plan
from rl.study.recipes.recipe import Recipe
from rl.verdict.statistics.power import POWER, detectable_share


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


def forecast(recipe: Recipe) -> Iterator[Check]:
    try:
        study = plan(recipe)
        if study.compared:
            yield from _power(studies_in(study), list(recipe.benchmarks))
    except UserError as error:
        yield Check("warn", "power", str(error))
