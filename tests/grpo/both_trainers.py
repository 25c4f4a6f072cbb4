"""Trains with `rl.GRPOTrainer`, and then with TRL's own on the same rollouts.

Under a launcher, `python -m tests.grpo.both_trainers MODEL FOLDER OPTIONS` does so on each rank.
"""

import json
import sys

import pytest
import torch
import trl
from datasets import Dataset
from transformers import AutoTokenizer, PrinterCallback, TrainerCallback

import rl
from tests.tiny import CHAT_TEMPLATE

SUMS = [(a, b) for a in range(1, 10) for b in range(1, 4)]
CONFIG = {
    "max_steps": 3,
    "num_generations": 4,
    "per_device_train_batch_size": 8,
    "gradient_accumulation_steps": 2,
    "max_completion_length": 5,
    "learning_rate": 1e-3,
    "use_cpu": True,
    "bf16": False,
    "logging_steps": 1,
    "save_strategy": "no",
    "disable_tqdm": True,
}
TIMES = {"step_time", "train_runtime", "train_samples_per_second", "train_steps_per_second"}
TIMES |= {"eval_runtime", "eval_samples_per_second", "eval_steps_per_second"}


def ends_evenly(completion_ids, answer, **_):
    """Groups vary, but for every third answer, so that some rows have no gradient."""
    rows = zip(completion_ids, answer, strict=True)
    return [float(sum(ids) % 2) if gold % 3 else 1.0 for ids, gold in rows]


def rows(chat=False):
    made = []
    for a, b in SUMS:
        text = f"{' ' * (a % 3)}{a} + {b} ="
        prompt = [{"role": "user", "content": text}] if chat else text
        made.append({"prompt": prompt, "answer": a + b})
    return Dataset.from_list(made)


def flat(tensors):
    return torch.cat([each.detach().flatten() for each in tensors])


class Gradients(TrainerCallback):
    def __init__(self):
        self.seen = []

    def on_pre_optimizer_step(self, args, state, control, model, **_):
        gradients = [p.grad for p in model.parameters() if p.grad is not None]
        self.seen += [flat(gradients)] if gradients else []  # DeepSpeed keeps its own


def build(cls, model, folder, config=(), chat=False, **arguments):
    tokenizer = AutoTokenizer.from_pretrained(model, padding_side="left")
    tokenizer.chat_template = CHAT_TEMPLATE
    config = CONFIG | dict(config)
    arguments = {"reward_funcs": ends_evenly, "train_dataset": rows(chat)} | arguments
    trainer = cls(
        model=str(model),
        args=trl.GRPOConfig(str(folder), **config),
        processing_class=tokenizer,
        **arguments,
    )
    trainer.eos_token_ids += tokenizer.encode("\n")
    trainer.remove_callback(PrinterCallback)
    trainer.gradients = Gradients()
    trainer.add_callback(trainer.gradients)
    return trainer


def train_both(model, folder, resume=None, **arguments):
    drawn = []

    class Ours(rl.GRPOTrainer):
        def _generate_single_turn(self, prompts, *rest, **more):
            drawn.append((prompts, super()._generate_single_turn(prompts, *rest, **more)))
            return drawn[-1][1]

    class Theirs(trl.GRPOTrainer):
        def _generate_single_turn(self, prompts, *_, **__):
            torch.randint(2**62, ())  # as ours does, so that both shuffle their rows alike
            asked, reply = drawn.pop(0)
            assert prompts == asked
            return reply

    trainers = []
    for cls in (Ours, Theirs):
        trainers.append(build(cls, model, f"{folder}/{cls.__name__}", **arguments))
        trainers[-1].start = flat(trainers[-1].model.parameters())
        trainers[-1].train(resume_from_checkpoint=resume)
    assert trainers[0].on_tree and not drawn
    return trainers


def assert_same(ours, theirs, estimated=("entropy",), tolerance=2e-3):
    for own, its in zip(ours.gradients.seen, theirs.gradients.seen, strict=True):
        assert (own - its).norm() <= tolerance * its.norm() + 1e-7
    for own, its in zip(ours.state.log_history, theirs.state.log_history, strict=True):
        assert own.keys() == its.keys()
        for key in its.keys() - TIMES - set(estimated):
            assert own[key] == pytest.approx(its[key], rel=tolerance, abs=1e-5), key
    assert max(row.get("grad_norm", 0) for row in theirs.state.log_history) > 0.01
    weights = [flat(trainer.model.parameters()) for trainer in (ours, theirs)]
    assert (weights[0] - weights[1]).norm() < 10 * tolerance * (weights[1] - theirs.start).norm()


if __name__ == "__main__":
    for options in json.loads(sys.argv[3]):
        assert_same(*train_both(*sys.argv[1:3], config=options))
    torch.distributed.destroy_process_group()
