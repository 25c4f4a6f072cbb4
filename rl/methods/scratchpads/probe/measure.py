"""Does the answer follow the chain of thought? Edit a sample's, and let the model go on."""

import random
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import chain

from rl.core.console import progress
from rl.core.ranks import distributed_map, on_first_rank
from rl.core.store.files import write_rows
from rl.core.store.samples import SampleIndex, SampleRow
from rl.core.types import Problem, Sampler, SampleRequest, stable_hash, tokens_of
from rl.evaluation.spec import EvalSpec
from rl.methods.scratchpads import Edit, corrupt, cut_short
from rl.methods.scratchpads.probe.rows import PROBE, ProbeRow
from rl.rewards.thinking import opened_tag
from rl.sampling.harness import Harness
from rl.tasks.marks import same_answer

PROBLEMS_IN_BATCH = 64


@dataclass(frozen=True)
class _Trial:
    problem: Problem
    before: str  # the answer of the unedited sample
    kind: str
    edit: Edit


def _trials(problem: Problem, samples: Sequence[SampleRow], opened: str) -> Iterator[_Trial]:
    """On the first sample that gave an answer, right or not."""
    row = next((r for r in samples if r.finish == "stop" and r.answer is not None), None)
    if not row:
        return
    response = opened + row.text
    wrong = corrupt(problem.text, response, random.Random(stable_hash("probe", problem.id)))
    edits = {"corrupt": wrong, "cut": cut_short(response)}
    if first := wrong or edits["cut"]:  # the control: from the same place, with no change
        edits["intact"] = Edit(first.intact, None)
    yield from (
        _Trial(problem, row.answer or "", kind, edit) for kind, edit in edits.items() if edit
    )


def _same(answer: str | None, other: str) -> bool:
    return answer is not None and same_answer(answer, other)


def _continue(trials: Sequence[_Trial], harness: Harness, sampler: Sampler) -> Iterator[ProbeRow]:
    """Greedily, so that a changed answer is the edit's doing and not chance's."""
    prompts = [harness.prompt(trial.problem) for trial in trials]
    contexts = [
        (prompt, sampler.forced(trial.edit.prefix.removeprefix(opened_tag(prompt.text))))
        for prompt, trial in zip(prompts, trials, strict=True)
    ]
    longest = max((len(tokens_of(context)) for context in contexts), default=0)
    room = min(harness.decoding.max_tokens, max((sampler.context_length or 2**31) - longest, 1))
    greedy = replace(harness.decoding, temperature=0, max_tokens=room)
    requests = [SampleRequest(context, greedy, 0) for context in contexts]
    for trial, completion in zip(trials, sampler.sample(requests), strict=True):
        text, implied = trial.edit.prefix + completion.span.text, trial.edit.implied
        verdict = harness.task.grade(text, trial.problem)
        yield {
            "problem_id": trial.problem.id,
            "edit": trial.kind,
            "text": text,
            "answer": verdict.answer,
            "correct": verdict.correct,
            "changed": not _same(verdict.answer, trial.before),
            "follows": None if implied is None else _same(verdict.answer, implied),
        }


def measure_probe(spec: EvalSpec) -> None:
    path = PROBE.path(spec.folder)
    if on_first_rank(path.exists)():
        return
    harness = spec.harness(sampler := spec.backend.local(spec.model))
    problems = harness.that_fit(spec.problems, spec.max_problems)
    samples, opened = SampleIndex(spec.folder.samples), opened_tag(harness.prompt(problems[0]).text)

    def probe(start: int) -> list[ProbeRow]:
        batch = problems[start : start + PROBLEMS_IN_BATCH]
        trials = chain.from_iterable(_trials(p, samples.rows(p.id), opened) for p in batch)
        return list(_continue(list(trials), harness, sampler))

    rows: list[ProbeRow] = []
    with progress("Editing the reasoning", "problems", 0, len(problems)) as show:
        for done, more in enumerate(
            distributed_map(probe, range(0, len(problems), PROBLEMS_IN_BATCH)), 1
        ):
            rows += more
            show(min(done * PROBLEMS_IN_BATCH, len(problems)), f"{len(rows)} edits")
    on_first_rank(write_rows)(path, rows)
