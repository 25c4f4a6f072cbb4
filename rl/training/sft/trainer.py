"""TRL's SFT trainer, with each step's examples cut into passes by their tokens.

The loss is the mean over all the step's target tokens, on any number of passes and ranks. On the
tree, examples are packed with no padding and a shared prompt is computed once.
"""

from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np
import torch
from datasets import Dataset
from torch import Tensor
from transformers import PrinterCallback
from trl import SFTConfig, SFTTrainer

from rl.core.ranks import RANK, WORLD
from rl.core.types import Problem
from rl.sampling.backends.loading import Loaded
from rl.sampling.engine.layers import rope_switch
from rl.sampling.engine.scoring import tree_logprobs
from rl.sampling.engine.trie import split_by_size
from rl.sampling.prompts import choose_format
from rl.training.arguments import common_arguments, lora_config, name_base, use_one_gpu
from rl.training.batches import as_many_on_each_rank, backward_in_passes, item_at
from rl.training.loop import Training
from rl.training.memory import DEFAULT_BATCH_TOKENS
from rl.training.sft.data import gather_examples
from rl.training.sft.settings import SftSettings, SupervisedSettings
from rl.training.sft.tokens import TokenizedExample, tokenize_examples

NO_LOSS = -100
# For a rank with nothing left to do: the others wait for its gradient of zero.
FILLER = np.zeros(2, np.int32), np.zeros(1, bool)


def _padded_passes(examples: Sequence[TokenizedExample], batch_tokens: int) -> list[list[int]]:
    passes: list[list[int]] = []
    for row in sorted(range(len(examples)), key=lambda row: len(examples[row].tokens)):
        if not passes or (len(passes[-1]) + 1) * len(examples[row].tokens) > batch_tokens:
            passes.append([])
        passes[-1].append(row)
    return passes


class SupervisedTrainer(SFTTrainer):
    def __init__(
        self, loaded: Loaded, settings: SupervisedSettings, examples: Sequence[TokenizedExample]
    ):
        model = loaded.model
        config = SFTConfig(
            **common_arguments(settings, model),
            per_device_train_batch_size=1,
            dataset_kwargs={"skip_prepare_dataset": True},
        )
        # It only counts the steps. `batch_at` picks the examples, alike on any number of ranks.
        ticks = Dataset.from_dict({"input_ids": [[0]] * 1024 * WORLD})
        super().__init__(
            model=model,
            args=use_one_gpu(config),
            train_dataset=ticks,
            processing_class=loaded.tokenizer,
            peft_config=lora_config(settings.train),
        )
        name_base(self.model, settings.start)
        self.remove_callback(PrinterCallback)
        self.settings, self.examples, self.on_tree = settings, examples, loaded.on_tree
        self.batch_tokens = settings.train.batch_tokens or DEFAULT_BATCH_TOKENS[model.device.type]

    def batch_at(self, step: int) -> list[TokenizedExample]:
        """Over all ranks. The first step is 0."""
        size, seed = self.settings.train.prompts, self.settings.seed
        return [item_at(self.examples, seed, at) for at in range(step * size, (step + 1) * size)]

    def seen(self) -> Iterable[Problem]:
        steps = range(self.state.global_step)
        return (example.problem for step in steps for example in self.batch_at(step))

    def training_step(self, model: Any, inputs: Any, num_items_in_batch: Any) -> Tensor:
        model.train()
        batch = self.batch_at(self.state.global_step)
        own, targets = batch[RANK::WORLD], sum(int(example.loss_mask.sum()) for example in batch)
        if self.on_tree:
            inputs = {row: tuple(example.tokens[:-1].tolist()) for row, example in enumerate(own)}
            passes = split_by_size(inputs, self.batch_tokens, rope_switch(self.model.config))
        else:
            passes = _padded_passes(own, self.batch_tokens)

        def loss(rows: list[int]) -> Tensor:
            return self.loss_of(model, [own[row] for row in rows], targets)

        losses = backward_in_passes(self, model, as_many_on_each_rank(passes), loss)
        return torch.stack(losses).sum()

    def loss_of(self, model: Any, examples: Sequence[TokenizedExample], targets: int) -> Tensor:
        """Their share of a step that has `targets` tokens with a loss in all."""
        rows = [(example.tokens, example.loss_mask) for example in examples] or [FILLER]
        return (self._tree_loss if self.on_tree else self._stock_loss)(model, rows, targets)

    def _tree_loss(self, model: Any, rows: list[tuple[Any, Any]], targets: int) -> Tensor:
        parts = [
            (tuple(tokens[: -len(mask)].tolist()), tuple(tokens[-len(mask) :].tolist()))
            for tokens, mask in rows
        ]
        with self.accelerator.autocast():
            logprobs, _ = tree_logprobs(model, parts, 1.0)
        weights = torch.as_tensor(np.concatenate([mask for _, mask in rows])).to(logprobs)
        return -(logprobs * weights).sum() * WORLD / targets  # ranks average their gradients

    def _stock_loss(self, model: Any, rows: list[tuple[Any, Any]], targets: int) -> Tensor:
        features = []
        for tokens, mask in rows:
            labels = np.where(np.pad(mask, (len(tokens) - len(mask), 0)), tokens, NO_LOSS)
            features.append({"input_ids": tokens.tolist(), "labels": labels.tolist()})
        inputs = {k: v.to(self.args.device) for k, v in self.data_collator(features).items()}
        return self.compute_loss(model, inputs, num_items_in_batch=targets)


def prepare(settings: SftSettings, loaded: Loaded) -> Training:
    sampler, longest = loaded.sampler(None), settings.sampling.max_tokens
    prompt, written = choose_format(settings, sampler.has_chat_template), gather_examples(settings)
    sampler.codec.chat_template_kwargs = settings.sampling.chat_template_kwargs
    examples = tokenize_examples(written, prompt, sampler.codec, sampler.context_length, longest)
    settings = settings.for_examples(len(examples))
    trainer = SupervisedTrainer(loaded, settings, examples)
    return Training(settings, f"{len(examples)} examples", trainer, trainer.seen)
