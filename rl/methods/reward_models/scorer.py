"""A reward model is a causal language model that, after each step, prefers "+" to "-".

So it trains, shards, saves and loads like any other, and responses share prefixes on the tree.
"""

import math
import threading
from collections.abc import Iterator, Sequence
from itertools import accumulate
from pathlib import Path
from typing import Any
from weakref import WeakValueDictionary

from rl.core.store.files import write_json
from rl.core.store.layout import read_record, reward_model_folder, reward_model_record
from rl.core.store.migration import FORMAT
from rl.core.streams import split_steps
from rl.core.types import RewardRequest, ScoreRequest, StepScores, Tokens
from rl.methods.reward_models.settings import RewardModelConfig
from rl.sampling.backends.loading import load_model


def verdict_tokens(tokenizer: Any) -> tuple[int, int]:
    good, bad = (tokenizer.encode(sign, add_special_tokens=False)[-1] for sign in "+-")
    return good, bad


def encode_steps(tokenizer: Any, problem: str, steps: Sequence[str]) -> tuple[Tokens, ...]:
    """Each on its own, so that a step's tokens do not depend on what follows it."""
    later = tokenizer(list(steps), add_special_tokens=False)["input_ids"] if steps else []
    return tuple(map(tuple, [tokenizer.encode(f"{problem}\n"), *later]))


def record_reward_model(folder: Path, settings: RewardModelConfig) -> None:
    about = settings.model_dump(include={"labels", "separator", "likelihood"})
    write_json(reward_model_record(folder), {"format": FORMAT, **about})


class LocalRewardModel:
    def __init__(self, name: str):
        folder = reward_model_folder(name)
        record = read_record(reward_model_record(folder))
        self.labels, self.separator = record["labels"], record["separator"]
        self.likelihood = record["likelihood"]
        self.sampler = load_model(str(folder), tree=True, unmerged=True).frozen_sampler(None)
        self.parameters = self.sampler.parameters or 0
        self._lock = threading.Lock()  # attempts against a server each run in a thread

    def score(self, requests: Sequence[RewardRequest]) -> list[StepScores]:
        distinct = list(dict.fromkeys(requests))
        solutions = [(r.problem, split_steps(r.response, self.separator)) for r in distinct]
        scored = dict(zip(distinct, self.score_steps(solutions), strict=True))
        return [scored[request] for request in requests]

    def score_steps(self, solutions: Sequence[tuple[str, Sequence[str]]]) -> list[StepScores]:
        """What lies beyond the model's context cannot be read, and scores 0."""
        tokenizer, room = self.sampler.codec.tokenizer, self.sampler.context_length or math.inf
        with self._lock:
            encoded = [encode_steps(tokenizer, *solution) for solution in solutions]
            # Each distinct prefix, and where its last step starts.
            starts = {
                prefix: len(prefix) - len(piece)
                for pieces in encoded
                for prefix, piece in zip(accumulate(pieces), pieces, strict=True)
                if len(prefix) <= room
            }
            asked = [ScoreRequest(p, (sign,)) for p in starts for sign in verdict_tokens(tokenizer)]
            steps = [
                ScoreRequest(p[:at], p[at:]) for p, at in starts.items() if at and self.likelihood
            ]
            logprobs = dict(zip(asked + steps, self.sampler.score(asked + steps), strict=True))
        signs = zip(starts, asked[::2], asked[1::2], strict=True)
        odds = {prefix: logprobs[good][0] - logprobs[bad][0] for prefix, good, bad in signs}
        of_step = {step.context + step.tokens: sum(logprobs[step]) for step in steps}

        def scores(pieces: Sequence[Tokens]) -> Iterator[float]:
            so_far = 0.0
            for prefix in accumulate(pieces):
                so_far += self.likelihood * of_step.get(prefix, 0.0)
                yield (1 + math.tanh((odds.get(prefix, -math.inf) + so_far) / 2)) / 2

        return [StepScores(tuple(scores(pieces)), pieces) for pieces in encoded]


_in_use: WeakValueDictionary[str, LocalRewardModel] = WeakValueDictionary()


def shared_reward_model(name: str) -> LocalRewardModel:
    """Loads a reward model unless it is in use already, as by another prompt of one search."""
    model = _in_use.get(name) or LocalRewardModel(name)
    _in_use[name] = model
    return model
