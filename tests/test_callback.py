"""`rl.PassAtK`, in TRL's own trainer."""

import json
import random
import subprocess
import sys
from pathlib import Path

import pytest
import torch
from datasets import Dataset
from peft import IA3Config, LoraConfig
from safetensors.torch import load_file
from transformers import AutoModelForCausalLM, AutoTokenizer, TrainerCallback
from trl import GRPOConfig, GRPOTrainer

import rl
from rl.sampling.backends.text import Codec
from rl.sampling.engine.support import put_on_tree
from tests.tiny import CHAT_TEMPLATE

SUMS = [{"prompt": f"{a} + {b} = ", "answer": a + b} for a in range(1, 10) for b in range(1, 10)]
TEST, TRAIN = SUMS[::8], [row for at, row in enumerate(SUMS) if at % 8]
QUICK = {"eval.samples": 8, "eval.temperature": 1.0, "eval.fair": False, "eval.base_tries": 16}
QUICK |= {"eval.exact": False, "eval.divergence": False, "eval.reach": False}
QUICK |= {"controls.sharpened": False, "sampling.stop": ["\n"]}
LORA = {"r": 2, "target_modules": ["q_proj", "v_proj"], "lora_dropout": 0.1}


def noisy_reward(completions, **_):
    """It draws from the global streams, so that any disturbance of them changes the weights."""
    return [random.random() + torch.rand(1).item() for _ in completions]


def trainer_of(model, folder, *callbacks, rows=TRAIN, peft=None, tokenizer=None, **changes):
    keys = {"max_steps": 4, "per_device_train_batch_size": 8, "num_generations": 4}
    keys |= {"max_completion_length": 4, "learning_rate": 3e-3, "lr_scheduler_type": "constant"}
    keys |= {"use_cpu": True, "bf16": False, "report_to": [], "disable_tqdm": True}
    keys |= {"logging_steps": 3, "save_steps": 2}
    return GRPOTrainer(
        str(model) if isinstance(model, Path) else model,
        noisy_reward,
        GRPOConfig(str(folder), **keys | changes),
        Dataset.from_list(rows) if isinstance(rows, list) else rows,
        processing_class=tokenizer,
        callbacks=list(callbacks),
        peft_config=peft,
    )


def logged(trainer, key):
    return {row["step"]: row[key] for row in trainer.state.log_history if key in row}


def texts(result, model):
    return [(row["problem"], row["text"]) for row in result.samples(model)]


def figure(result):
    points = result.to_json()["checkpoints"]
    return {point["step"]: point["pass_at_k"] for point in points}


class Crash(TrainerCallback):
    def on_step_end(self, args, state, control, **_):
        if state.global_step == 3:
            raise KeyboardInterrupt


@pytest.mark.parametrize("lora", [False, True])
def test_training_is_undisturbed_and_ends_with_the_verdict(lora, adder, tmp_path):
    def grader(response, problem):
        random.random(), torch.rand(1)
        return response.strip() == problem.gold

    def trained(folder, *callbacks):
        trainer = trainer_of(adder(), folder, *callbacks, peft=LoraConfig(**LORA) if lora else None)
        trainer.train()
        return trainer

    keys = QUICK | {"task.grader": grader}
    check = rl.PassAtK([*TEST, TRAIN[0]], keys, every=2)
    with pytest.raises(rl.UserError, match="no result until"):
        _ = check.result
    plain, watched = trained(tmp_path / "plain"), trained(tmp_path / "watched", check)

    weights = watched.model.state_dict()
    assert all(torch.equal(each, weights[name]) for name, each in plain.model.state_dict().items())
    for key in ("loss", "reward"):
        assert logged(watched, key) == logged(plain, key) != {}
    assert "train_loss" in watched.state.log_history[-1]
    assert watched.model.training == plain.model.training
    assert watched.model.config.to_dict() == plain.model.config.to_dict()

    out, result = tmp_path / "watched" / "pass-at-k", check.result
    assert isinstance(result, rl.Result) and result.verdict == rl.load(out).verdict is not None
    assert result.to_json()["trained_on"] == 1
    for k in (1, 8):
        on_the_page = {step: point[str(k)] for step, point in figure(result).items()}
        assert list(on_the_page) == [0, 2, 4]
        assert logged(watched, f"eval_pass@{k}") == pytest.approx(on_the_page)
    assert not list(out.rglob("*.safetensors")) and not (out / ".rlvr-weights").exists()

    # The two models are those that the trainer began with and ended with.
    watched.save_model(tmp_path / "final")
    rows = [{"problem": row["prompt"], "answer": row["answer"]} for row in [*TEST, TRAIN[0]]]
    keys |= {"task": rows, "prompt.template": "{problem} ", "sampling.max_tokens": 4}
    from_disk = rl.compare(adder(), tmp_path / "final", keys, out=tmp_path / "from-disk")
    for model in ("base", "trained"):
        assert [text for _, text in texts(result, model)] == [t for _, t in texts(from_disk, model)]


