"""Draws n graded samples of each problem, and appends them to disk as they finish."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from concurrent.futures import FIRST_COMPLETED, Future, ThreadPoolExecutor, wait
from dataclasses import dataclass
from functools import partial
from itertools import chain, groupby, islice
from operator import itemgetter

from rl.core.console import plural, progress, say, warn
from rl.core.markup import opening_in_markup
from rl.core.ranks import WORLD, on_first_rank
from rl.core.store.evaluations import move_aside
from rl.core.store.files import Json, drop_torn_line, read_rows, write_json, write_rows
from rl.core.store.migration import FORMAT
from rl.core.store.records import versions
from rl.core.store.samples import SampleRow, append_samples, read_samples
from rl.core.tracking import UNTRACKED, Tracker
from rl.core.types import Problem, Rollout, Sampler, stable_hash
from rl.evaluation.identity import record_of
from rl.evaluation.refresh import is_finished, refresh, verdict_notes
from rl.evaluation.shares import map_in_shares
from rl.evaluation.spec import EvalSpec
from rl.rewards.thinking import CLOSING, OPENING, opened_marker, opened_tag
from rl.rewards.verdict import VERSION
from rl.sampling.engine.memory import release_free_pages
from rl.sampling.harness import Graded, Harness, with_strategy
from rl.sampling.prompts import is_templated

SAMPLES_IN_BATCH = 1024
SAMPLES_IN_GPU_BATCH = 4096  # a GPU is nearly idle while a batch's longest samples finish
TOKENS_IN_BATCH = 2**18
TOKENS_IN_GPU_BATCH = 2**24  # so that a batch of long responses is saved in minutes, not hours
SEARCH_SURPLUS = 4  # a search thins out as it goes, so it starts with this many batches of samples


def _needs_more_than_gold(problem: Problem) -> bool:
    """Returns whether grading reads the problem's options, or the assistant's opening words."""
    opening = opening_in_markup(problem.text) if is_templated(problem) else problem.opening
    return bool(problem.options or OPENING.sub("", CLOSING.sub("", opening)).strip())


Draw = tuple[Problem, int, int]  # the problem, the sample's number and its seed


def _sample_row(graded: Graded, sample: int) -> SampleRow:
    rollout, verdict = graded.rollout, graded.verdict
    extra: Json = {}
    if rollout.inserted:
        extra["inserted"] = rollout.inserted
    extra |= rollout.notes
    extra |= verdict_notes(verdict, rollout.finish == "length")
    return SampleRow(
        problem_id=graded.problem.id,
        sample=sample,
        text=rollout.text,
        correct=verdict.correct,
        tokens=rollout.generated_tokens,
        finish=rollout.finish,
        answer=verdict.answer,
        reason=verdict.reason,
        token_ids=rollout.tokens,
        prompt_tokens=extra.pop("prompt_tokens", rollout.prompt.length),
        extra=extra,
    )


def _claim_folder(spec: EvalSpec, harness: Harness, problems: Sequence[Problem]) -> None:
    """Records what is sampled here, so that samples of another evaluation are never mixed in."""
    folder, has_chat_template = spec.folder, harness.sampler.has_chat_template
    refresh(spec, has_chat_template=has_chat_template)
    rows = [
        {"problem_id": p.id, "problem": p.text, "gold": p.gold, "tags": dict(p.tags)}
        for p in problems
    ]
    stored = list(read_rows(folder.problems)) if folder.samples.exists() else []
    asked = itemgetter("problem_id", "problem", "gold")  # tags only group the results
    if list(map(asked, stored)) != list(map(asked, rows[: len(stored)])):
        move_aside(folder, "holds samples of problems that no longer fit", spec.is_alone)
    write_rows(folder.problems, rows)
    reached = [problem.id for problem in spec.problems].index(problems[-1].id) + 1
    is_cut_by_cap = len(problems) == spec.max_problems
    prompt = harness.prompt(problems[0]).text
    about = {
        "samples": spec.samples,
        "opened_tag": opened_tag(prompt),
        "thinking": {
            "markers": harness.thinking,
            "opened": opened_marker(prompt, harness.thinking),
        },
        "verifiers": [VERSION],
        # The problems that overran the model's context, before the last one sampled and after it.
        "left_out": reached - len(problems),
        "left_out_at_end": 0 if is_cut_by_cap else len(spec.problems) - reached,
        "asked": spec.prompt.model_dump(),
        "control": spec.control,
        "task": spec.task.model_dump(mode="json"),
        "task_label": spec.grader.label,
        "parameters": harness.sampler.parameters,
        "reward_model_parameters": harness.reward_model and harness.reward_model.parameters,
        "versions": versions(),
    }
    if any(map(_needs_more_than_gold, problems)):
        about["needs_more_than_gold"] = True
    write_json(folder.record, {"format": FORMAT} | record_of(spec, has_chat_template) | about)


@on_first_rank
def _start(spec: EvalSpec, harness: Harness, problems: Sequence[Problem]) -> tuple[bytearray, int]:
    """Claims the folder. Returns a flag for each sample on disk, and how many are correct.

    The flags run problem after problem, with `spec.samples` of them for each.
    """
    _claim_folder(spec, harness, problems)
    if drop_torn_line(spec.folder.samples):
        warn(f"{spec.folder.samples} ended in an unfinished line. That sample is drawn again.")
    place = {problem.id: index * spec.samples for index, problem in enumerate(problems)}
    have = bytearray(len(problems) * spec.samples)
    correct = 0
    for row in read_samples(spec.folder.samples):
        if row.sample < spec.samples:
            have[place[row.problem_id] + row.sample] = 1
            correct += row.correct
    return have, correct


def batch_size(spec: EvalSpec, sampler: Sampler) -> int:
    """Returns the most samples that one rank draws at once. It is the same after any resume."""
    if sampler.schedules_itself:
        size = min(SAMPLES_IN_GPU_BATCH, TOKENS_IN_GPU_BATCH // spec.sampling.max_tokens)
        return max(size // spec.strategy.samples_at_once, 1)
    tokens = max(TOKENS_IN_BATCH, spec.sampling.batch_tokens or 0)
    size = max(min(SAMPLES_IN_BATCH, tokens // spec.sampling.max_tokens), 1)
    at_once = spec.strategy.samples_at_once
    return max(size * SEARCH_SURPLUS // at_once, 1) if at_once > 1 else size


def _as_finished(harness: Harness, draws: Iterator[Draw], width: int) -> Iterator[list[SampleRow]]:
    """Yields a server's samples as they finish, with up to `width` requests in flight."""
    pool = ThreadPoolExecutor(width)
    flying: dict[Future[list[Rollout]], Draw] = {}
    failure: BaseException | None = None
    try:
        while True:
            # After a failure nothing new starts, but what is in flight is paid for, and is kept.
            for problem, sample, seed in islice(draws, 0 if failure else width - len(flying)):
                flying[pool.submit(harness.roll_out, [(problem, seed)])] = problem, sample, seed
            if not flying:
                break
            jobs, samples, rollouts = [], [], []
            # With no timeout, a signal that lands on another thread would not be seen.
            for future in wait(flying, 0.2, FIRST_COMPLETED).done:
                problem, sample, seed = flying.pop(future)
                error = future.exception()
                if error:
                    failure = failure or error
                else:
                    jobs.append((problem, seed))
                    samples.append(sample)
                    rollouts += future.result()
            if jobs:
                yield list(map(_sample_row, harness.grade_all(jobs, rollouts), samples))
    finally:
        pool.shutdown(wait=False)  # closing the sampler is what frees its threads
    if failure:
        raise failure


