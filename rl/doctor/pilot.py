"""A few seconds of real sampling, which say what a model's tokens cost on this machine."""

import math
import time
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import takewhile
from statistics import NormalDist, fmean

from rl.backends.local import LocalSampler
from rl.core import Completion, Decoding, SampleRequest, Span, StreamCallback
from rl.evaluation.spec import EvalSpec

SECONDS, PROBLEMS = 2.0, 4
SECONDS_TO_FINISH = 10.0  # enough for a short chain of thought from a small model on a CPU
# For responses that outlast the pilot: log-normal, as chains of thought on maths roughly are.
MEDIAN_TOKENS, MEDIAN_SHARE, SPREAD = 200, 0.2, 0.8


@dataclass(frozen=True)
class Pace:
    """A forward pass takes `step` seconds to read the weights, and `token` for each token."""

    step: float
    token: float
    batch_tokens: int


@dataclass(frozen=True)
class Workload:
    """In tokens, for one problem."""

    prompt: float  # but for the head that all prompts share
    length: float  # of a response
    computed: float  # for a response, after equal prefixes are merged
    limit: int
    is_guess: bool  # some responses outlasted the pilot

    def seconds(self, pace: Pace, problems: float, samples: float, batches: float = 1) -> float:
        """Each batch lasts at least as long as its longest response."""
        rows = problems * samples
        width = pace.batch_tokens / (self.length + self.prompt / samples)
        steps = rows * self.length / width + batches * min(self.limit, 3 * self.length)
        return steps * pace.step + (problems * self.prompt + rows * self.computed) * pace.token


def _timed(sampler: LocalSampler, rows: int, tokens: int) -> float:
    """Seconds for a step. Each row has a context of its own, so that none merge."""
    vocabulary = len(sampler.codec.tokenizer) - 1
    contexts = (Span("prompt", "", (1 + row % vocabulary,)) for row in range(rows))
    requests = [SampleRequest((each,), Decoding(tokens), 0) for each in contexts]
    started = time.perf_counter()
    replies = sampler.sample(requests)
    return (time.perf_counter() - started) * rows / sum(len(r.span.tokens) for r in replies)


def _repeated(sampler: LocalSampler, rows: int, tokens: int) -> Iterator[float]:
    """The first time pays for warming up, and any may meet other work on the machine."""
    yield _timed(sampler, rows, tokens)
    end = time.monotonic() + SECONDS * (1 if rows > 2 else 0.25)
    while time.monotonic() < end:
        yield _timed(sampler, rows, tokens)


def measure_pace(sampler: LocalSampler) -> Pace:
    rows, tokens = (512, 64) if sampler.schedules_itself else (64, 4)
    few, many = (min(_repeated(sampler, count, tokens)) for count in (2, rows))
    token = max(many - few, many / 10) / (rows - 2)
    return Pace(few - 2 * token if few > 2 * token else 0.0, token, sampler.batch_tokens)


def _expected_length(reached: int, limit: int) -> float:
    """Of a response that was still going at `reached` tokens."""
    lengths = NormalDist(math.log(max(MEDIAN_TOKENS, MEDIAN_SHARE * limit)), SPREAD)
    beyond = [1 - lengths.cdf(math.log(n)) for n in range(reached, limit)]
    return reached + (sum(beyond) / beyond[0] if beyond else 0)


def _until_deadline(
    sampler: LocalSampler, prompts: Sequence[Span], decoding: Decoding
) -> list[Completion]:
    """The clock starts at the first token, so that long prompts do not use it up."""
    started: list[float] = []

    def is_over() -> bool:
        started.append(time.monotonic())
        return started[-1] - started[0] > SECONDS_TO_FINISH

    stream = StreamCallback(is_over)
    return sampler.sample(
        [SampleRequest((p,), decoding, at, stream) for at, p in enumerate(prompts)]
    )


def measure_workload(spec: EvalSpec, sampler: LocalSampler) -> Workload:
    harness, limit = spec.harness(sampler), spec.decoding.max_tokens
    prompts = [harness.prompt(each) for each in harness.that_fit(spec.problems, 8 * PROBLEMS)]
    columns = zip(*(each.tokens for each in prompts), strict=False)
    head = len(list(takewhile(lambda tokens: len(set(tokens)) == 1, columns)))
    own = fmean(each.length - head for each in prompts)
    if spec.is_short:  # how many merge depends on their number, so they are drawn in full
        samples, before = min(spec.samples, 128), sampler.computed
        chosen = prompts[: PROBLEMS if samples > 32 else 2 * PROBLEMS]
        rows = enumerate(each for each in chosen for _ in range(samples))
        replies = sampler.sample([SampleRequest((p,), harness.decoding, at) for at, p in rows])
        read = head + sum(each.length - head for each in chosen)
        computed = max(sampler.computed - before - read, 0) / len(replies)
        return Workload(own, fmean(len(r.span.tokens) for r in replies), computed, limit, False)
    shortest = sorted(prompts, key=lambda each: each.length)[:PROBLEMS]
    replies = _until_deadline(sampler, shortest * 2, harness.decoding)
    drawn = [(len(each.span.tokens), each.finish == "length") for each in replies]
    length = fmean(_expected_length(n, limit) if goes_on else n for n, goes_on in drawn)
    return Workload(own, length, length, limit, any(cut and n < limit for n, cut in drawn))
