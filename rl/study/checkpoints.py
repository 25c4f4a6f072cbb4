"""A comparison of a folder of checkpoints: all are sampled, and one is chosen for the verdict."""

import shutil
from collections.abc import Sequence
from dataclasses import replace
from statistics import fmean

from rl.core.console import say
from rl.core.ranks import on_first_rank
from rl.core.store.files import Json, atomic
from rl.core.store.layout import EvalFolder
from rl.core.store.records import note
from rl.core.types import Problem
from rl.evaluation.evaluator import Evaluator, checkpoint_model, lazy_sampler
from rl.evaluation.leaks import mark_trained_on
from rl.evaluation.refresh import refresh
from rl.evaluation.spec import EvalSpec, reported_problems
from rl.evaluation.validation import rates_of, validation_of
from rl.study.benchmarks import known_training
from rl.study.plan import Study
from rl.study.recipes.recipe import Recipe


def validations_of(studies: Sequence[Study]) -> list[EvalSpec]:
    """Returns each test set's validation. None has a problem of any of the test sets."""
    tested: list[Problem] = []
    for study in studies:
        tested.extend(reported_problems(study.recipe))
    return [validation_of(study.recipe, [*tested, *known_training(study)]) for study in studies]


def _sample(
    recipe: Recipe, step: int, validation: EvalSpec, evaluator: Evaluator
) -> dict[str, float]:
    """Samples one checkpoint, and returns its pass@1 on each validation problem."""
    test = EvalSpec.of(recipe, f"step-{step}", checkpoint_model(recipe, step))
    # All checkpoints share their random streams here, so that less of a lead is luck.
    folder = recipe.folder.eval(f"validation-{step}")
    validation = replace(validation, model=test.model, folder=folder)
    with lazy_sampler(test) as sampler:
        evaluator.finish_or_copy(validation, open_sampler=sampler)
        evaluator.finish(test, open_sampler=sampler)
    mark_trained_on(test)
    return rates_of(validation)


def _choice(rates: dict[int, list[dict[str, float]]], validations: Sequence[EvalSpec]) -> Json:
    """Returns the record of the choice. `rates` are by step, test set and problem."""
    scores = {}
    for step, test_sets in rates.items():
        scores[step] = round(fmean(fmean(each.values()) for each in test_sets), 12)
    # Where validation cannot tell them apart, the verdict should be about the most training.
    best = max(scores, key=lambda step: (scores[step], step))
    texts: set[str] = set()  # benchmarks may share their validation problems
    for spec, sampled in zip(validations, rates[best], strict=True):
        texts.update(problem.text for problem in spec.problems if problem.id in sampled)
    return {
        "step": best,
        "validation": {str(step): score for step, score in scores.items()},
        "problems": len(texts),
        "held_out": any(spec.held_out for spec in validations),
        "test_sets": len(validations),
    }


@on_first_rank
def _take_samples(source: EvalFolder, trained: EvalSpec) -> None:
    """Makes a checkpoint's samples those of the trained model. Another's are set aside."""
    refresh(trained)
    for path in (source.problems, source.record, source.samples):
        with atomic(trained.folder.root / path.name) as draft:
            shutil.copyfile(path, draft)


def compare_checkpoints(top: Recipe, studies: Sequence[Study], evaluator: Evaluator) -> None:
    """Samples every checkpoint, and evaluates the best on validation as the trained model.

    `studies` are the comparison itself, or its benchmarks, which share one choice.
    """
    validations = validations_of(studies)
    rates: dict[int, list[dict[str, float]]] = {}
    for step in sorted(top.checkpoints):
        rates[step] = []
        for study, validation in zip(studies, validations, strict=True):
            rates[step].append(_sample(study.recipe, step, validation, evaluator))
    choice = _choice(rates, validations)
    step = choice["step"]
    say(f"Step {step} has the best pass@1 on the validation problems.")
    for study in studies:
        recipe = study.recipe.model_copy(update={"trained": (top.checkpoints[step],)})
        trained = EvalSpec.of(recipe, "trained", checkpoint_model(recipe, step))
        _take_samples(recipe.folder.eval(f"step-{step}"), trained)
        evaluator.trained(recipe, known_training(study))
        note(recipe.folder, {"choice": choice})
    note(top.folder, {"choice": choice})