@dataclass(frozen=True, eq=False)
class Workload:
    """What draws and grades samples for the folder of one evaluation."""

    spec: EvalSpec
    harness: Harness

    def in_batches(self, draws: Sequence[Draw]) -> list[Sequence[Draw]]:
        size = batch_size(self.spec, self.harness.sampler)
        return [draws[start : start + size] for start in range(0, len(draws), size)]

    def draw(self, draws: Sequence[Draw]) -> list[SampleRow]:
        release_free_pages()
        graded = self.harness.attempt([(problem, seed) for problem, _, seed in draws])
        samples = [sample for _, sample, _ in draws]
        return list(map(_sample_row, graded, samples))


Batches = Mapping[Workload, Iterable[Sequence[Draw]]]


def _on_all_ranks(draws: Batches) -> Iterator[tuple[Workload, list[SampleRow]]]:
    """Takes as many batches at a time as there are ranks, and shares their samples out evenly."""

    def draw(share: Sequence[tuple[Workload, Draw]]) -> list[SampleRow]:
        rows = []
        for workload, own in groupby(share, key=itemgetter(0)):
            rows += workload.draw([each for _, each in own])
        return rows

    def all_batches() -> Iterator[tuple[Workload, Sequence[Draw]]]:
        for workload, own in draws.items():
            for batch in own:
                yield workload, batch

    batches = all_batches()
    while taken := list(islice(batches, WORLD)):
        together: list[tuple[Workload, Draw]] = []
        for workload, batch in taken:
            together += [(workload, each) for each in batch]
        rows = iter(map_in_shares(draw, together))
        for workload, batch in taken:
            yield workload, list(islice(rows, len(batch)))


