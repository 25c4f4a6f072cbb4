"""Monte-Carlo labels (Math-Shepherd): how often the model ends right from each prefix."""

from collections.abc import Sequence
from dataclasses import replace
from statistics import fmean

from rewards.thinking import opened_tag
from rl.config.recipe import Recipe
from rl.console import progress
from rl.core import Problem, RequestGenerator, UserError, stable_hash
from rl.harness import Harness, eval_harness
from rl.lessons.solutions import prefix_key, training_solutions
from rl.ranks import distributed_map, on_first_rank
from rl.runs.files import Json, append_rows, drop_torn_line, read_rows
from rl.runs.layout import RunFolder
from rl.stages.evaluate import SAMPLES_IN_BATCH, Evaluation
from rl.stages.measure import backend
from rl.strategies.scheduler import run_attempts


def _label(
    harness: Harness, recipe: Recipe, problem: Problem, prefix: str
) -> RequestGenerator[Json]:
    key, prompt = prefix_key(problem, prefix), harness.prompt(problem)
    if not prompt.text:
        raise UserError("A chat server cannot complete a solution. Use another prompt.style.")
    ask = harness.ask(problem.text, prompt, stable_hash(recipe.seed, "label", key))
    so_far = prefix.removeprefix(opened_tag(prompt.text))
    # One limit for the whole response, as in evaluation.
    room = harness.decoding.max_tokens - harness.sampler.forced(so_far).length
    request = ask.request(so_far, max_tokens=room)
    turns = range(recipe.reward_model.rollouts)
    endings = yield [replace(request, seed=ask.turn(turn).seed) for turn in turns]
    responses = [ask.response(so_far + ending.span.text) for ending in endings]
    right = {text: recipe.task.grade(text, problem).correct for text in set(responses)}
    return {"key": key, "share": fmean(map(right.__getitem__, responses))}


@on_first_rank
def _done(run: RunFolder) -> set[str]:
    drop_torn_line(run.labels)
    return {row["key"] for row in read_rows(run.labels)}


def label_by_rollouts(recipe: Recipe, run: RunFolder) -> None:
    """Solutions that share a prefix share its label."""
    distinct = {
        prefix_key(solution.problem, prefix): (solution.problem, prefix)
        for solution in training_solutions(recipe)
        for prefix in solution.prefixes[:-1]
    }
    keys, done = list(distinct), _done(run)
    size = max(4 * SAMPLES_IN_BATCH // recipe.reward_model.rollouts, 1)
    whole = (keys[start : start + size] for start in range(0, len(keys), size))
    if not (batches := [batch for batch in whole if not done.issuperset(batch)]):
        return
    with backend(Evaluation(recipe, recipe.start, (), "label", run.eval("label"))) as sampler:
        harness, count = eval_harness(recipe, sampler), len(done)

        def label(batch: Sequence[str]) -> list[Json]:
            missing = [distinct[key] for key in batch if key not in done]
            return run_attempts([_label(harness, recipe, *each) for each in missing], sampler)

        with progress("Completing prefixes", "prefixes", count, len(keys)) as show:
            for rows in distributed_map(label, batches):
                on_first_rank(append_rows)(run.labels, rows)
                count += len(rows)
                show(count, f"{fmean(row['share'] for row in rows):.1%} right")