def test_the_search_and_further_tries_use_the_base_and_other_problems(adder, tmp_path):
    def grader(response, problem):
        """The base fails at first, so every problem is open until its first further try."""
        return trainer.state.global_step > 0

    base, trained = tmp_path / "a/eval/base", tmp_path / "a/eval/trained"
    keys = QUICK | {"eval.fair": True, "eval.fair_temperatures": [1.0], "eval.samples": 2}
    keys |= {"task.validation": [*TRAIN[:4], TEST[0]], "task.grader": grader}
    keys |= {"eval.base_tries": 4096}
    check = rl.PassAtK(TEST, keys, out=tmp_path / "a")
    trainer = trainer_of(adder(), tmp_path, check, max_steps=2)
    trainer.train()

    def weights(folder):
        return json.loads((folder / "eval.json").read_text())["weights"]

    searches = list(base.glob("search*/**/eval.json"))
    assert searches and all(weights(each.parent) == weights(base) for each in searches)
    assert weights(base / "further-tries") == weights(base) != weights(trained)
    searched = {
        json.loads(line)["problem"]
        for each in searches
        for line in each.with_name("problems.jsonl").read_text().splitlines()
    }
    assert searched <= {row["prompt"] for row in TRAIN[:4]}
    assert check.result.to_json()["fair"]


@pytest.mark.parametrize("lora", [False, pytest.param(True, marks=pytest.mark.slow)])
def test_a_resumed_training_keeps_the_base_of_step_0(lora, adder, tmp_path):
    def train(folder, *others, out="check", resume=None, model=None, **changes):
        check = rl.PassAtK(TEST, QUICK, out=tmp_path / out, every=2)
        peft = LoraConfig(**LORA) if lora else None
        trainer = trainer_of(
            model or adder(), tmp_path / folder, check, *others, peft=peft, **changes
        )
        trainer.train(resume_from_checkpoint=resume)
        return check.result, trainer

    with pytest.raises(KeyboardInterrupt):
        train("a", Crash())
    resumed, trainer = train("a", resume=True)
    assert list(figure(resumed)) == list(logged(trainer, "eval_pass@1")) == [0, 2, 4]
    base = texts(resumed, "base")

    longer, _ = train("a", resume=True, max_steps=5)  # the copy of the base is gone by now
    assert list(figure(longer)) == [0, 2, 4, 5] and texts(longer, "base") == base
    assert not list((tmp_path / "check").glob("eval/stale-*"))

    checkpoint = str(tmp_path / "a" / "checkpoint-4")
    joined, _ = train("a", resume=checkpoint, out="late", max_steps=5)
    assert texts(joined, "base") == base

    if not lora:
        for out in ("check", "new"):
            with pytest.raises(rl.UserError, match="weights at step 0"):
                train("a", resume=checkpoint, out=out, model=checkpoint, max_steps=5)
            assert not list((tmp_path / out).rglob("*.safetensors"))
        again, _ = train("b", max_steps=3)  # another training takes the folder over
        assert list(figure(again)) == [0, 2, 3]


@pytest.mark.parametrize("is_chat", [False, True])
def test_the_model_is_asked_as_the_trainer_asks_it(is_chat, adder, tmp_path, monkeypatch):
    def row(n):
        said = f" {n} + 1\xa0=\n"
        system = [{"role": "system", "content": "Add. "}] * (n % 2)
        prompt = [*system, {"role": "user", "content": said}] if is_chat else said
        return {"prompt": prompt, "question": "not this", "context": "nor this", "answer": n + 1}

    asked, prompt = set(), Codec.prompt

    def spy(self, content):
        span = prompt(self, content)
        asked.add(span.tokens)
        return span

    monkeypatch.setattr(Codec, "prompt", spy)
    tokenizer = AutoTokenizer.from_pretrained(adder())
    tokenizer.chat_template = "{{ greeting }}" + CHAT_TEMPLATE
    rows = [row(1), row(2)]
    check = rl.PassAtK(Dataset.from_list(rows).to_pandas(), QUICK | {"sampling.stop": []})
    changes = {"chat_template_kwargs": {"greeting": "Hi", "unread": 1}, "max_steps": 1}
    training = [row(n) for n in range(30, 34)]
    trainer = trainer_of(adder(), tmp_path, check, rows=training, tokenizer=tokenizer, **changes)
    trainer.train()
    assert asked == set(map(tuple, trainer._tokenize_prompts([r["prompt"] for r in rows])[0]))
    assert max(each["tokens"] for each in check.result.samples()) == 4


