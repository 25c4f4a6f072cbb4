"""For long responses: the base's chance on each problem by importance sampling, and more samples
of the base where only the trained model succeeded."""

import math
from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from rl.analysis.importance import log_terms
from rl.backends.text import vocabulary_hash
from rl.console import progress, warn
from rl.core import Problem, Tokens
from rl.evaluation.sampling import evaluate
from rl.evaluation.spec import EvalSpec, shared_problems
from rl.ranks import distributed_map, on_first_rank
from rl.runs.files import Json, append_rows, drop_torn_line, read_rows, remove, write_rows
from rl.runs.samples import SampleIndex, read_samples

PROBLEMS_IN_BATCH = 4
EXTRA_KEYS = ("extra_samples", "extra_correct")


@dataclass(frozen=True)
class _Scored:
    """One problem's distinct right responses, under one of the models."""

    logprobs: list[float]
    samples: int  # that this model drew
    vocabulary: int  # a hash


@on_first_rank
def _rows_done(path: Path, problems: Sequence[Problem], samples: int) -> list[Json]:
    drop_torn_line(path)
    rows = list(read_rows(path))
    planned = [(problem.id, samples) for problem in problems[: len(rows)]]
    if [(row["problem_id"], row["samples"]) for row in rows] != planned:
        path.unlink()  # the evaluations were topped up
        return []
    return rows


def _score_under(
    spec: EvalSpec,
    other: EvalSpec,
    problems: Sequence[Problem],
    path: Path,
    to_row: Callable[[Problem, _Scored], Json],
) -> list[Json]:
    """Fills `path` with a row for each problem. The model is loaded only for as long as this."""
    rows = _rows_done(path, problems, spec.samples)
    if len(rows) == len(problems):
        return rows
    from rl.evaluation.cut_scoring import response_logprobs

    harness = spec.harness(sampler := spec.backend.local(spec.model))
    own, others = SampleIndex(spec.folder.samples), SampleIndex(other.folder.samples)
    vocabulary = vocabulary_hash(sampler.codec.tokenizer)
    size = sampler.model.get_input_embeddings().num_embeddings

    def score(problem: Problem) -> Json:
        samples = own.rows(problem.id)
        drawn = {row.token_ids for row in samples if row.correct}
        right: set[Tokens] = drawn | {r.token_ids for r in others.rows(problem.id) if r.correct}
        # A model cannot write a token that it lacks.
        known = [tokens for tokens in sorted(right) if max(tokens) < size]
        prompt = harness.prompt(problem).tokens
        scores = response_logprobs(sampler, prompt, known, spec.decoding, drawn)
        found = dict(zip(known, scores, strict=True))
        logprobs = [found.get(tokens, -math.inf) for tokens in sorted(right)]
        row = to_row(problem, _Scored(logprobs, len(samples), vocabulary))
        return {"problem_id": problem.id, "samples": spec.samples} | row

    def score_batch(start: int) -> list[Json]:
        return list(map(score, problems[start : start + PROBLEMS_IN_BATCH]))

    starts = range(len(rows), len(problems), PROBLEMS_IN_BATCH)
    with progress("Scoring right samples", "problems", len(rows), len(problems)) as show:
        for batch in distributed_map(score_batch, starts):
            on_first_rank(append_rows)(path, batch)
            rows += batch
            show(len(rows), f"under the {spec.purpose} model")
    return rows


def _estimate(base: _Scored, trained: _Scored) -> Json:
    if base.vocabulary != trained.vocabulary:  # the same ids are then other texts
        return {"texts": None, "log_chance": None, "largest_share": None}
    logprobs = np.array(base.logprobs), np.array(trained.logprobs)
    terms = log_terms(*logprobs, base.samples, trained.samples)
    total = float(np.logaddexp.reduce(terms))
    is_zero = total == -math.inf
    return {
        "texts": len(terms),
        "log_chance": None if is_zero else total,
        "largest_share": None if is_zero else math.exp(terms.max() - total),
    }


def _estimates(
    base: EvalSpec, trained: EvalSpec, problems: Sequence[Problem], path: Path
) -> list[Json]:
    """One model after the other, as both may not fit. The first's scores wait in a file."""
    waiting = path.with_suffix(".partial")
    rows = _rows_done(path, problems, base.samples)
    if len(rows) < len(problems):
        first = _score_under(trained, base, problems, waiting, lambda _, s: {"scored": vars(s)})
        scored = {row["problem_id"]: _Scored(**row["scored"]) for row in first}
        rows = _score_under(base, trained, problems, path, lambda p, s: _estimate(s, scored[p.id]))
    on_first_rank(remove)(waiting)
    return rows


@on_first_rank
def _successes(spec: EvalSpec, below: float = math.inf) -> Counter[str]:
    rows = read_samples(spec.folder.samples)
    return Counter(row.problem_id for row in rows if row.correct and row.sample < below)


def _sample_further(
    base: EvalSpec, trained: EvalSpec, problems: Sequence[Problem], extra: int
) -> dict[str, Json]:
    """Its problems were chosen by their results, so it is never pooled with the base's samples."""
    before, after = _successes(base), _successes(trained)
    new = [problem for problem in problems if after[problem.id] and not before[problem.id]]
    if not new or not extra:
        return {}
    # Named as if it had one sample, so that asking for more tops it up.
    spec = base.named("extra", problems=new, max_problems=len(new), samples=1)
    spec = replace(spec.in_own_folder(trained.folder.root.parent), samples=extra)
    if not spec.is_finished():
        with spec.backend.open(spec.model) as sampler:
            evaluate(spec, sampler)
    found = _successes(spec, below=extra)
    return {p.id: dict(zip(EXTRA_KEYS, (extra, found[p.id]), strict=True)) for p in new}


def measure_importance(base: EvalSpec, trained: EvalSpec, extra: int) -> None:
    """The rows are stored with the trained model's evaluation."""
    if not (base.can_score and trained.can_score):
        warn("eval.exact is left out: it needs the weights of two language models.")
        return
    problems, path = shared_problems(base, trained), trained.folder.of_pair("importance")
    stored = _estimates(base, trained, problems, path)
    further = _sample_further(base, trained, problems, extra)
    rows = [
        {key: value for key, value in row.items() if key not in EXTRA_KEYS}
        | further.get(row["problem_id"], {})
        for row in stored
    ]
    if rows != stored:
        on_first_rank(write_rows)(path, rows)
