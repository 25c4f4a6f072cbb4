"""The weights after real training, against each paper's loss written out in plain torch."""

from math import comb

import pytest
import torch
from transformers import AutoModelForCausalLM, TrainerCallback

from rl.core.types import Problem, Rollout, Span
from rl.rewards import Verdict
from rl.sampling.backends.loading import load_model
from rl.sampling.harness import Graded, Harness
from rl.study.recipes.load import load_recipe
from rl.training.grpo.setup import build_trainer, start_rollouts

PROMPT, LIMIT, CUT_OFF, DRAWN_AT = (20, 21, 22), 10, 8, -2.0
# Two groups of four, as (completion, right). The wrong answers are one short and one long.
ROWS = [
    ((30, 31), True),
    ((40, 41), False),
    ((50, 51, 52, 53, 54, 55, 56, 57), False),
    ((30, 32, 33), True),
    ((60,), True),
    ((61, 62, 63), False),
    ((64, 65, 66, 67, 68, 69, 70, 71, 72), False),
    ((73, 74), False),
]
RIGHT = torch.tensor([float(right) for _, right in ROWS]).view(2, 4)
LENGTHS = torch.tensor([len(tokens) for tokens, _ in ROWS])


class Gradients(TrainerCallback):
    def __init__(self):
        self.seen, self.weights, self.logs = [], [], []

    def on_pre_optimizer_step(self, args, state, control, model, **_):
        self.seen.append(torch.cat([p.grad.flatten() for p in model.parameters()]))
        self.weights.append({name: w.clone() for name, w in model.state_dict().items()})

    def on_log(self, args, state, control, logs, **_):
        self.logs.append(logs)


@pytest.fixture
def train(tiny_recipe, monkeypatch):
    def attempt(self, jobs):
        return [
            Graded(
                Problem("p", "", ""),
                Rollout(
                    (
                        Span("prompt", "", PROMPT),
                        Span("model", "", tokens, (DRAWN_AT,) * len(tokens)),
                    ),
                    "stop" if len(tokens) < CUT_OFF else "length",
                ),
                Verdict(right, float(right), "1", "match" if right else "mismatch"),
                seed,
            )
            for (tokens, right), (_, seed) in zip(ROWS, jobs, strict=True)
        ]

    monkeypatch.setattr(Harness, "attempt", attempt)

    def run(*overrides):
        keys = ["train.prompts=2", "train.samples=4", "train.steps=1", "train.pass_k=2"]
        keys += [f"sampling.max_tokens={LIMIT}", "train.max_grad_norm=1e9", *overrides]
        recipe = load_recipe(tiny_recipe, keys)
        loaded = load_model(recipe.model, tree=recipe.train.engine == "tree", fp32=True)
        trainer = build_trainer(loaded, start_rollouts(recipe, loaded, [Problem("p", "1", "1")]))
        trainer.add_callback(gradients := Gradients())
        trainer.train()
        gradients.forward_kl = trainer.additions.measured_kl
        return gradients

    return run


def logprobs(model, temperature=1.0):
    rows = []
    for tokens, _ in ROWS:
        logits = model(torch.tensor([PROMPT + tokens])).logits[0, len(PROMPT) - 1 : -1]
        rows.append((logits / temperature).log_softmax(1)[range(len(tokens)), tokens])
    return rows


def gradient(model, loss):
    return torch.cat([g.flatten() for g in torch.autograd.grad(loss, list(model.parameters()))])


def centred(rewards):
    return rewards - rewards.mean(1, keepdim=True)


def standardised(rewards):
    return centred(rewards) / (rewards.std(1, keepdim=True) + 1e-4)


def for_pass_at_2():
    rows = []
    for right in RIGHT:
        wrong = 4 - int(right.sum())
        passes = 1 - comb(wrong, 2) / comb(4, 2)
        rows.append((1 - passes - (1 - right) * (wrong - 1) / 3) / (passes * (1 - passes)) ** 0.5)
    return torch.stack(rows)


