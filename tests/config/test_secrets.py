"""A secret in a recipe is refused before it can be written or shown."""

import json

import pytest
from typer.testing import CliRunner

import rl
from rl.cli.main import app
from rl.study.recipes.load import load_recipe

HUSH = "hush" * 9


@pytest.mark.parametrize(
    "word",
    [
        "train.trl.hub_token=hush",
        "train.trl={hub_token: hush}",
        "arms={a: {train.trl.hub_token: hush}}",
        "sampling.chat_template_kwargs={api_key: hush}",
        "model=https://me:hush@example.org/model",
        "task.path=https://example.org/a.jsonl?download=1&access_token=hush",
        "trained=[a, 'https://hush@example.org/b']",
        f"wandb.name=hf_{HUSH}",
        f"train.steps=sk-proj-{HUSH}",
        f"reward.custom={{hf_{HUSH}: 1}}",
        f"prompt.template={{problem}} {HUSH}-from-the-shell",
    ],
)
@pytest.mark.parametrize("command", ["run", "eval", "doctor", "launch --slurm --dry-run --ranks=1"])
def test_a_secret_is_refused_and_not_shown(command, word, tiny_recipe, tmp_path, monkeypatch):
    monkeypatch.setenv("MY_API_KEY", f"{HUSH}-from-the-shell")
    result = CliRunner().invoke(app, [*command.split(), tiny_recipe, word])
    assert isinstance(result.exception, rl.UserError)
    assert "would be written to the run's files" in str(result.exception)
    assert "hush" not in f"{result.exception}{result.output}"
    assert not (tmp_path / "run").exists()


def test_a_secret_in_the_recipe_itself_is_refused():
    with pytest.raises(rl.UserError, match="hub_token holds an access token"):
        rl.train({"model": "new", "train": {"trl": {"hub_token": "hush"}}})


@pytest.mark.parametrize(
    "word",
    [
        "sampling.chat_template_kwargs={eos_token: </s>}",
        "arms={token: {train.algorithm: grpo}, secret: {train.lr: 0.1}}",
        "out=runs/hf_baseline-task-0123456789abcdef0123456789abcdef",
        "prompt.template=See https://example.org/a?page=2 or ask me@example.org. EMPTY {problem}",
    ],
)
def test_what_only_resembles_a_secret_is_taken(word, tiny_recipe, monkeypatch):
    monkeypatch.setenv("OPENAI_API_KEY", "EMPTY")
    load_recipe(tiny_recipe, [word])


def test_a_run_that_stored_a_token_resumes_and_loses_it(tiny_recipe, tmp_path):
    rl.train(tiny_recipe, ["train.steps=2"])
    record = json.loads((path := tmp_path / "run/run.json").read_text())
    record["recipe"]["train"]["trl"] = {"hub_token": "hush", "save_total_limit": 10}
    path.write_text(json.dumps(record))
    rl.train(tiny_recipe, ["train.steps=2"])
    assert "hush" not in path.read_text()
