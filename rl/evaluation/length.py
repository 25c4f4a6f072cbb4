"""Finds out, from one small batch, how many tokens a model needs to finish its answers."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

from rl.core.console import plural, say
from rl.core.types import Problem, Sampler, stable_hash
from rl.evaluation.shares import map_in_shares
from rl.evaluation.spec import EvalSpec
from rl.rewards.shaping import repetition_penalty
from rl.sampling.backends.openai_http import ContextOverrun
from rl.sampling.harness import Graded, Harness

RESPONSES = 32
STRAGGLER_IN = 32  # one response in so many may go on without end
SHORTEST_LIMIT = 256  # tried on a server that has no room for more
LONGEST_LIMIT = 32_768
LOOPING = 0.5  # the share of repeated phrases from which a response is going in circles


@dataclass(frozen=True)
class Length:
    """The limit that a model's answers need, and the most that its context allows, in tokens."""

    needed: int
    allowed: int


def allowed_length(context: int | None, longest_prompt: int = 0) -> int:
    """Returns what the longest prompt leaves of the context, from a quarter to three quarters.

    The upper bound leaves room for prompts with examples. The lower one keeps a single huge problem
    from cutting all other answers short.
    """
    if not context:
        return LONGEST_LIMIT
    left = max(context - longest_prompt, context // 4)
    return min(left, 3 * context // 4, LONGEST_LIMIT)


def _is_still_working(graded: Graded) -> bool:
    """Returns whether more room could change its grade: it has no answer, and is in no loop."""
    if graded.rollout.finish != "length" or graded.verdict.answer is not None:
        return False
    text = graded.rollout.text
    return -repetition_penalty(text[len(text) // 2 :]) < LOOPING


def _unfinished(
    harness: Harness, jobs: Sequence[tuple[Problem, int]], limit: int
) -> list[tuple[Problem, int]]:
    """Returns the (problem, seed) pairs whose response is still working at `limit` tokens."""
    limited = replace(harness, decoding=replace(harness.decoding, max_tokens=limit))

    def attempt(share: Sequence[tuple[Problem, int]]) -> list[bool]:
        return [_is_still_working(graded) for graded in limited.attempt(share)]

    working = map_in_shares(attempt, jobs)
    return [job for job, is_working in zip(jobs, working, strict=True) if is_working]


def measure_length(spec: EvalSpec, sampler: Sampler, others: Sequence[Problem] = ()) -> Length:
    """Doubles the limit of `spec` until no response of a first batch is cut off while it works.

    `others` are further problems that must fit beside the limit, such as those for training.
    """
    harness = spec.harness(sampler)
    problems = spec.problems[: spec.max_problems]
    longest = sorted([*problems, *others], key=lambda problem: len(problem.text))[-RESPONSES:]
    longest_prompt = max(harness.prompt(problem).length for problem in longest)
    allowed = allowed_length(sampler.context_length, longest_prompt)

    jobs = []
    # Greedy decoding would only repeat itself on a second try at a problem.
    count = RESPONSES if spec.decoding.temperature else min(RESPONSES, len(problems))
    for number in range(count):
        jobs.append((problems[number % len(problems)], stable_hash(spec.seed, "length", number)))

    limit = min(spec.decoding.max_tokens, allowed)
    stragglers = len(jobs) // STRAGGLER_IN
    earlier_limit = None
    while True:
        try:
            unfinished = _unfinished(harness, jobs, limit)
        except ContextOverrun:  # a server tells of its context only by refusing
            if limit <= SHORTEST_LIMIT:
                raise
            limit = allowed = limit // 2
            continue
        # A rare response that twice the room did not help is rambling, and sets no limit.
        if earlier_limit and len(unfinished) == len(jobs) <= stragglers:
            return Length(earlier_limit, allowed)
        if not unfinished or limit == allowed:
            return Length(limit, allowed)
        jobs, earlier_limit = unfinished, limit
        say(f"{plural(len(jobs), 'answer')} of the first batch did not end in {limit:,} tokens.")
        limit = min(2 * limit, allowed)
