"""`rl.GRPOTrainer`: TRL's trainer, with our sampler and the token tree underneath.

A step has five parts: 1 sample, 2 reward, 3 advantage, 4 loss, 5 update. TRL keeps the rewards, the
advantages, the loss's formula and the optimiser. This class replaces how tokens are drawn and how
their log-probabilities are computed. Only this file overrides TRL's private methods.
"""

import time
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from functools import cache, cached_property, partial
from operator import call
from typing import Any
from unittest.mock import patch

import torch
import trl
from accelerate.utils.memory import clear_device_cache
from torch import Tensor

from rl.core.console import warn
from rl.core.types import Decoding, SampleRequest, Span, UserError, stable_hash
from rl.sampling.backends.loading import Loaded
from rl.sampling.backends.local import LocalSampler
from rl.sampling.engine.attention import FLEX_TREE, TREE
from rl.sampling.engine.kernels import has_bf16_products, use_bf16_products
from rl.sampling.engine.layers import rope_switch
from rl.sampling.engine.memory import tune_cpu_memory
from rl.sampling.engine.precision import gains_from_bf16
from rl.sampling.engine.scoring import tree_logprobs
from rl.sampling.engine.support import put_on_tree, try_tree
from rl.sampling.engine.trie import split_by_size
from rl.training.batches import backward_in_passes
from rl.training.grpo.additions import Additions
from rl.training.grpo.obstacles import obstacle_to_sampler, obstacle_to_tree
from rl.training.grpo.step_batch import DRAWN, POSITION, Row, StepBatch, unpadded, with_scores
from rl.training.memory import DEFAULT_BATCH_TOKENS
from rl.training.validation import sampling_mode

EMPTY_PASS: list[Row] = [((0,), (0,))]
# The tree calls these with made-up values for most rows, or not at all.
LOSS_METHODS = ("compute_loss", "_compute_loss", "_get_per_token_logps_and_entropies")


