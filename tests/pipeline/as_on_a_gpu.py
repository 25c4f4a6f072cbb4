"""Runs the pipeline on a CPU in a GPU's modes: bf16 under autocast, and no inference mode.

test_gpu_memory.py starts this as one launched rank, so that DeepSpeed is really used. It writes to
`FOLDER/found.json` where each scenario kept a graph, and what was still alive after each stage.
"""

import gc
import json
import sys
import traceback
import weakref
from collections import Counter
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from unittest.mock import patch

import torch
from torch.nn.modules.module import register_module_parameter_registration_hook
from torch.optim.optimizer import register_optimizer_step_post_hook
from transformers import Trainer

import rl
from rl.sampling.backends import local
from rl.study.steps import Planner

# The functions that compute a training loss. Rollouts, the teacher and the reference are outside.
LOSSES = {"backward_in_passes", "compute_loss"}


class Watch:
    """Follows every graph, weight, optimiser and trainer, and keeps none of them alive."""

    def __init__(self):
        self.references = []
        self.graphs = Counter()  # saved tensors, by the place that saved them
        self.engines = []  # what wrapped each trained model
        self.alive = {}  # by the stage that had just ended

    def follow(self, kind, thing):
        self.references.append((kind, weakref.ref(thing)))

    def on_parameter(self, module, name, parameter):
        self.follow("weight", parameter)

    def on_optimiser_step(self, optimiser, args, kwargs):
        self.follow("optimiser", optimiser)
        for state in optimiser.state.values():
            for tensor in filter(torch.is_tensor, state.values()):
                self.follow("optimiser state", tensor)

    def on_saved_tensor(self, tensor):
        stack = [frame.f_code for frame, _ in traceback.walk_stack(sys._getframe())]
        if any(code.co_name in LOSSES for code in stack):
            self.graphs["loss"] += 1
        else:
            ours = [code.co_name for code in stack if code.co_filename.startswith(rl.__path__[0])]
            self.graphs[" < ".join(ours[:6])] += 1
        return tensor.detach()

    def take_stock(self, stage):
        self.alive[stage] = Counter(kind for kind, held in self.references if held() is not None)

    @contextmanager
    def watching(self):
        train, make = Trainer.train, Planner.make

        def watched_train(trainer, **options):
            self.follow("trainer", trainer)
            train(trainer, **options)
            stage = getattr(trainer.model_wrapped, "zero_optimization_stage", None)
            self.engines.append(f"zero{int(stage())}" if stage else "ddp")

        def watched_make(planner, recipe):
            make(planner, recipe)
            if recipe.makes_model:
                self.take_stock(Path(recipe.out).name)

        with (
            register_module_parameter_registration_hook(self.on_parameter),
            register_optimizer_step_post_hook(self.on_optimiser_step),
            torch.autograd.graph.saved_tensors_hooks(self.on_saved_tensor, lambda tensor: tensor),
            patch.object(Trainer, "train", watched_train),
            patch.object(Planner, "make", watched_make),
            patch.object(rl.Result, "save"),  # the page needs no model, and its figures are slow
        ):
            yield


def watched(scenario):
    gc.collect()
    gc.freeze()  # only so that later collections are quick
    watch = Watch()
    with watch.watching():
        scenario()
    gc.collect()
    watch.take_stock("the end")
    followed = sorted({kind for kind, _ in watch.references})
    return {
        "graphs": watch.graphs,
        "engines": watch.engines,
        "alive": watch.alive,
        "followed": followed,
    }


def recipe_for(model):
    return {
        "model": model,
        "task": {"name": "arithmetic", "digits": 1},
        "prompt": {"template": "{problem} ="},
        "sampling": {"max_tokens": 5, "stop": ["\n"]},
        "train": {"steps": 1, "prompts": 2, "samples": 8, "lr": 1e-3},
        "eval": {"problems": 2, "samples": 8, "temperature": 1.0, "base_tries": 32, "fair": False},
    }


ALL_TERMS = {"kl": 0.05, "forward_kl": 0.1, "validate_every": 1, "validate_problems": 2}
ALL_EVIDENCE = {
    "eval": {"divergence": True, "exact": True, "reach": True, "fair": True},
    "eval.fair_problems": 2,
    "eval.fair_temperatures": [1.0],
    "controls.sharpened": True,
}


def train_with_every_term(model, sharding, out):
    rl.train(recipe_for(model), {"train": ALL_TERMS | {"sharding": sharding}}, out=out)


def run_with_all_evidence(model, out):
    stages = {
        "policy": {"train": ALL_TERMS, **ALL_EVIDENCE},
        "distilled": {"train.algorithm": "distill", "train.teacher": model},
    }
    rl.run(recipe_for(model), {"train.sharding": "zero2", "stages": stages}, out=out)


def use_a_reward_model(model, out):
    stages = {
        "samples": {"kind": "collect", "collect": {"samples": 32, "keep": 2}},
        "sft": {"kind": "sft", "sft.data": "samples"},
        "rater": {
            "kind": "reward-model",
            "reward_model": {"data": "samples", "labels": "rollouts"},
        },
        "stock": {"model": "base", "train.engine": "stock", "train.kl": 0.05},
    }
    rl.train(recipe_for(model), {"stages": stages, "train.sharding": "zero2"}, out=out)
    strategy = {"name": "best-of-n", "samples": 2, "reward_model": str(out / "rater")}
    rl.evaluate(recipe_for(model), {"strategy": strategy}, out=out.with_name("best-of-n"))


def compare(model, trained, out):
    """With a cut, and responses too long for the walk of the token tree."""
    keys = {"sampling.max_tokens": 40, "eval.top_p": 0.9, "eval.fair": False}
    rl.compare(model, trained, keys, recipe=recipe_for(model), out=out)


def train_beside_vllm(model, out):
    """vLLM's engine freezes the collector as it starts, when our model and trainer exist."""
    build = Trainer.__init__

    def build_and_freeze(*args, **options):
        build(*args, **options)
        gc.freeze()

    with patch.object(Trainer, "__init__", build_and_freeze):
        rl.train(recipe_for(model), {"train.sharding": "zero2"}, out=out)


def main(model, folder):
    local.uses_bf16 = lambda device: True  # the modules that use it are imported later
    gc.disable()  # so that memory is returned only where the program sees to it
    scenarios = {
        "ddp": partial(train_with_every_term, model, "ddp", folder / "ddp"),
        "zero2": partial(run_with_all_evidence, model, folder / "zero2"),
        "zero3": partial(train_with_every_term, model, "zero3", folder / "zero3"),
        "reward model": partial(use_a_reward_model, model, folder / "chain"),
        "compare": partial(compare, model, folder / "ddp", folder / "compare"),
        "beside vllm": partial(train_beside_vllm, model, folder / "vllm"),
    }
    found = {name: watched(scenario) for name, scenario in scenarios.items()}
    (folder / "found.json").write_text(json.dumps(found))


if __name__ == "__main__":
    main(sys.argv[1], Path(sys.argv[2]))
