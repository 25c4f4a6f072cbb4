"""One round of the prompt search: how well a prompt does on some problems, at some temperatures."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from rl.analysis.exact import pass_at_k_of
from rl.analysis.passk import Counts, pass_at_k
from rl.core import Problem, Sampler
from rl.evaluation.sampling import evaluate_together
from rl.evaluation.spec import EvalSpec
from rl.ranks import distributed_map, on_first_rank
from rl.runs.samples import read_samples

PROBLEMS_FOR_LEADS = 3


@dataclass(frozen=True)
class Trial:
    prompt: str  # its name
    temperature: float
    problems: int
    k: int
    pass_at_1: float
    pass_at_k: float


@on_first_rank
def leads_of(spec: EvalSpec, sampler: Sampler) -> set[str]:
    """What the model mostly writes before its answer, such as "The sum is ", right or wrong."""
    greedy = spec.at_temperature(0.0).harness(sampler)
    leads: Counter[str] = Counter()
    for each in greedy.attempt([(problem, 0) for problem in spec.problems[:PROBLEMS_FOR_LEADS]]):
        lead, found, _ = each.rollout.text.rpartition(each.verdict.answer or "\0")
        if found:
            leads[lead.replace(each.problem.text, "{problem}")] += 1
    return {lead for lead, _ in leads.most_common(1)}


def by_probabilities(
    name: str, spec: EvalSpec, temperatures: Sequence[float], sampler: Sampler, leads: set[str]
) -> list[Trial]:
    """Lower bounds, from the chance of the gold answer. One pass serves all temperatures."""
    from rl.evaluation.token_tree import Walk, batches_of, run_walks, spellings, start_walk

    harness = spec.harness(sampler)
    decodings = [replace(spec.decoding, temperature=each) for each in temperatures]

    def start(problem: Problem) -> Walk:
        own = (lead.replace("{problem}", problem.text) for lead in leads)
        return start_walk(harness, problem, spellings(harness, problem, own), (), len(decodings))

    def walk(batch: list[Walk]) -> list[list[float]]:
        run_walks(batch, harness, decodings, nodes=0)
        return [each.right.tolist() for each in batch]

    batches = list(batches_of(list(map(start, spec.problems)), nodes=0))
    chances = np.concatenate(list(distributed_map(walk, batches)))
    return [
        Trial(name, temperature, len(each), spec.samples, *pass_at_k_of(each, [1, spec.samples]))
        for temperature, each in zip(temperatures, chances.T, strict=True)
    ]


@on_first_rank
def _rates(spec: EvalSpec) -> tuple[float, float]:
    right = Counter(row.problem_id for row in read_samples(spec.folder.samples) if row.correct)
    correct = np.array([right[problem.id] for problem in spec.problems])
    curve = pass_at_k(Counts(np.full_like(correct, spec.samples), correct), spec.samples).mean(0)
    return float(curve[0]), float(curve[-1])


def by_samples(
    specs: Mapping[str, EvalSpec], temperatures: Sequence[float], sampler: Sampler, home: Path
) -> list[Trial]:
    """`specs` are by prompt. Their samples are kept in `home`, so that a search resumes."""
    planned = {}
    for name, spec in specs.items():
        for temperature in temperatures:
            planned[name, temperature] = spec.at_temperature(temperature).in_own_folder(home)
    # Two prompts may come to the same settings, and so to the same folder.
    distinct = {spec.folder: spec for spec in planned.values()}
    evaluate_together(list(distinct.values()), sampler, "Searching")
    return [
        Trial(name, temperature, len(spec.problems), spec.samples, *_rates(spec))
        for (name, temperature), spec in planned.items()
    ]
