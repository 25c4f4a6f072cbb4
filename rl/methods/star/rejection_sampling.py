"""The stage kind `collect`: rejection sampling of the training problems, into SFT data.

Sampling is an evaluation, so it resumes, spreads over ranks and runs on every backend.
"""

from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import replace
from difflib import SequenceMatcher

from rl.core.console import say
from rl.core.loops import has_loop
from rl.core.ranks import on_first_rank
from rl.core.store.files import Json, write_rows
from rl.core.store.layout import read_record
from rl.core.store.records import note
from rl.core.store.samples import SampleRow, read_samples
from rl.core.types import Problem, UserError, stable_hash
from rl.evaluation.checks import check_evaluation
from rl.evaluation.evaluator import Evaluator
from rl.evaluation.spec import EvalSpec, check_training_problems
from rl.methods.scratchpads import can_examine, examine, reasoning_of
from rl.methods.star.settings import Collect, CollectSettings
from rl.methods.test_time.revise import IN_CONTEXT, revision_prompt
from rl.methods.test_time.settings import SearchKeys
from rl.rewards.shaping import language_consistency
from rl.sampling.prompts import choose_format, distinct_training_problems
from rl.training.kinds import Kind

LEAST_IN_ONE_SCRIPT = 0.9


def _fault(
    row: SampleRow, response: str, problem: Problem, wanted: Collect, hinted: bool
) -> str | None:
    if (wanted.correct or hinted) and not row.correct:
        return "wrong"
    if hinted and not reasoning_of(response).strip():
        return "a mere echo of the hint"
    if wanted.readable:
        if row.finish != "stop" or not response.strip():
            return "unfinished"
        if has_loop(response):
            return "looping"
        if language_consistency(response, problem.question) < LEAST_IN_ONE_SCRIPT:
            return "in mixed scripts"
    if wanted.sound and not ((checked := examine(problem.question, response)) and checked.sound):
        return "unsound"
    return None


def _revision(spec: EvalSpec, record: Json, problem: Problem, wrong: list[str], right: str) -> Json:
    """As in Snell et al.: 0 to 4 wrong attempts, the last of them the most like the right one."""
    count = stable_hash(spec.seed, problem.id, right) % (IN_CONTEXT + 1)
    alike = sorted(dict.fromkeys(wrong), key=lambda text: SequenceMatcher(a=text, b=right).ratio())
    prompt_format = choose_format(spec, has_chat_template=record["prompt"]["style"] == "chat")
    attempts = alike[-count:] if count else []
    prompt = revision_prompt(
        prompt_format.render(problem),
        attempts,
        spec.strategy.keys_of(SearchKeys).revise_text,
        problem.opening,
    )
    if isinstance(prompt, str):
        return {"problem_id": problem.id, "prompt": prompt, "completion": right}
    reply = {"role": "assistant", "content": right}
    return {"problem_id": problem.id, "messages": [*prompt, reply]}


@on_first_rank
def _filter(spec: EvalSpec, wanted: Collect) -> tuple[list[Json], Counter[str]]:
    """The examples, and how many samples met each fate."""
    hinted = spec.hint is not None
    problems, record = {p.id: p for p in spec.problems}, read_record(spec.folder.record)
    passed: dict[str, list[tuple[int, str]]] = defaultdict(list)
    wrong: dict[str, dict[int, str]] = defaultdict(dict)
    inserted: dict[str, Json] = {}  # by response
    fates: Counter[str] = Counter()
    for row in read_samples(spec.folder.samples):
        problem = problems[row.problem_id]
        # The record's tag is that of the first prompt, and opening words differ between problems.
        opened = "" if problem.opening or spec.problems[0].opening else record["opened_tag"]
        response = opened + row.text
        if wanted.revisions and not row.correct and row.finish == "stop":
            wrong[problem.id][row.sample] = row.text
        if fault := _fault(row, response, problem, wanted, hinted):
            fates[fault] += 1
        else:
            passed[problem.id].append((row.sample, response))
            if places := row.extra.get("inserted"):
                shift = len(opened)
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
            return (_revision(spec, record, problem, earlier, response) for response in kept)
        asked = list(problem.chat) or problem.text
        about = {"problem_id": problem.id, "problem": asked, "gold": problem.gold}
        return (about | {"response": r, "hinted": hinted} | inserted.get(r, {}) for r in kept)

    return [row for problem in spec.problems for row in examples(problem)], +fates


def _listed(fates: Counter[str]) -> str:
    return ", ".join(f"{count} {fate}" for fate, count in fates.most_common())


def _check(runs: Sequence[CollectSettings]) -> None:
    for run in runs:
        check_evaluation(run, after_training=False)
    check_training_problems(runs)
    for run in runs:
        if run.collect.sound and not any(
            can_examine(p.question) for p in run.task.problems("train")
        ):
            raise UserError(
                "collect.sound would keep no sample, because the step checker cannot read "
                "this task's problems. Set collect.sound=false."
            )


def _make(settings: CollectSettings, evaluator: Evaluator) -> None:
    wanted, run = settings.collect, settings.folder
    problems = distinct_training_problems(settings)[settings.prompt.shots :][: wanted.problems]
    spec = EvalSpec.of(settings, "collect", problems=problems).at_temperature(wanted.temperature)
    spec = replace(spec, split="train", max_problems=wanted.problems, samples=wanted.samples)
    evaluator.finish(spec, run)
    rows, fates = _filter(spec, wanted)
    counts = {"samples": dict(fates)}
    say(f"Of the samples: {_listed(fates)}.")
    solved = {row["problem_id"] for row in rows}
    if wanted.hint and (failed := [p for p in problems if p.id not in solved]):
        spec = spec.named("hinted", problems=failed, hint=wanted.hint)
        evaluator.finish(spec, run)
        more, hinted_fates = _filter(spec, wanted)
        rows, counts["hinted"] = rows + more, dict(hinted_fates)
        say(f"Of the hinted samples: {_listed(hinted_fates)}.")
    if not rows:
        raise UserError(
            f"No sample in {run.eval('collect').samples} is kept ({_listed(fates)}). "
            "Raise collect.samples, relax a filter of collect, or use easier problems."
        )
    note(run, {"collected": counts})
    on_first_rank(write_rows)(run.data, rows)


COLLECT = Kind(
    "data",
    CollectSettings,
    _make,
    check=_check,
    writes_for=lambda settings: ["revise"] if settings.collect.revisions else [],
)
