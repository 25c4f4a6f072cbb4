"""The evaluation stage: n graded samples of each problem, appended to disk as they finish."""

from collections.abc import Iterator, Sequence
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

from rewards.thinking import opened_tag
from rl.config.recipe import Recipe
from rl.console import progress, say, warn
from rl.core import Problem, Sampler, UserError, stable_hash
from rl.engine.memory import release_free_pages
from rl.harness import Graded, Harness, eval_harness, with_strategy
from rl.ranks import distributed_map, on_first_rank
from rl.runs.files import Json, append_rows, drop_torn_line, read_rows, write_json, write_rows
from rl.runs.layout import FORMAT, EvalFolder, RunFolder, read_record
from rl.runs.records import describe_differences, differences, versions
from rl.stages.streaming import stream
from rl.tasks.base import GRADING_KEYS
from rl.tasks.puzzles.base import Replayed
from rl.tracking import UNTRACKED, Tracker

SAMPLES_IN_BATCH = 1024
TOKENS_IN_BATCH = 2**18
SEARCH_WAVES = 4  # a search thins out as it goes, so it starts with more than a batch of samples


@dataclass(frozen=True)
class Evaluation:
    """What to sample. `purpose` keeps its random streams apart from every other evaluation's."""

    recipe: Recipe
    model: str
    problems: Sequence[Problem]
    purpose: str
    folder: EvalFolder
    control: Json | None = None  # its kind and label, if it is one
    hint: str | None = None  # a template that shows the answer

    @on_first_rank
    def is_finished(self) -> bool:
        """Known without a model, so that a finished stage costs no loading."""
        if not self.folder.samples.exists():
            return False
        record = read_record(self.folder.record) if self.folder.record.exists() else {}
        if self.control and record.get("asked") != self.recipe.prompt.model_dump():
            return False  # the list of prompts was edited, which `evaluate` will explain
        wanted = sum(1 for _ in read_rows(self.folder.problems)) * self.recipe.eval.samples
        return sum(1 for _ in read_rows(self.folder.samples)) >= wanted


def held_out(recipe: Recipe) -> Sequence[Problem]:
    problems = recipe.task.problems(recipe.eval.split)
    if not problems:
        raise UserError(
            f"No problem of the task falls in the {recipe.eval.split} split. "
            f"Add problems, or name a source for it in task.{recipe.eval.split}."
        )
    return problems


def in_run(
    recipe: Recipe,
    run: RunFolder,
    name: str,
    model: Path | None = None,
    control: Json | None = None,
) -> Evaluation:
    """One of a run's evaluations: of the base, unless `model` is given."""
    return Evaluation(
        recipe, str(model or recipe.start), held_out(recipe), name, run.eval(name), control
    )


def _sample_row(graded: Graded, sample: int) -> Json:
    rollout, verdict = graded.rollout, graded.verdict
    return {
        "problem_id": graded.problem.id,
        "sample": sample,
        "text": rollout.text,
        "correct": verdict.correct,
        "tokens": rollout.generated_tokens,
        "finish": rollout.finish,
        "answer": verdict.answer,
        "reason": verdict.reason,
        "token_ids": rollout.tokens,
        "prompt_tokens": rollout.prompt.length,
        **({"inserted": rollout.inserted} if rollout.inserted else {}),
        **rollout.notes,
        **(verdict.notes(rollout.finish == "length") if isinstance(verdict, Replayed) else {}),
    }