# The buffer is a fifth of 10 tokens, so only the answer of 9 is docked, by a half.
DOCKED = RIGHT - 0.5 * (LENGTHS == 9).view(2, 4)
EACH_SAMPLE, A_CONSTANT, ALL_TOKENS = 8 * LENGTHS, 8 * LIMIT, LENGTHS.sum()
PAPERS = {
    "grpo": (standardised(RIGHT), EACH_SAMPLE),
    "dr-grpo": (centred(RIGHT), A_CONSTANT),
    "rloo": (RIGHT - (RIGHT.sum(1, keepdim=True) - RIGHT) / 3, A_CONSTANT),
    "dapo": (standardised(DOCKED), ALL_TOKENS),
    "pass-at-k": (for_pass_at_2(), ALL_TOKENS),
    "w-reinforce": (1.1 * RIGHT - 1, ALL_TOKENS),
    "maxrl": (centred(RIGHT) / RIGHT.mean(1, keepdim=True), ALL_TOKENS),
}


def assert_close(ours, theirs):
    assert theirs.norm() > 0.01
    assert (ours - theirs).norm() < 2e-4 * theirs.norm()


@pytest.mark.parametrize("engine", ["tree", "stock"])
@pytest.mark.parametrize("name", PAPERS)
def test_the_gradient_is_the_papers(name, engine, train, adder):
    advantages, normaliser = PAPERS[name]
    model = AutoModelForCausalLM.from_pretrained(adder())
    sums = torch.stack([row.sum() for row in logprobs(model)])
    expected = gradient(model, -(advantages.flatten() * sums / normaliser).sum())
    ours = train(f"train.algorithm={name}", f"train.engine={engine}", "train.batch_tokens=14")
    assert_close(ours.seen[0], expected)


@pytest.mark.parametrize("engine", ["tree", "stock"])
def test_prorl_clips_later_updates_and_pays_for_kl(engine, train, adder):
    keys = ["train.steps=3", "train.lr=3e-3", "train.kl=0.1", f"train.engine={engine}"]
    ours = train("train.algorithm=prorl", *keys)
    model = AutoModelForCausalLM.from_pretrained(adder())
    old = torch.cat(logprobs(model, 1.2)).detach()
    model.load_state_dict(ours.weights[2])
    new = torch.cat(logprobs(model, 1.2))
    advantage = standardised(DOCKED).flatten().repeat_interleave(LENGTHS)
    ratio = (new - old).exp()
    objective = torch.min(ratio * advantage, ratio.clamp(0.8, 1.4) * advantage)
    kl = ratio * ((old - new).exp() - (old - new) - 1)  # the ratio makes its gradient unbiased
    assert_close(ours.seen[2], gradient(model, (0.1 * kl - objective).mean()))
    clipped = float((objective < ratio * advantage).float().mean())
    assert 0 < clipped < 1
    assert ours.logs[0]["clip_ratio/region_mean"] == 0
    if engine == "tree":
        assert ours.logs[2]["clip_ratio/region_mean"] == pytest.approx(clipped)


def test_dr_grpo_removes_the_lighter_penalty_on_long_wrong_answers(train, adder):
    model = AutoModelForCausalLM.from_pretrained(adder())
    directions = torch.stack([gradient(model, logprobs(model)[row].sum()) for row in range(8)])

    def long_over_short(name):
        """How hard a token of each wrong answer in the first group is pushed down."""
        seen = train(f"train.algorithm={name}").seen[0]
        pushes = torch.linalg.lstsq(directions.T.double(), seen[:, None].double()).solution
        return float(pushes[2] / pushes[1])

    assert long_over_short("grpo") == pytest.approx(2 / 8, rel=1e-3)
    assert long_over_short("dr-grpo") == pytest.approx(1, rel=1e-3)


def on_later_update(ours, adder):
    """The model at the third update, and each row's log-probabilities then and at the start."""
    model = AutoModelForCausalLM.from_pretrained(adder())
    old = [row.detach() for row in logprobs(model)]
    model.load_state_dict(ours.weights[2])
    return model, zip(logprobs(model), old, standardised(RIGHT).flatten(), strict=True)


