"""The token tree and its kernels, against a plain fp32 pass of transformers."""

import random
from collections.abc import Iterator
from typing import Any

import numpy as np
import torch
import transformers

from rl.core.types import Decoding, Tokens
from rl.sampling.engine.cuda.trials import graph_decoder, try_decoder, try_flex
from rl.sampling.engine.kernels import packed_weights
from rl.sampling.engine.rows import Job
from rl.sampling.engine.scheduler import Scheduler, sample_all
from rl.sampling.engine.scoring import tree_logprobs
from rl.sampling.engine.stock import stock_logprobs
from rl.sampling.engine.support import try_tree
from scripts.gpu.models import in_bf16

Rows = list[tuple[Tokens, Tokens]]
Result = tuple[str, float, float]  # what was compared, its error, and the most that it may be

FP32_ERROR = 1e-3
# In bf16 the tree and a plain pass round differently. Each is judged by its distance from fp32.
BF16_RATIO = 2.0


def prompts(count: int, length: int) -> list[Tokens]:
    """Of unequal lengths, with a head in common, as few-shot prompts are."""
    rng = random.Random(0)
    head = rng.choices(range(1, 250), k=length // 2)
    return [(*head, *rng.choices(range(1, 250), k=length // 2 - i)) for i in range(count)]


def autocast(model: Any, bf16: bool) -> Any:
    return torch.autocast(model.device.type, torch.bfloat16, enabled=bf16)


def sample(model: Any, contexts: list[Tokens], length: int, tuned: bool) -> list[Job]:
    """With ragged ends, and a pool too small for all the samples at once."""

    def has_ended(tails: np.ndarray, _: object) -> np.ndarray:
        return tails[:, -1] % (2 * length) == 1

    scheduler = Scheduler(model, 8 * length, has_ended)
    scheduler.make_decoder = graph_decoder if tuned else None
    jobs = [Job(seed, context, Decoding(length), seed) for seed, context in enumerate(contexts)]
    with packed_weights(model, torch.is_autocast_enabled("cuda")):
        return sample_all(scheduler, jobs)


def differentiate(model: Any, rows: Rows, on_tree: bool, bf16: bool) -> list[list[torch.Tensor]]:
    """The log-probs and a policy loss's gradient. The tree's pass checkpoints, as in training."""
    model.zero_grad()
    if on_tree:
        enable = getattr(model, "activation_checkpointing_enable", None)  # its newer name
        (enable or model.gradient_checkpointing_enable)()
        for module in model.modules():  # these alone, so that dropout stays off
            if isinstance(module, transformers.GradientCheckpointingLayer):
                module.training = True
    advantages = torch.cat(
        [torch.full([len(tokens)], (-1.0) ** i) for i, (_, tokens) in enumerate(rows)]
    ).to(model.device)
    parts = []
    for batch in [rows] if on_tree else [[row] for row in rows]:
        with autocast(model, bf16):
            logprobs = (tree_logprobs if on_tree else stock_logprobs)(model, batch, 1.0)[0]
        done = sum(map(len, parts))
        (logprobs * advantages[done : done + len(logprobs)]).sum().backward()
        parts.append(logprobs.detach())
    model.eval()
    gradients = [weight.grad.cpu() for weight in model.parameters() if weight.grad is not None]
    model.zero_grad()
    return [[torch.cat(parts).cpu()], gradients]


def distance(found: list[torch.Tensor], truth: list[torch.Tensor], relative: bool = False) -> float:
    """The root mean square of the difference, or its norm as a share of the truth's."""
    gap = sum(float((a.float() - b).square().sum()) for a, b in zip(found, truth, strict=True))
    scale = sum(float(each.square().sum()) if relative else each.numel() for each in truth)
    return (gap / scale) ** 0.5


def exactness(exact: Any, length: int, precision: str, tuned: bool) -> Iterator[Result]:
    contexts = [prompt for prompt in prompts(3, length) for _ in range(4)]
    model, bf16 = in_bf16(exact) if precision == "bf16" else exact, precision != "fp32"
    with autocast(model, bf16):
        drawn = sample(model, contexts, length, tuned)
    rows = [(job.context, job.tokens) for job in drawn]
    logprobs, gradient = differentiate(exact, rows, on_tree=False, bf16=False)

    def errors(found: Any) -> tuple[float, float]:
        return distance(found[0], logprobs), distance(found[1], gradient, relative=True)

    plain = errors(differentiate(model, rows, False, True)) if bf16 else (0, 0)
    most = [max(BF16_RATIO * error, FP32_ERROR) for error in plain]
    tree = errors(differentiate(model, rows, True, bf16))
    sampled = torch.tensor([each for job in drawn for each in job.logprobs])
    yield "log-probs", tree[0], most[0]
    yield "gradient", tree[1], most[1]
    yield "sampling", distance([sampled], logprobs), most[0]


def check(name: str, model: Any, length: int, precisions: list[str], tuned: bool) -> bool:
    """`tuned` takes the Triton kernels, CUDA graphs and FlexAttention."""
    obstacle = try_tree(model)
    if tuned and not obstacle:
        with autocast(model, "bf16" in precisions):
            obstacle = try_decoder(model) or try_flex(model)
    if obstacle:
        print(
            f"FAIL  {name}: the {'tuned path' if tuned else 'tree'} cannot serve it, as {obstacle}"
        )
        return False
    passed = True
    for precision in precisions:
        for what, error, most in exactness(model, length, precision, tuned):
            passed &= error <= most
            label = f"{'tuned ' * tuned}{precision} {what}"
            status = "ok" if error <= most else "FAIL"
            print(
                f"{status:<5} {name:<12} {label:<24} error {error:.1e}, limit {most:.1e}",
                flush=True,
            )
    return passed
