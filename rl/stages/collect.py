"""The collect stage: rejection sampling of the training problems, into a file of examples.

Sampling is an evaluation, so it resumes, spreads over ranks and runs on every backend.
"""

from collections import Counter, defaultdict
from collections.abc import Callable, Iterator
from dataclasses import replace
from difflib import SequenceMatcher

from rewards.shaping import language_consistency
from rl.config.recipe import Recipe
from rl.config.sft import Collect
from rl.console import say
from rl.core import Problem, UserError, stable_hash
from rl.prompts import choose_format, distinct_training_problems
from rl.ranks import on_first_rank
from rl.runs.files import Json, read_rows, write_rows
from rl.runs.layout import RunFolder, read_record
from rl.stages.evaluate import Evaluation
from rl.stages.folder import note
from rl.strategies.revise import IN_CONTEXT, revision_prompt
from rl.traces import examine, has_loop, reasoning_of

LEAST_IN_ONE_SCRIPT = 0.9


def _fault(row: Json, response: str, problem: Problem, wanted: Collect, hinted: bool) -> str | None:
    if (wanted.correct or hinted) and not row["correct"]:
        return "wrong"
    if hinted and not reasoning_of(response).strip():
        return "a mere echo of the hint"
    if wanted.readable:
        if row["finish"] != "stop" or not response.strip():
            return "unfinished"
        if has_loop(response):
            return "looping"
        if language_consistency(response, problem.text) < LEAST_IN_ONE_SCRIPT:
            return "in mixed scripts"
    if wanted.sound and not ((checked := examine(problem.text, response)) and checked.sound):
        return "unsound"
    return None


def _revision(
    job: Evaluation, record: Json, problem: Problem, wrong: list[str], right: str
) -> Json:
    """As in Snell et al.: 0 to 4 wrong attempts, the last of them the most like the right one."""
    count = stable_hash(job.recipe.seed, problem.id, right) % (IN_CONTEXT + 1)
    alike = sorted(dict.fromkeys(wrong), key=lambda text: SequenceMatcher(a=text, b=right).ratio())
    prompt_format = choose_format(job.recipe, has_chat_template=record["prompt"]["style"] == "chat")
    attempts = alike[-count:] if count else []
    prompt = revision_prompt(
        prompt_format.render(problem), attempts, job.recipe.strategy.revise_text
    )
    if isinstance(prompt, str):
        return {"problem_id": problem.id, "prompt": prompt, "completion": right}
    reply = {"role": "assistant", "content": right}
    return {"problem_id": problem.id, "messages": [*prompt, reply]}


@on_first_rank
def _sift(job: Evaluation) -> tuple[list[Json], Counter[str]]:
    """The examples, and how many samples met each fate."""
    wanted, hinted = job.recipe.collect, job.hint is not None
    problems, record = {p.id: p for p in job.problems}, read_record(job.folder.record)
    passed: dict[str, list[tuple[int, str]]] = defaultdict(list)
    wrong: dict[str, dict[int, str]] = defaultdict(dict)
    inserted: dict[str, Json] = {}  # by response
    fates: Counter[str] = Counter()
    for row in read_rows(job.folder.samples):
        response, problem = record["opened_tag"] + row["text"], problems[row["problem_id"]]
        if wanted.revisions and not row["correct"] and row["finish"] == "stop":
            wrong[problem.id][row["sample"]] = row["text"]
        if fault := _fault(row, response, problem, wanted, hinted):
            fates[fault] += 1
        else:
            passed[problem.id].append((row["sample"], response))
            if places := row.get("inserted"):
                shift = len(record["opened_tag"])
                inserted[response] = {"inserted": [[a + shift, b + shift] for a, b in places]}

    def examples(problem: Problem) -> Iterator[Json]:
        # By number, as a server finishes short samples first.
        distinct: dict[str, str] = {}
        for _, response in sorted(passed[problem.id]):
            distinct.setdefault("".join(response.split()), response)
        kept = list(distinct.values())[: wanted.keep]
        fates.update(duplicate=len(passed[problem.id]) - len(distinct))
        fates.update(surplus=len(distinct) - len(kept), kept=len(kept))
        if wanted.revisions:
            earlier = [text for _, text in sorted(wrong[problem.id].items())]
            return (_revision(job, record, problem, earlier, response) for response in kept)
        about = {"problem_id": problem.id, "problem": problem.text, "gold": problem.gold}
        return (about | {"response": r, "hinted": hinted} | inserted.get(r, {}) for r in kept)

    return [row for problem in job.problems for row in examples(problem)], +fates


def _listed(fates: Counter[str]) -> str:
    return ", ".join(f"{count} {fate}" for fate, count in fates.most_common())


def collect_stage(recipe: Recipe, run: RunFolder, sample: Callable[[Evaluation], None]) -> None:
    wanted = recipe.collect
    problems = distinct_training_problems(recipe)[recipe.prompt.shots :][: wanted.problems]
    drawing = wanted.model_dump(include={"problems", "samples", "temperature"}) | {"split": "train"}
    recipe = recipe.model_copy(update={"eval": recipe.eval.model_copy(update=drawing)})
    job = Evaluation(recipe, recipe.start, problems, "collect", run.eval("collect"))
    sample(job)
    rows, fates = _sift(job)
    counts = {"samples": dict(fates)}
    say(f"Of the samples: {_listed(fates)}.")
    solved = {row["problem_id"] for row in rows}
    if wanted.hint and (failed := [p for p in problems if p.id not in solved]):
        folder = run.eval("hinted")
        job = replace(job, problems=failed, purpose="hinted", folder=folder, hint=wanted.hint)
        sample(job)
        more, hinted_fates = _sift(job)
        rows, counts["hinted"] = rows + more, dict(hinted_fates)
        say(f"Of the hinted samples: {_listed(hinted_fates)}.")
    if not rows:
        raise UserError(
            f"No sample in {run.eval('collect').samples} is kept ({_listed(fates)}). "
            "Raise collect.samples, relax a filter of collect, or use easier problems."
        )
    note(run, {"collected": counts})
    on_first_rank(write_rows)(run.data, rows)