def _on_a_server(draws: Batches, concurrency: int) -> Iterator[tuple[Workload, list[SampleRow]]]:
    """Yields a server's samples. Rank 0 alone asks, so that `concurrency` bounds the load."""
    for workload, own in draws.items():
        source = _as_finished(workload.harness, chain.from_iterable(own), concurrency)
        next_rows = on_first_rank(partial(next, source, []))
        for rows in iter(next_rows, []):  # until the source has no more
            yield workload, rows


def draw_all(draws: Batches, sampler: Sampler) -> Iterator[list[SampleRow]]:
    """Yields the samples, on every rank, as they reach the disk."""
    width = sampler.concurrency
    for workload, rows in _on_a_server(draws, width) if width else _on_all_ranks(draws):
        on_first_rank(append_samples)(workload.spec.folder.samples, rows)
        yield rows


class _Sampling:
    """An evaluation whose folder is claimed, with the samples that it still lacks."""

    def __init__(self, spec: EvalSpec, sampler: Sampler):
        spec.task.check_answers(spec.split, "an evaluation", f"name others in task.{spec.split}")
        self.spec = spec
        self.harness = with_strategy(spec.harness(sampler), spec.strategy)
        self.problems = self.harness.that_fit(spec.problems, spec.max_problems)
        self.have, self.correct = _start(spec, self.harness, self.problems)

    def missing(self) -> Iterator[list[Draw]]:
        """Yields the draws that the folder lacks, in batches.

        The batches have the same edges after any resume, so that rounding is the same too.
        """
        spec = self.spec
        size = batch_size(spec, self.harness.sampler)
        for start in range(0, len(self.have), size):
            batch = []
            for at in range(start, min(start + size, len(self.have))):
                if not self.have[at]:
                    problem, sample = self.problems[at // spec.samples], at % spec.samples
                    seed = stable_hash(spec.seed, spec.purpose, problem.id, sample)
                    batch.append((problem, sample, seed))
            if batch:
                yield batch


def _draw_missing(samplings: Sequence[_Sampling], sampler: Sampler, title: str) -> None:
    done = sum(sum(sampling.have) for sampling in samplings)
    total = sum(len(sampling.have) for sampling in samplings)
    correct = sum(sampling.correct for sampling in samplings)
    draws = {Workload(each.spec, each.harness): each.missing() for each in samplings}
    with progress(title, "samples", done, total) as show:
        for rows in draw_all(draws, sampler):
            done += len(rows)
            correct += sum(row.correct for row in rows)
            show(done, f"{correct / done:.1%} right")


def evaluate(spec: EvalSpec, sampler: Sampler, tracker: Tracker = UNTRACKED) -> None:
    """Draws the samples that the folder of `spec` lacks."""
    sampling = _Sampling(spec, sampler)
    done = sum(sampling.have)
    on_disk = f", {done} on disk" if done else ""
    count = plural(len(sampling.problems), "problem")
    say(f"Sampling {spec.model}: {count} x {spec.samples}{on_disk}")
    if done < len(sampling.have):
        tracker.start()
    _draw_missing([sampling], sampler, f"Evaluating {spec.purpose}")


def evaluate_together(specs: Sequence[EvalSpec], sampler: Sampler, title: str) -> None:
    """Finishes several small evaluations of one model, which the ranks take side by side."""
    unfinished = [_Sampling(spec, sampler) for spec in specs if not is_finished(spec)]
    if unfinished:
        _draw_missing(unfinished, sampler, title)