def cispo(new, old, advantage):
    return (-(new - old).exp().clamp(max=1.1).detach() * advantage * new).sum() / ALL_TOKENS


def gspo(new, old, advantage):
    ratio = (new - old).mean().exp()
    return -torch.min(ratio * advantage, ratio.clamp(0.3, 1.1) * advantage) / 8


def sapo(new, old, advantage):
    tau = 1.0 if advantage > 0 else 1.05
    return -(torch.sigmoid(tau * ((new - old).exp() - 1)) * 4 / tau * advantage).mean() / 8


@pytest.mark.parametrize("engine", ["tree", "stock"])
@pytest.mark.parametrize("loss", [cispo, gspo, sapo])
def test_the_off_policy_losses_on_a_later_update(loss, engine, train, adder):
    keys = ["train.steps=3", "train.clip_low=0.7", "train.clip_high=0.1", "train.batch_tokens=14"]
    ours = train(f"train.algorithm={loss.__name__}", f"train.engine={engine}", *keys)
    model, rows = on_later_update(ours, adder)
    assert_close(ours.seen[2], gradient(model, sum(loss(*row) for row in rows)))


def test_the_entropy_bonus_is_trls(train):
    keys = ["train.entropy=2", "train.temperature=0.8"]
    stock = train(*keys, "train.engine=stock", "train.batch_tokens=1000").seen[0]
    assert_close(train(*keys, "train.batch_tokens=14").seen[0], stock)
    assert (train(keys[1]).seen[0] - stock).norm() > 0.1 * stock.norm()


def test_truncated_samples_count_in_their_group_and_get_no_loss(train, adder):
    model, kept = AutoModelForCausalLM.from_pretrained(adder()), LENGTHS < CUT_OFF
    sums = torch.stack([row.sum() for row in logprobs(model)])
    expected = gradient(model, -(standardised(RIGHT).flatten() * sums / EACH_SAMPLE)[kept].sum())
    assert_close(train("train.mask_truncated=true").seen[0], expected)


def test_forward_kl_adds_the_likelihood_of_the_bases_samples(train, adder, monkeypatch):
    def drawn(base, jobs):
        spans = (Span("model", "", tokens, (-1.0,) * len(tokens)) for tokens, _ in ROWS)
        return [Rollout((Span("prompt", "", PROMPT), span), "stop") for span in spans]

    monkeypatch.setattr("rl.training.grpo.rollouts.base_samples", drawn)
    model = AutoModelForCausalLM.from_pretrained(adder())
    sums = torch.stack([row.sum() for row in logprobs(model)])
    ours = train("train.algorithm=dr-grpo", "train.forward_kl=0.3", "train.batch_tokens=14")
    assert ours.forward_kl == pytest.approx(-1 - (sums.sum() / ALL_TOKENS).item(), 1e-4)
    expected = gradient(model, -((centred(RIGHT).flatten() + 0.3) * sums / A_CONSTANT).sum())
    assert_close(ours.seen[0], expected)


@pytest.mark.parametrize("engine", ["tree", "stock"])
def test_distillation_pushes_each_token_by_the_teachers_lead(engine, train, adder):
    student, teacher = (AutoModelForCausalLM.from_pretrained(adder(f)) for f in ("llama", "qwen2"))
    leads = torch.cat(logprobs(teacher)).detach() - DRAWN_AT
    expected = gradient(student, -(leads * torch.cat(logprobs(student))).mean())
    keys = ["train.algorithm=distill", f"train.teacher={adder('qwen2')}", "train.batch_tokens=14"]
    assert_close(train(*keys, f"train.engine={engine}").seen[0], expected)


def test_trls_own_options_pass_through(train):
    assert_close(
        train("train.trl.loss_type=dr_grpo", "train.trl.scale_rewards=none").seen[0],
        train("train.algorithm=dr-grpo").seen[0],
    )