class GRPOTrainer(trl.GRPOTrainer):
    """Takes what TRL's trainer takes, and gives the same gradient for the same rollouts.

    Where an option or the model rules the tree out, it says so and behaves as TRL's own.
    `on_tree` tells which. `stratified` spreads a group's draws evenly, as `train.stratified` does.
    The other three keywords below are for recipes, and are not public.
    """

    _current_train_step_time: float

    def __init__(
        self,
        *args: Any,
        stratified: bool = False,
        tree: bool = True,
        batch_tokens: int | None = None,
        additions: Additions | None = None,
        **kwargs: Any,
    ):
        super().__init__(*args, **kwargs)
        self.batch_tokens, self.additions = batch_tokens, additions or Additions()
        self.computed = 0  # tokens that backward passes have put through the model
        # The latest rollouts' log-probabilities, if the policy itself drew them with no cut.
        self.drawn_logprobs: list[Sequence[float]] | None = None
        self._micro_batches: list[dict[str, Any]] = []  # of the optimiser step under way
        self._given_scores: Tensor | None = None
        self._warn_once = cache(warn)
        self.on_tree, self.stratified = tree and self._move_to_tree(), stratified
        if stratified and not self._draws_its_own:
            raise UserError("stratified=True needs our sampler, which this run does not use.")

    @property
    def _draws_its_own(self) -> bool:
        return self.on_tree and not self.use_vllm and not self.rollout_func

    def train(self, *args: Any, **kwargs: Any) -> Any:
        self._micro_batches = []  # a callback or an interrupt may have cut the last step short
        return super().train(*args, **kwargs)

    @property
    def language_model(self) -> Any:
        """The policy without PEFT's wrapper. Any adapter's layers are inside it."""
        return getattr(self.model, "get_base_model", lambda: self.model)()

    def _move_to_tree(self) -> bool:
        model, obstacle = self.language_model, obstacle_to_tree(self)
        for name in (*LOSS_METHODS, "training_step"):  # ours defers the gradient
            if getattr(type(self), name) is not getattr(GRPOTrainer, name):
                obstacle = f"{type(self).__name__} overrides {name}"
        if not obstacle and model.config._attn_implementation not in (TREE, FLEX_TREE):
            tune_cpu_memory()
            if misfit := try_tree(model):
                obstacle = f"the model does not fit it: {misfit}"
            Loaded(model, self._tokenizer, on_tree=not misfit).tune_for_training()
        if obstacle:
            warn(f"Taking TRL's own, slower path and not the token tree, as {obstacle}.")
            return False
        if self.ref_model is not None:
            reference: Any = getattr(self.ref_model, "module", self.ref_model)
            put_on_tree(reference, model.config._attn_implementation)
            use_bf16_products(reference, has_bf16_products(model))
        return True

    # 1. Sample.

    @cached_property
    def _sampler(self) -> LocalSampler:
        with patch.object(self._tokenizer, "chat_template", None):  # TRL applies it, and not we
            sampler = LocalSampler(self.language_model, self._tokenizer, on_tree=True, warn=warn)
        sampler.stratifies = self.stratified
        sampler.in_bf16 |= gains_from_bf16(sampler.model)
        sampler.in_bf16 &= self.accelerator.mixed_precision == "bf16"
        return sampler

    def _generate_single_turn(self, prompt_ids: list[list[int]], *args: Any, **kwargs: Any) -> Any:
        if not self._draws_its_own:
            return super()._generate_single_turn(prompt_ids, *args, **kwargs)
        config = self.generation_config  # which a script may change at any time
        if obstacle := obstacle_to_sampler(config):
            self._warn_once(f"Sampling with TRL's own, slower code, as {obstacle}.")
            return super()._generate_single_turn(prompt_ids, *args, **kwargs)
        decoding = Decoding(config.max_new_tokens, config.temperature, config.top_p, config.top_k)
        self._sampler.codec.ends = torch.tensor(config.eos_token_id).flatten().tolist()
        # From torch's generator, as TRL's samples are, so that a checkpoint holds its state.
        seed = int(torch.randint(2**62, ())), self.accelerator.process_index
        requests = []
        for row, ids in enumerate(prompt_ids):
            context = (Span("prompt", "", tuple(ids or [self._tokenizer.pad_token_id])),)
            requests.append(SampleRequest(context, decoding, stable_hash(*seed, row)))
        with sampling_mode(self):
            spans = [each.span for each in self._sampler.sample(requests)]
        if decoding == Decoding(decoding.max_tokens, self.temperature) and not self.tools:
            self.drawn_logprobs = [span.logprobs for span in spans]
        return [list(span.tokens) for span in spans], None, None

    # 2 and 3. Rewards and advantages.

    def _generate_and_score_completions(self, inputs: Any) -> dict[str, Any]:
        if not (self.on_tree and self.model.training):
            return self.additions.to_advantages(super()._generate_and_score_completions(inputs))
        # For several iterations, TRL would spend a forward pass on the old log-probabilities.
        # Where one optimiser step covers the whole batch, `_backward` keeps that step's instead.
        self.drawn_logprobs = None
        with patch.object(self, "num_iterations", 1):
            batch = super()._generate_and_score_completions(inputs)
        batch["advantages"] = self._without_rounding_errors(batch["advantages"])
        batch[POSITION] = torch.arange(len(inputs), device=self.accelerator.device)
        if self.drawn_logprobs is not None and self.loss_type != "vespo":
            batch[DRAWN] = torch.zeros_like(batch["completion_ids"], dtype=torch.float32)
            for row, logprobs in enumerate(self.drawn_logprobs):
                batch[DRAWN][row, : len(logprobs)] = torch.tensor(logprobs).nan_to_num()
        return self.additions.to_advantages(batch)

    def _without_rounding_errors(self, advantages: Tensor) -> Tensor:
        """In TRL 1.20, equal rewards such as 0.7 leave a group's rows the same tiny advantage."""
        groups = self.accelerator.gather(advantages).view(-1, self.num_generations)
        is_varied = (groups != groups[:, :1]).any(1, keepdim=True)
        return (groups * is_varied).view(-1, len(advantages))[self.accelerator.process_index]

    # 4 and 5. The loss and its gradient. On return, TRL's loop clips it and updates the weights.

    def training_step(self, model: Any, inputs: Any, num_items_in_batch: Any) -> Tensor:
        """Holds micro-batches back until a step's last, so that all can share one tree."""
        if not self.on_tree:
            return super().training_step(model, inputs, num_items_in_batch)
        started = time.perf_counter()
        model.train()
        getattr(self.optimizer, "train", lambda: None)()  # schedule-free optimisers have modes
        self._micro_batches.append(self._prepare_inputs(inputs))
        self._step += 1
        self._current_train_step_time += time.perf_counter() - started
        if not self.accelerator.sync_gradients:
            return torch.zeros((), device=self.args.device)

        started = time.perf_counter()
        micro_batches, self._micro_batches = self._micro_batches, []
        every = self.args.torch_empty_cache_steps
        if every and self.state.global_step % every == 0:
            clear_device_cache()
        loss = self._backward(model, StepBatch(micro_batches))
        seconds = self._current_train_step_time + time.perf_counter() - started
        self._metrics["train"]["step_time"].append(seconds)
        self._current_train_step_time = 0.0
        return loss

    def _backward(self, model: Any, step: StepBatch) -> Tensor:
        """Accumulates a step's gradient in passes over the tree, and returns its loss.

        TRL's loss is a sum over rows, divided by counts that do not depend on the model. So a pass
        can give it real scores for some rows and constants for the rest, and get those rows' exact
        share of the gradient. Rows whose advantage is zero have no share, and need no pass.
        """
        all_matter = bool(self.beta or self.entropy_coef or self.additions.entropy_bonus)
        with_signal, without = step.by_signal(all_matter)
        if not step.has_drawn_logprobs:  # the metrics need their scores all the same
            step.scores = self._score_without_gradient(self.model, step.rows, without, step.scores)

        def loss_of_pass(chosen: list[int]) -> Tensor:
            scores = self._score(model, step.rows, chosen, step.scores)
            step.scores = scores.detach()
            with self._without_metrics():
                parts = [self._loss(*each) for each in step.micro_batches_of(scores, chosen)]
            return torch.stack(parts).sum() if parts else 0 * scores.sum()

        passes: list[Callable[[], Tensor]] = []
        for chosen in self.plan_passes(step.rows, with_signal) or [[]]:
            passes.append(partial(loss_of_pass, chosen))
        added = self.additions.passes(self, model)
        added_losses = backward_in_passes(self, model, passes + added, call)[len(passes) :]

        # With every score known, TRL's loss gives its true value and logs its metrics.
        losses = []
        for inputs, scores in step.micro_batches_of(step.scores):
            losses.append(self._loss(inputs, scores))
            inputs.setdefault("old_per_token_logps", scores[0])
        return torch.stack(losses + added_losses).sum()

    def _loss(self, inputs: dict[str, Any], scores: Tensor) -> Tensor:
        """TRL's loss of one micro-batch, for the given log-probabilities and entropies."""
        with patch.object(self, "_given_scores", scores):
            loss = self._compute_loss(self.model, inputs)
        return self.additions.to_loss(loss, inputs, entropies=scores[1])

    @contextmanager
    def _without_metrics(self) -> Iterator[None]:
        """TRL's loss exchanges its metrics between ranks, which call it unequally often here."""
        with (
            patch.object(self, "_metrics", {"train": defaultdict(list)}),
            patch.object(self.accelerator, "gather", lambda values: values),
            patch.object(self.accelerator, "reduce", lambda values, **_: values),
        ):
            yield

    def _compute_loss(self, model: Any, inputs: dict[str, Any]) -> Tensor:
        """TRL trims a micro-batch's padding from all but advantages that differ by token."""
        if (advantages := inputs["advantages"]).ndim > 1:
            inputs = inputs | {"advantages": advantages[:, : inputs["completion_ids"].size(1)]}
        return super()._compute_loss(model, inputs)

    # Scores: for each token its log-probability and the entropy there, shaped (2, rows, tokens).

    def _get_per_token_logps_and_entropies(
        self,
        model: Any,
        input_ids: Tensor,
        attention_mask: Tensor,
        logits_to_keep: int,
        *rest: Any,
        **more: Any,
    ) -> tuple[Tensor, Tensor | None, Tensor | None]:
        if not self.on_tree:
            arguments = model, input_ids, attention_mask, logits_to_keep
            return super()._get_per_token_logps_and_entropies(*arguments, *rest, **more)
        scores = self._given_scores
        if scores is None:  # for the reference, the old policy or an evaluation
            rows = unpadded(input_ids, attention_mask, logits_to_keep)
            zeros = torch.zeros(2, len(rows), logits_to_keep, device=input_ids.device)
            scores = self._score_without_gradient(model, rows, range(len(rows)), zeros)
        return scores[0], scores[1], None

    @torch.no_grad()
    def _score_without_gradient(
        self, model: Any, rows: list[Row], wanted: Sequence[int], scores: Tensor
    ) -> Tensor:
        for chosen in self.plan_passes(rows, wanted):
            scores = self._score(model, rows, chosen, scores)
        return scores

    def _score(self, model: Any, rows: list[Row], chosen: list[int], scores: Tensor) -> Tensor:
        """Returns `scores` with those of the chosen rows replaced, by one forward pass."""
        values = self.forward_pass(model, [rows[i] for i in chosen])
        return with_scores(scores, rows, chosen, values) if chosen else scores + 0 * values.sum()

    def forward_pass(self, model: Any, rows: list[Row]) -> Tensor:
        """The scores of all the rows' completions, end to end, shaped (2, tokens).

        With no rows it still runs, on one token, as other ranks wait for its gradient of zero.
        """
        with self.accelerator.autocast():
            values, computed = tree_logprobs(model, rows or EMPTY_PASS, self.temperature, True)
        self.computed += computed * torch.is_grad_enabled()
        return values.view(2, -1)

    def plan_passes(self, rows: list[Row], wanted: Sequence[int]) -> list[list[int]]:
        """Groups the wanted rows so that each group's tree fits in memory.

        Ranks wait for each other in every pass, so those with fewer add empty ones.
        """
        sequences = {i: rows[i][0] + rows[i][1][:-1] for i in wanted if rows[i][1]}
        switch = rope_switch(self.language_model.config)
        passes = split_by_size(sequences, self._tokens_in_a_pass(rows), switch)
        most = self.accelerator.gather(torch.tensor([len(passes)], device=self.args.device)).max()
        return passes + [[] for _ in range(int(most) - len(passes))]

    def _tokens_in_a_pass(self, rows: list[Row]) -> int:
        """Users size a micro-batch to their memory, so a pass is no larger, unless that is tiny."""
        if self.batch_tokens:
            return self.batch_tokens
        longest = max(len(prompt) + len(completion) for prompt, completion in rows)
        micro_batch = self.args.per_device_train_batch_size * longest
        most = DEFAULT_BATCH_TOKENS[self.args.device.type]
        return min(max(micro_batch, DEFAULT_BATCH_TOKENS["cpu"]), most)
