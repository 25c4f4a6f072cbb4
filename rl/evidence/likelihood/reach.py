"""Reach: how likely the base itself was to write the trained model's correct samples."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field

import numpy as np

from rl.core.console import progress
from rl.core.ranks import distributed_map, on_first_rank
from rl.core.store.files import append_rows, drop_torn_line, read_rows
from rl.core.store.layout import EvalFolder
from rl.core.store.samples import SampleIndex, SampleRow
from rl.core.types import Problem, Sampler, ScoreRequest, Tokens
from rl.evaluation.spec import EvalSpec
from rl.evidence.likelihood.rows import REACH, ReachRow

SAMPLES_FOR_PERPLEXITY = 16
PROBLEMS_IN_BATCH = 16


@dataclass(frozen=True)
class _Paths:
    """The token sequences of one problem that the base will score."""

    problem: Problem
    prompt: Tokens
    base: list[Tokens]
    trained: list[Tokens]
    new: list[Tokens] = field(default_factory=list)  # all distinct right ones, if the base had none


@on_first_rank
def _is_measured(trained: EvalFolder, samples: int) -> bool:
    rows = list(read_rows(REACH.path(trained)))
    problems = sum(1 for _ in read_rows(trained.problems))
    return len(rows) == problems and all(row["samples"] == samples for row in rows)


def _choose(
    problem: Problem, prompt: Tokens, base: list[SampleRow], trained: list[SampleRow]
) -> _Paths:
    right = [row.token_ids for row in trained if row.correct]
    own = [row.token_ids for row in base[:SAMPLES_FOR_PERPLEXITY]]
    new = [] if any(row.correct for row in base) else sorted(set(right))
    return _Paths(problem, prompt, own, right[:SAMPLES_FOR_PERPLEXITY], new)


def _score(
    batch: Sequence[_Paths], sampler: Sampler, temperature: float, samples: int
) -> Iterator[ReachRow]:
    asked = [ScoreRequest(p.prompt, tokens) for p in batch for tokens in (*p.base, *p.trained)]
    asked += [ScoreRequest(p.prompt, tokens, temperature) for p in batch for tokens in p.new]
    distinct = list(dict.fromkeys(asked))
    logprob = dict(zip(distinct, map(sum, sampler.score(distinct)), strict=True))

    def perplexities(prompt: Tokens, paths: list[Tokens]) -> list[float]:
        return [
            round(math.exp(-logprob[ScoreRequest(prompt, path)] / len(path)), 4) for path in paths
        ]

    for p in batch:
        # Each path runs to its stop, so no two overlap and their probabilities add up.
        masses = [logprob[ScoreRequest(p.prompt, tokens, temperature)] for tokens in p.new]
        yield {
            "problem_id": p.problem.id,
            "temperature": temperature,
            "base_perplexity": perplexities(p.prompt, p.base),
            "trained_perplexity": perplexities(p.prompt, p.trained),
            "paths": len(masses),
            "log_mass": float(np.logaddexp.reduce(masses)) if masses else None,
            "samples": samples,
        }


@on_first_rank
def _problems_done(trained: EvalFolder, samples: int) -> int:
    path = REACH.path(trained)
    drop_torn_line(path)
    if any(row["samples"] != samples for row in read_rows(path)):
        path.unlink()  # the evaluation was topped up
    return sum(1 for _ in read_rows(path))


def measure_reach(base: EvalSpec, trained: EvalSpec) -> None:
    """The scores are stored with the trained model's evaluation."""
    if _is_measured(trained.folder, base.samples):
        return
    sampler = base.backend.local(base.model)
    harness = base.harness(sampler)
    problems = harness.that_fit(base.problems, base.max_problems)
    done = _problems_done(trained.folder, base.samples)
    before, after = SampleIndex(base.folder.samples), SampleIndex(trained.folder.samples)

    def score(start: int) -> list[ReachRow]:
        batch = [
            _choose(p, harness.prompt(p).tokens, before.rows(p.id), after.rows(p.id))
            for p in problems[start : start + PROBLEMS_IN_BATCH]
        ]
        return list(_score(batch, sampler, base.decoding.temperature or 1.0, base.samples))

    with progress("Scoring reach", "problems", done, len(problems)) as show:
        for rows in distributed_map(score, range(done, len(problems), PROBLEMS_IN_BATCH)):
            on_first_rank(append_rows)(REACH.path(trained.folder), rows)
            done += len(rows)
            show(done, "under the base")
