"""Trains a reward model: SFT's trainer, with a cross-entropy at the end of each step."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import accumulate, chain
from typing import Any

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

from rl.backends.reward_model import encode_steps, verdict_tokens
from rl.console import warn
from rl.core import UserError
from rl.engine.scoring import tree_logprobs
from rl.lessons.solutions import Solution
from rl.lessons.tokens import TokenizedExample
from rl.ranks import WORLD
from rl.training.sft import SupervisedTrainer


@dataclass(frozen=True)
class TokenizedSolution(TokenizedExample):
    """`learned` marks the last token of the problem and of each step."""

    labels: tuple[float, ...]


def tokenize_solutions(
    solutions: Sequence[Solution], tokenizer: Any, context: int | None
) -> list[TokenizedSolution]:
    lessons = []
    for solution in solutions:
        pieces = encode_steps(tokenizer, solution.problem.text, solution.steps)
        tokens = np.fromiter(chain(*pieces), np.int32)
        ends = np.isin(np.arange(1, len(tokens) + 1), list(accumulate(map(len, pieces))))
        if not context or len(tokens) <= context:
            lessons.append(TokenizedSolution(solution.problem, tokens, ends, solution.labels))
    if not lessons:
        raise UserError(f"No solution fits the model's context of {context}. Use shorter ones.")
    if too_long := len(solutions) - len(lessons):
        warn(f"Left out {too_long} solutions that overrun the model's context of {context} tokens.")
    return lessons


def _summed_by_step(lesson: TokenizedSolution, logprobs: Tensor) -> Tensor:
    """From those of the tokens after the problem: a running sum, at each marked token."""
    ends = np.flatnonzero(lesson.learned)
    return F.pad(logprobs.cumsum(0), (1, 0))[torch.as_tensor(ends - ends[0])]


class RewardTrainer(SupervisedTrainer):
    def loss_of(self, model: Any, lessons: Sequence[Any], learned: int) -> Tensor:
        # A rank with nothing left to do still takes part, with a weight of zero.
        weight = bool(lessons) * WORLD / learned
        lessons = list[Any](lessons or self.lessons[:1])
        with self.accelerator.autocast():
            odds, logprobs = (self._on_tree if self.on_tree else self._padded)(model, lessons)
        if share := self.recipe.reward_model.likelihood:
            odds = odds + share * torch.cat(list(map(_summed_by_step, lessons, logprobs)))
        labels = torch.tensor([label for lesson in lessons for label in lesson.labels]).to(odds)
        return F.binary_cross_entropy_with_logits(odds, labels, reduction="sum") * weight

    def _on_tree(
        self, model: Any, lessons: Sequence[TokenizedSolution]
    ) -> tuple[Tensor, Sequence[Tensor]]:
        """The log-odds at each marked token, and any log-probabilities of each solution."""
        signs = verdict_tokens(self.processing_class)
        marked = [(tuple(each.tokens.tolist()), np.flatnonzero(each.learned)) for each in lessons]
        asked = [(text[: end + 1], (s,)) for text, ends in marked for end in ends for s in signs]
        solutions = [(text[: ends[0] + 1], text[ends[0] + 1 :]) for text, ends in marked]
        solutions = solutions if self.recipe.reward_model.likelihood else []
        logprobs, _ = tree_logprobs(model, [*asked, *solutions], 1.0)
        verdicts, *rest = logprobs.split([len(asked), *(len(steps) for _, steps in solutions)])
        return verdicts[::2] - verdicts[1::2], rest

    def _padded(
        self, model: Any, lessons: Sequence[TokenizedSolution]
    ) -> tuple[Tensor, Sequence[Tensor]]:
        """Likewise, padded on the right, where no earlier token sees it."""
        good, bad = verdict_tokens(self.processing_class)
        width = max(len(lesson.tokens) for lesson in lessons)

        def padded(rows: list[np.ndarray]) -> Tensor:
            whole = np.stack([np.pad(row, (0, width - len(row))) for row in rows])
            return torch.as_tensor(whole, device=self.args.device)

        ids = padded([lesson.tokens for lesson in lessons]).long()
        logits = model(input_ids=ids, use_cache=False).logits
        at_ends = logits[padded([lesson.learned for lesson in lessons])].float()
        rest = []
        for row, lesson in enumerate(lessons if self.recipe.reward_model.likelihood else ()):
            start, end = int(lesson.learned.argmax()), len(lesson.tokens)
            steps = logits[row, start : end - 1].float(), ids[row, start + 1 : end]
            rest.append(-F.cross_entropy(*steps, reduction="none"))
        return at_ends[:, good] - at_ends[:, bad], rest
