"""Each step's label: the outcome, the exact checker's, or Monte-Carlo rollouts (Math-Shepherd)."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from statistics import fmean

from rl.core.console import plural, progress, warn
from rl.core.ranks import distributed_map, on_first_rank
from rl.core.store.files import Json, append_rows, drop_torn_line, read_rows
from rl.core.store.layout import RunFolder
from rl.core.types import Problem, RequestGenerator, UserError, stable_hash
from rl.evaluation.sampling import SAMPLES_IN_BATCH
from rl.methods.reward_models.data import Solution, training_solutions
from rl.methods.reward_models.files import LABELS
from rl.methods.reward_models.settings import RewardModelSettings
from rl.methods.scratchpads import examine
from rl.rewards.thinking import opened_tag
from rl.sampling.harness import Harness, make_harness
from rl.sampling.strategies.scheduler import run_attempts


def prefix_key(problem: Problem, prefix: str) -> str:
    return f"{stable_hash(problem.text, problem.gold, prefix):016x}"


def exact_labels(solution: Solution) -> tuple[float, ...]:
    """Whether all that stands so far is valid, and at the end sound. Empty if none can tell."""
    *partial, whole = (examine(solution.problem.text, prefix) for prefix in solution.prefixes)
    if not whole:
        return ()
    holds = [not each or all(s.valid for s in each.steps if s.standing) for each in partial]
    return tuple(map(float, [*holds, whole.sound]))


def _label(
    harness: Harness, recipe: RewardModelSettings, problem: Problem, prefix: str
) -> RequestGenerator[Json]:
    key, prompt = prefix_key(problem, prefix), harness.prompt(problem)
    context = harness.context(problem.text, prompt, stable_hash(recipe.seed, "label", key))
    if not context.can_continue:
        raise UserError("A chat server cannot complete a solution. Use another prompt.style.")
    so_far = prefix.removeprefix(opened_tag(prompt.text))
    # One limit for the whole response, as in evaluation.
    room = harness.decoding.max_tokens - harness.sampler.forced(so_far).length
    request = context.request(so_far, max_tokens=room)
    turns = range(recipe.reward_model.rollouts)
    endings = yield [replace(request, seed=context.turn(turn).seed) for turn in turns]
    responses = [context.response(so_far + ending.span.text) for ending in endings]
    right = {text: recipe.task.grade(text, problem).correct for text in set(responses)}
    return {"key": key, "share": fmean(map(right.__getitem__, responses))}


@on_first_rank
def _done(run: RunFolder) -> set[str]:
    drop_torn_line(run.root / LABELS)
    return {row["key"] for row in read_rows(run.root / LABELS)}


def label_by_rollouts(recipe: RewardModelSettings) -> None:
    """Solutions that share a prefix share its label."""
    distinct = {
        prefix_key(solution.problem, prefix): (solution.problem, prefix)
        for solution in training_solutions(recipe)
        for prefix in solution.prefixes[:-1]
    }
    run = recipe.folder
    keys, done = list(distinct), _done(run)
    size = max(4 * SAMPLES_IN_BATCH // recipe.reward_model.rollouts, 1)
    whole = (keys[start : start + size] for start in range(0, len(keys), size))
    if not (batches := [batch for batch in whole if not done.issuperset(batch)]):
        return
    with recipe.backend.open(recipe.start) as sampler:
        harness, count = make_harness(recipe, recipe.task, recipe.eval_decoding, sampler), len(done)

        def label(batch: Sequence[str]) -> list[Json]:
            missing = [distinct[key] for key in batch if key not in done]
            return run_attempts([_label(harness, recipe, *each) for each in missing], sampler)

        with progress("Completing prefixes", "prefixes", count, len(keys)) as show:
            for rows in distributed_map(label, batches):
                on_first_rank(append_rows)(run.root / LABELS, rows)
                count += len(rows)
                show(count, f"{fmean(row['share'] for row in rows):.1%} right")


def _labels(
    solution: Solution, recipe: RewardModelSettings, shares: Mapping[str, float]
) -> Sequence[float]:
    settings, problem = recipe.reward_model, solution.problem
    if settings.labels == "file":
        return solution.labels
    if settings.labels == "exact":
        return exact_labels(solution)
    outcome = float(recipe.task.grade("".join(solution.steps), problem).correct)
    if settings.labels == "outcome":
        return [outcome] * (len(solution.steps) + 1)
    found = [shares[prefix_key(problem, prefix)] for prefix in solution.prefixes[:-1]]
    return [*(share if settings.soft else float(share > 0) for share in found), outcome]


def labelled_solutions(recipe: RewardModelSettings) -> list[Solution]:
    shares = {row["key"]: row["share"] for row in read_rows(recipe.folder.root / LABELS)}
    solutions = training_solutions(recipe)
    found = ((each, _labels(each, recipe, shares)) for each in solutions)
    labelled = [replace(each, labels=tuple(labels)) for each, labels in found if labels]
    if not labelled:
        raise UserError(
            f"{recipe.reward_model.data} gives no solution to learn from. Exact labels need "
            "reasoning in one of our own formats; for other text, set reward_model.labels=rollouts."
        )
    if unread := len(solutions) - len(labelled):
        warn(f"Left out {plural(unread, 'solution')} that the step checker cannot read.")
    outcomes = {solution.labels[-1] for solution in labelled}
    if outcomes == {1} and recipe.reward_model.labels == "outcome":
        raise UserError(
            f"Every solution in {recipe.reward_model.data} is right, so a reward model would learn "
            "to pass anything. Add wrong ones, as a collect stage does with collect.correct=false."
        )
    if outcomes == {1}:
        warn("Every solution is right. To keep wrong ones, set collect.correct=false.")
    elif outcomes == {0}:
        warn("Every solution is wrong. Collect them from a stronger model, or on easier problems.")
    return labelled