def test_a_model_on_the_tree_stays_there_and_the_best_model_is_judged(adder, tmp_path):
    class OnTree(TrainerCallback):
        """Has the model on the tree whenever the next callback looks at it."""

        def on_step_begin(self, args, state, control, model, **_):
            put_on_tree(model)

    class OffTree(TrainerCallback):
        def on_step_begin(self, args, state, control, model, **_):
            assert model.config._attn_implementation != "sdpa" and model.is_activation_checkpointing
            model.set_attn_implementation("sdpa")

        def on_save(self, args, state, control, **_):
            state.best_global_step, state.best_model_checkpoint = 2, f"{tmp_path}/checkpoint-2"

    check = rl.PassAtK(TEST, QUICK, every=1)
    trainer = trainer_of(adder(), tmp_path, OnTree(), check, OffTree(), max_steps=3)
    trainer.args.load_best_model_at_end = True
    trainer.train()
    assert list(figure(check.result)) == list(logged(trainer, "eval_pass@1")) == [0, 1, 2, 3]
    best, second = (tmp_path / f"pass-at-k/eval/{name}/eval.json" for name in ("trained", "step-2"))
    assert json.loads(best.read_text())["weights"] == json.loads(second.read_text())["weights"]


def test_our_trainer_with_a_grader_of_columns_and_no_answers(adder, tmp_path):
    def is_sum(completions, meta, **_):
        return [
            float(text == str(each["sum"])) for text, each in zip(completions, meta, strict=True)
        ]

    rows = [{"prompt": row["prompt"], "meta": {"sum": row["answer"]}} for row in TEST]
    check = rl.PassAtK(Dataset.from_list(rows), QUICK | {"task.grader": is_sum})
    keys = {"max_steps": 1, "num_generations": 4, "max_completion_length": 4, "use_cpu": True}
    config = GRPOConfig(str(tmp_path), save_strategy="no", bf16=False, report_to=[], **keys)
    trainer = rl.GRPOTrainer(str(adder()), noisy_reward, config, Dataset.from_list(TRAIN))
    trainer.add_callback(check)
    trainer.args.push_to_hub = True  # set this late and with no saves, nothing is uploaded
    trainer.train()

    assert [path.name for path in tmp_path.glob("*pass-at-k")] == ["_pass-at-k"]
    samples, sums = check.result.samples("base"), {r["prompt"]: str(r["answer"]) for r in TEST}
    assert 0 < logged(trainer, "eval_pass@1")[0] < 1
    ended = [row for row in samples if row["finish"] != "length"]
    assert all(row["correct"] == (row["text"] == sums[row["problem"]]) for row in ended)
    methods = rl.load(tmp_path / "_pass-at-k").to_json()["methods"]
    assert "graded by the custom grader is_sum." in methods and "verifier" not in methods


def test_the_scores_reach_report_to(adder, tmp_path, monkeypatch):
    import wandb

    monkeypatch.setenv("WANDB_MODE", "offline")
    monkeypatch.setenv("WANDB_DIR", str(tmp_path))
    monkeypatch.setenv("WANDB_CONSOLE", "off")
    for name in ("exit", "excepthook"):  # a wandb run replaces them for good
        monkeypatch.setattr(sys, name, getattr(sys, name))
    check = rl.PassAtK(TEST, QUICK)
    try:
        trainer_of(adder(), tmp_path, check, report_to="wandb", max_steps=1).train()
        logged_last = wandb.run.summary["eval/pass@8"]
    finally:
        wandb.finish()
        wandb.teardown()
    assert logged_last == pytest.approx(check.result.pass_at_k["trained"][8])