def _claim_folder(job: Evaluation, harness: Harness, problems: Sequence[Problem]) -> None:
    """Record what is sampled here. Samples drawn under other settings are never mixed in."""
    prompt_format, folder = harness.prompt_format, job.folder
    sampling = {k: v for k, v in asdict(harness.decoding).items() if k not in ("pause", "steps")}
    settings: dict[str, Any] = {
        "seed": job.recipe.seed,
        "backend": job.recipe.eval.backend,
        "prompt": {
            "style": prompt_format.style,
            "template": prompt_format.template,
            "system": prompt_format.system,
        },
        "sampling": sampling | {"stop": list(prompt_format.stop)},
        "strategy": job.recipe.strategy.model_dump(mode="json", exclude_defaults=True),
        "grading": {key: getattr(harness.task, key) for key in GRADING_KEYS},
    }
    if job.purpose == "eval":  # within a run, the folder may have moved and its model with it
        settings["model"] = job.model
    rows = [
        {"problem_id": p.id, "problem": p.text, "gold": p.gold, "tags": dict(p.tags)}
        for p in problems
    ]
    if folder.samples.exists():
        earlier = read_record(folder.record) if folder.record.exists() else {}
        if changes := differences({key: earlier.get(key) for key in settings}, settings):
            raise UserError(
                f"{folder.root} holds samples with other settings:{describe_differences(changes)}\n"
                "Set out to a new folder, or put these back."
            )
        stored = list(read_rows(folder.problems))
        if stored != rows[: len(stored)]:
            raise UserError(
                f"{folder.root} holds samples of other problems. Set out to a new folder."
            )
    write_rows(folder.problems, rows)
    about = {
        "samples": job.recipe.eval.samples,
        "opened_tag": opened_tag(harness.prompt(problems[0]).text),
        "asked": job.recipe.prompt.model_dump(),
        "control": job.control,
        "task": job.recipe.task.model_dump(mode="json"),
        "parameters": getattr(harness.sampler, "parameters", None),
        "reward_model_parameters": harness.reward_model and harness.reward_model.parameters,
        "versions": versions(),
    }
    write_json(folder.record, {"format": FORMAT, "model": job.model} | settings | about)


@on_first_rank
def _start(job: Evaluation, harness: Harness, problems: Sequence[Problem]) -> tuple[bytearray, int]:
    """Which samples are on disk, problem after problem, and how many of them are right."""
    _claim_folder(job, harness, problems)
    if drop_torn_line(job.folder.samples):
        warn(f"{job.folder.samples} ended in an unfinished line. That sample is drawn again.")
    n = job.recipe.eval.samples
    place = {problem.id: index * n for index, problem in enumerate(problems)}
    have, right = bytearray(len(problems) * n), 0
    for row in read_rows(job.folder.samples):
        if row["sample"] < n:
            have[place[row["problem_id"]] + row["sample"]] = 1
            right += row["correct"]
    return have, right


def evaluate(job: Evaluation, sampler: Sampler, tracker: Tracker = UNTRACKED) -> None:
    recipe, n = job.recipe, job.recipe.eval.samples
    harness = with_strategy(eval_harness(recipe, sampler, job.hint), recipe.strategy)
    problems = harness.that_fit(job.problems, recipe.eval.problems)
    have, right = _start(job, harness, problems)
    done = sum(have)
    say(f"Sampling {job.model}: {len(problems)} problems x {n}" + f", {done} on disk" * bool(done))

    # Batches are cut the same way on any number of ranks and after any resume, as even rounding
    # could change a draw.
    tokens = max(TOKENS_IN_BATCH, recipe.sampling.batch_tokens or 0)
    size = max(min(SAMPLES_IN_BATCH, tokens // recipe.sampling.max_tokens), 1)
    if (at_once := recipe.strategy.samples_at_once) > 1:
        size = max(size * SEARCH_WAVES // at_once, 1)
    if recipe.eval.backend == "vllm":  # it budgets its own memory, and wants a long queue
        size = SAMPLES_IN_BATCH
    starts = [start for start in range(0, len(have), size) if 0 in have[start : start + size]]
    if starts:
        tracker.start()

    def seed(problem: Problem, sample: int) -> int:
        return stable_hash(recipe.seed, job.purpose, problem.id, sample)

    def from_server() -> Iterator[list[Json]]:
        missing = ((problems[at // n], at % n) for at in range(len(have)) if not have[at])
        jobs = ((p, sample, seed(p, sample)) for p, sample in missing)
        for finished in stream(harness, jobs, recipe.openai.concurrency):
            yield [_sample_row(graded, sample) for graded, sample in finished]

    def draw(start: int) -> list[Json]:
        release_free_pages()
        places = range(start, min(start + size, len(have)))
        missing = [(problems[at // n], at % n) for at in places if not have[at]]
        jobs = [(p, seed(p, sample)) for p, sample in missing]
        return list(map(_sample_row, harness.attempt(jobs), (sample for _, sample in missing)))

    with progress(f"Evaluating {job.purpose}", "samples", done, len(have)) as show:
        for rows in (
            from_server() if recipe.eval.backend == "openai" else distributed_map(draw, starts)
        ):
            on_first_rank(append_rows)(job.folder.samples, rows)
            done, right = done + len(rows), right + sum(row["correct"] for row in rows)
            show(done, f"{right / done:.1%} right")
