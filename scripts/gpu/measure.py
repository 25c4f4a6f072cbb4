"""One measurement in a process of its own, which then has the whole GPU. It prints JSON.

python -m scripts.gpu.measure WHAT MODEL_FOLDER [--quick]
"""

import json
import random
import resource
import sys
import tempfile
import time
from collections.abc import Callable
from typing import Any

import torch

from rl.core.types import Decoding, SampleRequest, Span, stable_hash
from rl.sampling.engine.memory import own_the_process
from scripts.benchmarks.workloads import Step, ragged

MARK = "measured: "
Request = tuple[list[int], int]  # a prompt, and the length of its sample


def pass_at_k_workload(quick: bool) -> list[Request]:
    """32 problems x 128 samples, at MATH's lengths."""
    prompts, samples, median, limit = (2, 4, 20, 48) if quick else (32, 128, 450, 3000)
    rng = random.Random(0)
    head = rng.choices(range(1, 250), k=30)
    texts = [head + rng.choices(range(1, 250), k=rng.randint(40, 160)) for _ in range(prompts)]
    rows = [text for text in texts for _ in range(samples)]
    return list(zip(rows, ragged(len(rows), median, limit), strict=True))


def _rate(draw: Callable[[list[Request]], int], quick: bool) -> dict[str, float]:
    work = pass_at_k_workload(quick)
    draw([(ids[::-1], 40) for ids, _ in work[::8]])  # to compile, with prompts of its own
    started = time.perf_counter()
    tokens = draw(work)
    assert tokens == sum(length for _, length in work)
    return {"rate": tokens / (time.perf_counter() - started)}


def our_sampling(folder: str, quick: bool) -> dict[str, float]:
    from transformers import AutoModelForCausalLM, AutoTokenizer

    from rl.sampling.backends.local import LocalSampler
    from rl.sampling.engine.support import try_tree

    model = AutoModelForCausalLM.from_pretrained(folder).to(
        "cuda" if torch.cuda.is_available() else "cpu"
    )
    sampler = LocalSampler(model, AutoTokenizer.from_pretrained(folder), not try_tree(model))
    sampler.codec.ends = []

    def draw(work: list[Request]) -> int:
        requests = [
            SampleRequest(
                (Span("prompt", "", tuple(ids)),), Decoding(n, 0.6, 0.95), stable_hash(at)
            )
            for at, (ids, n) in enumerate(work)
        ]
        return sum(len(reply.span.tokens) for reply in sampler.sample(requests))

    return _rate(draw, quick)


def vllm_sampling(folder: str, quick: bool) -> dict[str, float]:
    from vllm import LLM, SamplingParams

    llm = LLM(folder, gpu_memory_utilization=0.8)

    def draw(work: list[Request]) -> int:
        settings = {"temperature": 0.6, "top_p": 0.95, "ignore_eos": True}
        outputs = llm.generate(
            [{"prompt_token_ids": ids} for ids, _ in work],
            [SamplingParams(max_tokens=n, **settings) for _, n in work],
            use_tqdm=False,
        )
        return sum(len(output.outputs[0].token_ids) for output in outputs)

    return _rate(draw, quick)


def grpo_steps(folder: str, quick: bool, sharding: str) -> dict[str, float]:
    """Two steps on each GPU, of which the second is timed. The sharding `trl` is stock TRL."""
    from rl.cli.doctor.hardware import this_machine
    from rl.cli.doctor.shape import shape_of
    from rl.core import ranks
    from rl.study.recipes.load import load_recipe
    from rl.training.memory import Workload, memory_of
    from scripts.benchmarks import steps

    prompts, samples, length = (2, 4, 8) if quick else (8, 8, 512)
    work, on_gpu = Step("", (), steps=2, stock_steps=2, endless=True), torch.cuda.is_available()
    keys: dict[str, Any] = {"model": folder, "sampling.max_tokens": length, "sampling.stop": []}
    keys |= {"train": {"algorithm": "grpo", "steps": 2}}  # TRL's own gradient
    keys |= {"train.prompts": prompts * ranks.WORLD, "train.samples": samples}
    with tempfile.TemporaryDirectory() as out:
        if sharding == "trl":
            recipe = load_recipe("quickstart", keys | {"out": out, "train.prompts": prompts})
            vllm = {
                "use_vllm": True,
                "vllm_mode": "colocate",
                "generation_kwargs": {"ignore_eos": True},
            }
            gpu = {"use_cpu": False, "bf16": True, **vllm} if on_gpu else {}
            return {"seconds": steps.stock_trl(work, recipe, **gpu).seconds}
        recipe = load_recipe("quickstart", keys | {"out": out, "train.sharding": sharding})
        ranks.join()
        # Before the trainer: once ZeRO-3 is set up, transformers builds no model without weights.
        plan = Workload(recipe, shape_of(recipe), this_machine().device, ranks.WORLD)
        own_the_process()  # as the command line does
        _, trainer = steps.recipe_trainer(recipe, work.endless)
        seconds = steps.time_steps(trainer)[-1]
    norms = [row["grad_norm"] for row in trainer.state.log_history if "grad_norm" in row]
    assert len(norms) == 2 and all(0 < norm < float("inf") for norm in norms), norms
    if on_gpu:  # torch's own peak, and what CUDA's context and NCCL hold beside it
        free, total = torch.cuda.mem_get_info()
        peak = torch.cuda.max_memory_reserved() + total - free - torch.cuda.memory_reserved()
    else:
        peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * 1024
    ranks.leave()
    return {"seconds": seconds, "peak": peak, "estimate": memory_of(plan).peak}


if __name__ == "__main__":
    what, folder, *flags = sys.argv[1:]
    sampling = {"ours": our_sampling, "vllm": vllm_sampling}.get(what)
    found = sampling(folder, bool(flags)) if sampling else grpo_steps(folder, bool(flags), what)
    print(MARK + json.dumps(found))