@pytest.mark.parametrize(
    ("rows", "keys", "message"),
    [
        ([], {}, "no rows"),
        ("gsm8k", {}, "Cannot read a str"),
        ([{"problem": "1 + 1", "answer": 2}], {}, "has no prompt"),
        ([{"prompt": "1 + 1"}], {}, "answer"),
        ([TEST[0], {"prompt": [{"role": "user", "content": "1"}]}], {}, "mixes texts"),
        (TEST, {"eval.sampels": 4}, "samples"),
        (TEST, 16, "no recipe keys"),
        (TEST, {"eval.every": 0}, "every"),
        (TEST, {"train.lr": 1}, "cannot take train.lr"),
        (TEST, {"eval.backend": "openai"}, "our own engine"),
        (TEST, {"task.validation": [{"answer": 1}]}, "prompt"),
    ],
)
def test_bad_rows_and_overrides_are_refused_at_once(rows, keys, message):
    with pytest.raises(rl.UserError, match=message):
        rl.PassAtK(rows, keys)


def test_what_cannot_work_is_refused_before_the_first_step(adder, tmp_path):
    def refused(message, rows=TEST, keys=None, training=TRAIN, **options):
        check, trainer = rl.PassAtK(rows, QUICK | (keys or {}), out=tmp_path / "out"), None
        with pytest.raises(rl.UserError, match=message):
            trainer = trainer_of(adder(), tmp_path, check, rows=training, **options)
            trainer.train()
        assert not (trainer and trainer.state.global_step)
        assert not list(tmp_path.rglob("*.safetensors"))

    refused("none is left for a verdict", rows=TRAIN[:3])
    refused("leave no room", keys={"sampling.max_tokens": 4096})
    refused("streamed", training=Dataset.from_list(TRAIN).to_iterable_dataset())
    refused("no LoRA", peft=IA3Config(task_type="CAUSAL_LM"))
    (tmp_path / "out").mkdir(exist_ok=True)
    (tmp_path / "out" / "report.md").write_text("mine")
    refused("did not write")
    assert (tmp_path / "out" / "report.md").read_text() == "mine"


ON_RANKS = """
import json, os, sys
from pathlib import Path
import rl
from safetensors.torch import save_model
from tests.test_callback import QUICK, TEST, logged, trainer_of

model, rank = Path(sys.argv[1]), os.environ["RANK"]
check = rl.PassAtK(TEST, QUICK, every=2)
for name, callbacks in {"plain": [], "watched": [check]}.items():
    trainer = trainer_of(model, name, *callbacks, ddp_backend="gloo")
    trainer.train()
    save_model(trainer.model, f"{name}-{rank}.safetensors")
Path(f"{rank}.json").write_text(json.dumps([check.result.verdict, logged(trainer, "eval_pass@1")]))
rl.core.ranks.leave()
"""


@pytest.mark.slow
def test_two_ranks_train_as_they_would_without_it(adder, tmp_path, monkeypatch):
    monkeypatch.setenv("PYTHONPATH", str(Path(__file__).parents[1]))
    (tmp_path / "program.py").write_text(ON_RANKS)
    launcher = [sys.executable, "-m", "torch.distributed.run", "--standalone", "--nproc-per-node=2"]
    command = [*launcher, "program.py", adder()]
    done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, timeout=500)
    assert done.returncode == 0, done.stderr
    plain = load_file(tmp_path / "plain-0.safetensors")
    for rank in (0, 1):
        watched = load_file(tmp_path / f"watched-{rank}.safetensors")
        assert all(torch.equal(each, watched[name]) for name, each in plain.items())
    first, second = (json.loads((tmp_path / f"{rank}.json").read_text()) for rank in (0, 1))
    assert first == second and list(first[1]) == ["0", "2", "4"]
    assert first[0] == rl.load(tmp_path / "watched" / "pass-at-k").verdict is not None


def test_sharded_weights_are_refused(adder, tmp_path):
    from transformers.integrations.deepspeed import HfDeepSpeedConfig

    model, check = AutoModelForCausalLM.from_pretrained(adder()), rl.PassAtK(TEST, QUICK)
    trainer = trainer_of(model, tmp_path)
    trainer.add_callback(check)
    zero_3 = HfDeepSpeedConfig({"zero_optimization": {"stage": 3}})  # in force while it lives
    try:
        with pytest.raises(rl.UserError, match="ZeRO-3"):
            trainer.train()
    finally:
        del zero_3
