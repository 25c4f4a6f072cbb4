import numpy as np
import pytest
import torch
from datasets import Dataset
from safetensors.torch import load_file
from trl import SFTConfig, SFTTrainer

from rl.core.store.files import read_rows
from rl.core.types import UserError
from rl.sampling.backends.loading import load_model
from rl.sampling.prompts import choose_format
from rl.study.recipes.load import load_recipe
from rl.training.muon import orthogonalised
from rl.training.sft.data import gather_examples
from rl.training.sft.tokens import tokenize_examples
from tests.running import run_recipe, train_recipe

KEYS = [
    *("kind=sft", "prompt={style: scratchpad}", "sampling={max_tokens: 200}"),
    *("traces={style: compact, slips: 0.4}", "task.digits=[1, 3]", "task.size=6"),
]


@pytest.mark.parametrize("engine", ["tree", "stock"])
def test_the_steps_are_those_of_a_bare_sft_trainer(engine, tiny_recipe, tmp_path):
    whole = ["train.prompts=6", "train.steps=3", "train.batch_tokens=150", f"train.engine={engine}"]
    recipe = load_recipe(tiny_recipe, [*KEYS, *whole])
    ours = list(read_rows(train_recipe(recipe).metrics))

    loaded = load_model(recipe.model, tree=False)
    form, codec = choose_format(recipe, False), loaded.sampler(None).codec
    lessons = tokenize_examples(gather_examples(recipe), form, codec, None, 200)
    assert not all(lesson.loss_mask.all() for lesson in lessons)
    masks = [np.pad(lesson.loss_mask, (lesson.prompt_length, 0)).astype(int) for lesson in lessons]
    rows = {"input_ids": [lesson.tokens for lesson in lessons], "completion_mask": masks}
    config = SFTConfig(
        str(tmp_path / "bare"),
        per_device_train_batch_size=6,
        max_steps=3,
        learning_rate=recipe.train.lr,
        lr_scheduler_type="constant",
        completion_only_loss=True,
        logging_steps=1,
        use_cpu=True,
        bf16=False,
        save_strategy="no",
    )
    bare = SFTTrainer(loaded.model, config, None, Dataset.from_dict(rows), None, loaded.tokenizer)
    bare.train()
    for key in ("loss", "grad_norm"):
        theirs = [row[key] for row in bare.state.log_history[:3]]
        assert [row[key] for row in ours] == pytest.approx(theirs, rel=1e-3)


@pytest.mark.parametrize("optimizer", ["adamw", "muon"])
def test_a_resumed_run_is_bit_exact(optimizer, tiny_recipe, tmp_path):
    keys = [*KEYS, f"train.optimizer={optimizer}"]
    whole = train_recipe(load_recipe(tiny_recipe, [*keys, f"out={tmp_path / 'whole'}"]))
    train_recipe(load_recipe(tiny_recipe, [*keys, "train.steps=2"]))
    resumed = train_recipe(load_recipe(tiny_recipe, keys))
    one, other = (load_file(run.model / "model.safetensors") for run in (whole, resumed))
    assert all(torch.equal(one[name], other[name]) for name in one)


@pytest.mark.parametrize("shape", [(8, 24), (24, 8)])
def test_muon_keeps_a_gradients_directions_and_evens_their_sizes(shape):
    matrix = torch.randn(shape, generator=torch.Generator().manual_seed(0))
    left, _, right = torch.linalg.svd(matrix, full_matrices=False)
    sizes = left.T @ orthogonalised(matrix) @ right.T
    assert torch.allclose(sizes, sizes.diag().diag(), atol=1e-4)
    assert sizes.diag().min() > 0.6 and sizes.diag().max() < 1.25


def test_epochs_set_the_steps_and_grpos_keys_are_ignored(tiny_recipe):
    keys = ["sft.epochs=1.5", "train.algorithm=prorl", "train.validate_every=1", "train.lora=2"]
    run = train_recipe(load_recipe(tiny_recipe, [*KEYS, *keys, "train.validate_problems=1"]))
    rows = list(read_rows(run.metrics))
    assert [row["step"] for row in rows] == [1, 2, 3]  # 9 examples, 4 at a time
    assert all("validation" in row and "reset" not in row for row in rows)


def test_a_refused_prompt_can_be_mended_but_changed_data_cannot_go_on(tiny_recipe, tmp_path):
    data = tmp_path / "data.jsonl"
    data.write_text('{"problem": "Hi", "response": "Two\\nlines"}')
    keys = ["kind=sft", f"sft.data={data}"]
    with pytest.raises(UserError, match="would cut the response"):
        run_recipe(load_recipe(tiny_recipe, keys))
    train_recipe(load_recipe(tiny_recipe, [*keys, "sampling.stop=[]"]))
    data.write_text('{"problem": "Hi", "response": "One"}')
    with pytest.raises(UserError, match=r"What sft\.data names has changed"):
        train_recipe(load_recipe(tiny_recipe, [*keys, "sampling.stop=[]"]))


def test_a_loss_that_is_not_finite_stops_the_run(tiny_recipe):
    with pytest.raises(UserError, match=r"is not finite\. (Lower|The last good)"):
        train_recipe(load_recipe(tiny_recipe, [*KEYS, "train.lr=1e30"]))
