"""The tree must give TRL's gradient. The peer here is a bare `GRPOTrainer` on the same rollouts."""

import pytest
import torch
from datasets import Dataset
from transformers import AutoModelForCausalLM, AutoTokenizer, TrainerCallback
from trl import GRPOConfig, GRPOTrainer

from rl.sampling.backends.loading import load_model
from rl.study.recipes.load import load_recipe
from rl.training.grpo.setup import build_trainer, start_rollouts
from tests.tiny import TREE_FAMILIES


def flat(tensors):
    return torch.cat([tensor.detach().flatten() for tensor in tensors])


class Recorder(TrainerCallback):
    def __init__(self):
        self.gradients, self.norms = [], []

    def on_pre_optimizer_step(self, args, state, control, model, **_):
        self.gradients.append(flat(p.grad for p in model.parameters()))

    def on_log(self, args, state, control, logs, **_):
        self.norms += [logs["grad_norm"]] if "grad_norm" in logs else []


def train(trainer):
    recorder = Recorder()
    trainer.add_callback(recorder)
    trainer.train()
    return recorder, flat(trainer.model.parameters())


def train_ours(recipe):
    loaded = load_model(recipe.model, tree=recipe.train.engine == "tree", fp32=True)
    trainer = build_trainer(loaded, start_rollouts(recipe, loaded, recipe.task.problems("train")))
    batches, roll_out = [], trainer.rollout_func

    def record(*arguments):
        batches.append(roll_out(*arguments))
        return batches[-1]

    trainer.rollout_func = record
    return *train(trainer), batches


def train_trl(recipe, batches):
    replay, settings = iter(batches), recipe.train
    config = GRPOConfig(
        recipe.out,
        max_steps=settings.steps,
        num_generations=settings.samples,
        per_device_train_batch_size=settings.samples,
        gradient_accumulation_steps=settings.prompts,
        learning_rate=settings.lr,
        lr_scheduler_type="constant",
        loss_type="grpo",
        temperature=settings.temperature,
        beta=settings.kl,
        disable_dropout=True,
        bf16=False,
        use_cpu=True,
        logging_steps=1,
        save_strategy="no",
        report_to="none",
    )
    trainer = GRPOTrainer(
        AutoModelForCausalLM.from_pretrained(recipe.model),
        lambda score, **_: score,
        config,
        Dataset.from_dict({"prompt": [""] * 100}),
        processing_class=AutoTokenizer.from_pretrained(recipe.model),
        rollout_func=lambda *_: dict(next(replay)),
    )
    return train(trainer)


def assert_same_training(recipe, ours, our_weights, theirs, their_weights):
    # Until a step has signal, both still hold the starting weights.
    first = next(step for step, norm in enumerate(theirs.norms) if norm > 0.01)
    assert ours.norms == pytest.approx(theirs.norms, rel=2e-3, abs=1e-6)
    assert ours.norms[first] == pytest.approx(theirs.norms[first], rel=1e-4)
    gap = ours.gradients[first] - theirs.gradients[first]
    assert gap.norm() < 1e-4 * theirs.gradients[first].norm()
    start = flat(AutoModelForCausalLM.from_pretrained(recipe.model).parameters())
    assert (our_weights - their_weights).norm() < 0.01 * (their_weights - start).norm()


@pytest.mark.parametrize(
    ("family", "overrides"),
    [
        *((family, []) for family in TREE_FAMILIES),
        ("llama", ["train.batch_tokens=12", "train.temperature=0.8"]),
        ("llama", ["train.kl=0.1", "train.batch_tokens=30"]),
        ("llama", ["train.engine=stock", "train.batch_tokens=100"]),
        ("bloom", []),
    ],
)
def test_gradient_norm_and_weights_match_stock_trl(family, overrides, adder, tiny_recipe):
    recipe = load_recipe(tiny_recipe, [f"model={adder(family)}", *overrides])
    ours, our_weights, batches = train_ours(recipe)
    assert_same_training(recipe, ours, our_weights, *train_trl(recipe, batches))


def test_steps_with_no_signal_still_move_the_optimiser_as_trl_does(tiny_recipe):
    recipe = load_recipe(tiny_recipe, ["train.prompts=1", "train.samples=3", "train.steps=12"])
    ours, our_weights, batches = train_ours(recipe)
    theirs, their_weights = train_trl(recipe, batches)
    assert 0 in ours.norms[ours.norms.index(max(ours.norms)) :]
    assert ours.norms == pytest.approx(theirs.norms, rel=2e-3, abs=1e-6)
    assert torch.allclose(our_weights, their_weights, atol=1e-4)


def test_prompts_of_unequal_length_are_right_under_absolute_positions(adder, tiny_recipe):
    overrides = [f"model={adder('gpt2')}", "task.digits=[1, 2]", "task.size=40", "train.prompts=8"]
    recipe = load_recipe(tiny_recipe, overrides)
    stock = load_recipe(tiny_recipe, [*overrides, "train.engine=stock"])
    assert_same_training(recipe, *train_ours(recipe)[:2], *train_ours(stock)[:2])
