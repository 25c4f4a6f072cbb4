"""Times the local engine on ragged lengths. It also runs on the first release's `rl` package.

python -P scripts/benchmarks/ragged.py < workload.json
"""

import json
import resource
import sys
import time
from itertools import count
from types import SimpleNamespace

from rl.core import types as core
from rl.sampling.backends.loading import load_model
from rl.sampling.engine import memory


def client(length: int) -> SimpleNamespace:
    """It hangs up after `length` tokens, so that the engine cannot know the length before."""
    asked = count(1)

    def has_enough() -> bool:
        return next(asked) >= length

    return SimpleNamespace(is_cancelled=has_enough, on_text=None, has_left=has_enough, hear=None)


def main(model: str, prompts: list[list[int]], lengths: list[int], max_tokens: int) -> None:
    getattr(memory, "own_the_process", lambda: None)()  # as the command line does
    sampler = load_model(model, tree=True).frozen_sampler(None)
    sampler.codec.ends = []
    request, decoding = (
        getattr(core, "SampleRequest", None) or core.Sample,
        core.Decoding(max_tokens),
    )
    requests = [
        request((core.Span("prompt", "", tuple(ids)),), decoding, core.stable_hash(at), client(n))
        for at, (ids, n) in enumerate(zip(prompts, lengths, strict=True))
    ]
    started = time.perf_counter()
    replies = sampler.sample(requests)
    seconds = time.perf_counter() - started
    assert [len(reply.span.tokens) for reply in replies] == lengths
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * (
        1 if sys.platform == "darwin" else 1024
    )
    print(json.dumps({"seconds": seconds, "peak": peak}))


if __name__ == "__main__":
    main(**json.load(sys.stdin))
