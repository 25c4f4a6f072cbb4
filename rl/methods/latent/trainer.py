"""Trains a latent model on transformers' trainer, one optimiser step to a recursion step."""

from collections.abc import Iterable
from dataclasses import fields
from functools import partial
from pathlib import Path
from typing import Any, get_args

import torch
from torch import Tensor
from transformers import PrinterCallback, Trainer, TrainerCallback, TrainingArguments

from rl.core.ranks import RANK, WORLD, gather, on_first_rank
from rl.core.types import Problem, Split, UserError
from rl.methods.latent.grid import Grid
from rl.methods.latent.network import LatentModel, latent_config
from rl.methods.latent.settings import LatentSettings
from rl.methods.latent.supervision import BatchSlot, Supervision
from rl.sampling.backends.loading import Loaded, quiet_transformers
from rl.sampling.prompts import choose_format
from rl.training.arguments import common_arguments, use_one_gpu
from rl.training.batches import item_at
from rl.training.loop import Training

SLOTS = "seats.pt"


class SupervisionCallback(TrainerCallback):
    """Keeps the average, and puts the problems in hand into each checkpoint."""

    def __init__(self, supervision: Supervision):
        self.supervision = supervision

    def on_step_end(self, args: Any, state: Any, control: Any, **_: Any) -> None:
        self.supervision.model.update_average(state.global_step)

    def on_save(self, args: Any, state: Any, control: Any, **_: Any) -> None:
        own = [
            (s.place, s.steps, None if s.state is None else s.state.to("cpu", copy=True))
            for s in self.supervision.slots
        ]
        slots = {slot[0] % self.supervision.size: slot for each in gather(own) for slot in each}
        path = Path(args.output_dir, f"checkpoint-{state.global_step}", SLOTS)
        on_first_rank(torch.save)(slots, path)


class LatentTrainer(Trainer):
    def __init__(self, loaded: Loaded, settings: LatentSettings):
        size, grid, prompt = (
            settings.train.prompts,
            loaded.tokenizer,
            choose_format(settings, False),
        )
        if size < WORLD:
            raise UserError(f"train.prompts is {size}, fewer than the {WORLD} ranks. Raise it.")
        loaded.model.average.requires_grad_(False)  # loading thaws it, and ranks would wait on it
        known = {each.name for each in fields(TrainingArguments)} - {"activation_checkpointing"}
        keys = {k: v for k, v in common_arguments(settings, loaded.model).items() if k in known}
        args = TrainingArguments(**keys, per_device_train_batch_size=1, remove_unused_columns=False)
        ticks = [{"tick": 0}] * 1024 * WORLD  # they only count the steps
        super().__init__(
            loaded.model, use_one_gpu(args), train_dataset=ticks, processing_class=grid
        )
        self.problems, self.seed = settings.task.problems("train"), settings.seed
        examples = [(grid.question(prompt.render(p)), grid.answer(p.gold)) for p in self.problems]
        slots = [BatchSlot(place) for place in range(RANK, size, WORLD)]
        example_at = partial(item_at, examples, settings.seed)
        self.supervision = Supervision(loaded.model, example_at, size, settings.seed, slots)
        self.remove_callback(PrinterCallback)
        self.add_callback(SupervisionCallback(self.supervision))

    def train(self, resume_from_checkpoint: str | None = None) -> Any:
        if resume_from_checkpoint:
            saved = torch.load(Path(resume_from_checkpoint, SLOTS), self.args.device)
            own = range(RANK, len(saved), WORLD)
            self.supervision.slots = [BatchSlot(*saved[at]) for at in own]
        return super().train(resume_from_checkpoint)

    def training_step(self, model: Any, inputs: Any, num_items_in_batch: Any = None) -> Tensor:
        with self.accelerator.autocast():
            # Ranks average their gradients.
            loss = self.supervision.loss(model) * WORLD / self.supervision.size
        self.accelerator.backward(loss)
        return loss.detach()

    def seen(self) -> Iterable[Problem]:
        """Every rank must call it."""
        size, own = self.supervision.size, self.supervision.slots
        ends = [end for each in gather([(s.place, s.steps > 0) for s in own]) for end in each]
        places = (at for last, begun in ends for at in range(last % size, last + begun, size))
        return (item_at(self.problems, self.seed, at) for at in places)


def prepare(settings: LatentSettings, loaded: Loaded) -> Training:
    settings = settings.for_examples(len(settings.task.problems("train")))
    trainer = LatentTrainer(loaded, settings)
    return Training(settings, f"{len(trainer.problems)} problems", trainer, trainer.seen)


@quiet_transformers()
def save_new_model(settings: LatentSettings, folder: Path) -> None:
    # Held-out problems give only their lengths and characters, so that they too will fit.
    problems = [each for split in get_args(Split) for each in settings.task.problems(split)]
    prompt = choose_format(settings, has_chat_template=False)
    grid = Grid.fit([str(prompt.render(each)) for each in problems], [p.gold for p in problems])
    torch.manual_seed(settings.seed)
    LatentModel(latent_config(settings.new, settings.latent, grid)).save_pretrained(folder)
    grid.save_pretrained(folder)
