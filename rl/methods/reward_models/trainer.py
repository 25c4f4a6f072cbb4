"""Trains a reward model: SFT's trainer, with a cross-entropy at the end of each step."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from itertools import accumulate, chain
from typing import Any

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

from rl.core.console import plural, warn
from rl.core.ranks import WORLD
from rl.core.types import UserError
from rl.methods.reward_models.data import Solution
from rl.methods.reward_models.labels import labelled_solutions
from rl.methods.reward_models.scorer import encode_steps, record_reward_model, verdict_tokens
from rl.methods.reward_models.settings import RewardModelSettings
from rl.sampling.backends.loading import Loaded
from rl.sampling.engine.scoring import tree_logprobs
from rl.training.loop import Training
from rl.training.sft.tokens import TokenizedExample
from rl.training.sft.trainer import SupervisedTrainer

Scored = tuple[Tensor, Sequence[Tensor]]


@dataclass(frozen=True)
class TokenizedSolution(TokenizedExample):
    """`loss_mask` marks the last token of the problem and of each step."""

    labels: tuple[float, ...]


def tokenize_solutions(
    solutions: Sequence[Solution], tokenizer: Any, context: int | None
) -> list[TokenizedSolution]:
    examples = []
    for solution in solutions:
        pieces = encode_steps(tokenizer, solution.problem.text, solution.steps)
        tokens = np.fromiter(chain(*pieces), np.int32)
        ends = np.isin(np.arange(1, len(tokens) + 1), list(accumulate(map(len, pieces))))
        if not context or len(tokens) <= context:
            examples.append(TokenizedSolution(solution.problem, tokens, ends, solution.labels))
    if not examples:
        raise UserError(f"No solution fits the model's context of {context}. Use shorter ones.")
    if too_long := len(solutions) - len(examples):
        count = plural(too_long, "solution")
        warn(f"Left out {count} longer than the model's context of {context} tokens.")
    return examples


def _summed_by_step(example: TokenizedSolution, logprobs: Tensor) -> Tensor:
    """From those of the tokens after the problem: a running sum, at each marked token."""
    ends = np.flatnonzero(example.loss_mask)
    return F.pad(logprobs.cumsum(0), (1, 0))[torch.as_tensor(ends - ends[0])]


class RewardTrainer(SupervisedTrainer):
    settings: RewardModelSettings

    def loss_of(self, model: Any, examples: Sequence[Any], targets: int) -> Tensor:
        # A rank with nothing left to do still takes part, with a weight of zero.
        weight = bool(examples) * WORLD / targets
        examples = list[Any](examples or self.examples[:1])
        with self.accelerator.autocast():
            odds, logprobs = (self._on_tree if self.on_tree else self._padded)(model, examples)
        if share := self.settings.reward_model.likelihood:
            odds = odds + share * torch.cat(list(map(_summed_by_step, examples, logprobs)))
        labels = torch.tensor([label for example in examples for label in example.labels]).to(odds)
        return F.binary_cross_entropy_with_logits(odds, labels, reduction="sum") * weight

    def _on_tree(self, model: Any, examples: Sequence[TokenizedSolution]) -> Scored:
        """The log-odds at each marked token, and any log-probabilities of each solution."""
        signs = verdict_tokens(self.processing_class)
        marked = [(tuple(e.tokens.tolist()), np.flatnonzero(e.loss_mask)) for e in examples]
        asked = [(text[: end + 1], (s,)) for text, ends in marked for end in ends for s in signs]
        solutions = [(text[: ends[0] + 1], text[ends[0] + 1 :]) for text, ends in marked]
        solutions = solutions if self.settings.reward_model.likelihood else []
        logprobs, _ = tree_logprobs(model, [*asked, *solutions], 1.0)
        verdicts, *rest = logprobs.split([len(asked), *(len(steps) for _, steps in solutions)])
        return verdicts[::2] - verdicts[1::2], rest

    def _padded(self, model: Any, examples: Sequence[TokenizedSolution]) -> Scored:
        """Likewise, padded on the right, where no earlier token sees it."""
        good, bad = verdict_tokens(self.processing_class)
        width = max(len(example.tokens) for example in examples)

        def padded(rows: list[np.ndarray]) -> Tensor:
            whole = np.stack([np.pad(row, (0, width - len(row))) for row in rows])
            return torch.as_tensor(whole, device=self.args.device)

        ids = padded([example.tokens for example in examples]).long()
        logits = model(input_ids=ids, use_cache=False).logits
        at_ends = logits[padded([example.loss_mask for example in examples])].float()
        rest = []
        for row, example in enumerate(examples if self.settings.reward_model.likelihood else ()):
            start, end = int(example.loss_mask.argmax()), len(example.tokens)
            steps = logits[row, start : end - 1].float(), ids[row, start + 1 : end]
            rest.append(-F.cross_entropy(*steps, reduction="none"))
        return at_ends[:, good] - at_ends[:, bad], rest


def prepare(settings: RewardModelSettings, loaded: Loaded) -> Training:
    context = loaded.sampler(None).context_length
    examples = tokenize_solutions(labelled_solutions(settings), loaded.tokenizer, context)
    settings = settings.for_examples(len(examples))
    trainer = RewardTrainer(loaded, settings, examples)
    describe = partial(record_reward_model, settings=settings.reward_model)
    return Training(settings, f"{len(examples)} examples", trainer, trainer.seen, describe=describe)
