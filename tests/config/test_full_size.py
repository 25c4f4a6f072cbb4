import json

import pytest

from rl.core.store.files import read_rows
from rl.core.types import Problem
from rl.sampling.prompts import choose_format
from rl.study.recipes.load import load_recipe, shipped_recipes
from tests.running import run_recipe

NAMES = ["qwen-1.5b-gsm8k", "qwen-1.5b-math", "qwen-7b-gsm8k", "qwen-7b-math"]


@pytest.mark.parametrize("name", NAMES)
def test_it_evaluates_as_yue_et_al_do(name):
    assert name in shipped_recipes()
    recipe = load_recipe(name)
    assert (recipe.eval.temperature, recipe.eval.top_p) == (0.6, 0.95)
    assert recipe.sampling.max_tokens + 1024 <= 4096
    assert choose_format(recipe, has_chat_template=True).render(Problem("", "1 + 1?", "2")) == (
        "<|im_start|>system\nYou are a helpful assistant.<|im_end|>\n<|im_start|>user\n1 + 1?\n"
        "Please reason step by step, and put your final answer within \\boxed{}.<|im_end|>\n"
        "<|im_start|>assistant\n"
    )


def local_copy(folder, row, **splits):
    """A few rows in the layout that the data set has on the hub."""
    folder.mkdir()
    for split, numbers in splits.items():
        (folder / f"{split}.jsonl").write_text("".join(json.dumps(row(n)) + "\n" for n in numbers))
    return folder


@pytest.mark.parametrize("name", NAMES)
def test_it_runs_a_step_with_a_tiny_model(name, adder, tmp_path):
    def gsm8k(n):
        return {"question": f"What is {n} + 1?", "answer": f"Add one.\n#### {n + 1}"}

    def math(n):
        return {"problem": f"Find ${n} + 1$.", "solution": f"It is $\\boxed{{{n + 1}}}$."}

    row = gsm8k if "gsm8k" in name else math
    copy = local_copy(tmp_path / "copy", row, train=range(6), test=range(6, 9))
    data = [f"task.hub={copy}", "task.subset=null"]
    if row is math:
        data += [f"task.test.hub={local_copy(tmp_path / '500', row, test=range(6, 8))}"]
    small = ["train.steps=1", "train.prompts=2", "sampling.max_tokens=4", "eval.samples=2"]
    run = run_recipe(load_recipe(name, [f"model={adder()}", f"out={tmp_path}/run", *data, *small]))
    assert [row["step"] for row in read_rows(run.metrics)] == [1]
    assert len(list(read_rows(run.eval("trained").samples))) == (4 if row is math else 6)
