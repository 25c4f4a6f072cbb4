"""`rl.evaluate` and `rl.compare` on models in memory, and `rl.load` on rows."""

import pandas as pd
import pytest
import torch
from datasets import Dataset
from peft import LoraConfig, get_peft_model
from transformers import AutoModelForCausalLM

import rl
from rl.sampling.backends.in_memory import save_in_memory
from rl.sampling.backends.loading import load_model
from rl.sampling.engine.support import put_on_tree
from tests.tiny import CHAT_TEMPLATE, byte_tokenizer, tiny_model

ROWS = [{"problem": f"{a} + 3", "answer": a + 3} for a in range(1, 7)]
KEYS = {"task": ROWS, "prompt.template": "{problem} =", "sampling.max_tokens": 4}
KEYS |= {"eval.samples": 8, "eval.temperature": 1.0}
PAIR = KEYS | {"eval.fair": False, "eval.base_tries": 0, "eval.exact": False}
PAIR |= {"controls.sharpened": False, "eval.divergence": False}


def texts(result, model=None):
    return [row["text"] for row in result.samples(model)]


@torch.no_grad()
def nudge(model):
    for parameter in model.parameters():
        if parameter.requires_grad:
            parameter += 0.05 * torch.randn_like(parameter)


def with_lora(model, **keys):
    return get_peft_model(model, LoraConfig(r=2, target_modules=["q_proj", "v_proj"], **keys))


def beside_a_reference(model):
    model = with_lora(model)
    model.add_adapter("ref", model.peft_config["default"])
    return model


def by_transformers(model):
    model.add_adapter(LoraConfig(r=2, target_modules=["q_proj"]))
    return model


@pytest.mark.parametrize(
    "wrap",
    [
        lambda model: model,
        with_lora,
        beside_a_reference,
        by_transformers,
        lambda model: with_lora(model, use_dora=True, modules_to_save=["lm_head"]),
        lambda model: with_lora(model, init_lora_weights="pissa"),
        lambda model: with_lora(model, trainable_token_indices=[5, 6]),
    ],
)
def test_a_copy_computes_what_the_model_does(wrap, tmp_path):
    model, ids = wrap(tiny_model("llama")).eval(), torch.tensor([[5, 6, 7, 8]])
    for step in ("untrained", "trained"):
        save_in_memory(model, byte_tokenizer(), tmp_path / step)
        copy = load_model(str(tmp_path / step), tree=False).model
        assert torch.allclose(copy(ids).logits, model(ids).logits, atol=1e-4)
        nudge(model)


def test_samples_follow_the_weights_and_the_model_is_left_alone(adder, tmp_path):
    model = AutoModelForCausalLM.from_pretrained(adder()).train()
    put_on_tree(model)
    model.config.use_cache = False
    before = model.config.to_dict(), model.config._attn_implementation
    out = tmp_path / "memory"

    first = texts(rl.evaluate(model, KEYS, out=out))
    assert first == texts(rl.evaluate({"model": adder()}, KEYS, out=tmp_path / "disk"))
    assert model.training and (model.config.to_dict(), model.config._attn_implementation) == before
    earlier = rl.evaluate({"model": model}, KEYS, out=out, tokenizer=adder())
    assert first == texts(earlier)
    assert not list(out.glob("stale-*")) and not (out / ".rlvr-weights").exists()

    nudge(model)
    assert first != texts(rl.evaluate(None, KEYS | {"model": model}, out=out))
    with pytest.raises(rl.UserError, match="another model's samples"):
        earlier.samples()


def test_another_chat_template_makes_another_model(tmp_path):
    model, tokenizer = tiny_model("llama"), byte_tokenizer()
    found = []
    for template in (CHAT_TEMPLATE, f"Hi{CHAT_TEMPLATE}"):
        tokenizer.chat_template = template
        keys = KEYS | {"prompt.style": "chat"}
        found.append(texts(rl.evaluate(model, keys, out=tmp_path, tokenizer=tokenizer)))
    assert found[0] != found[1]


def test_a_model_in_memory_is_compared_as_its_folder_is(adder, tmp_path):
    base, trained = (AutoModelForCausalLM.from_pretrained(adder()) for _ in range(2))
    trained = with_lora(trained)
    nudge(trained)
    trained.save_pretrained(tmp_path / "adapter")
    from_disk = rl.compare(adder(), tmp_path / "adapter", PAIR, out=tmp_path / "disk")
    result = rl.compare(adder(), trained, PAIR, out=tmp_path / "memory")
    assert result.verdict == from_disk.verdict is not None
    assert texts(result) == texts(from_disk)

    nudge(trained)
    assert texts(rl.compare(adder(), trained, PAIR, out=tmp_path / "memory")) != texts(from_disk)
    several = rl.compare(base, [trained, tmp_path / "adapter"], PAIR, out=tmp_path / "several")
    first, second = several.members.values()
    assert texts(second) == texts(from_disk) != texts(first)
    assert not list((tmp_path / "several").rglob("*.safetensors"))


def test_a_refusal_leaves_nothing_behind(tmp_path):
    model, wrapped, out = tiny_model("llama"), tiny_model("llama"), tmp_path / "out"
    with torch.device("meta"):
        offloaded = tiny_model("llama")
    for call, message in [
        (lambda: rl.evaluate(model, KEYS, out=out), "Give its tokenizer"),
        (lambda: rl.evaluate(torch.nn.Linear(1, 1), KEYS, out=out), "no language model"),
        (lambda: rl.evaluate(offloaded, KEYS, out=out), "sharded or offloaded"),
        (lambda: rl.evaluate(model, KEYS | {"eval.backend": "openai"}, out=out), "a server"),
        (lambda: rl.compare(model, (model, byte_tokenizer()), KEYS, out=out), "is no model"),
        (lambda: rl.compare(model, None, KEYS, out=out), "is no model"),
        (lambda: rl.compare(model, model, KEYS, out=out), "one object"),
        (lambda: rl.compare(wrapped, with_lora(wrapped), KEYS, out=out), "one object"),
        (lambda: rl.evaluate(model, ROWS, out=out), 'under the key "task"'),
        (lambda: rl.evaluate(model, pd.DataFrame(ROWS), out=out), 'under the key "task"'),
        (lambda: rl.run("quickstart", {"model": model}, out=out), "takes a name or a folder"),
    ]:
        with pytest.raises(rl.UserError, match=message):
            call()
        assert not out.exists()


def counts(correct):
    return [{"problem_id": f"p{n}", "n": 8, "correct": (correct + n) % 9} for n in range(12)]


@pytest.mark.parametrize("container", [list, iter, pd.DataFrame, Dataset.from_list])
def test_rows_load_as_their_files_do(container, tmp_path):
    paths = [tmp_path / "a.csv", tmp_path / "b.csv"]
    for path, correct in zip(paths, (0, 2), strict=True):
        pd.DataFrame(counts(correct)).to_csv(path, index=False)
    from_files = rl.load(*paths)
    for base in (paths[0], container(counts(0))):
        result = rl.load(base, container(counts(2)))
        assert (result.verdict, result.pass_at_k) == (from_files.verdict, from_files.pass_at_k)
    assert result.save(tmp_path / "report").exists()


def test_frames_of_samples_lists_and_a_runs_counts_load(adder, tmp_path):
    result = rl.compare(adder(), adder("qwen2"), PAIR, out=tmp_path)
    base, trained = (pd.DataFrame(result.samples(each)) for each in ("base", "trained"))
    grouped = base.groupby("problem_id").agg(n=("correct", "size"), correct=("correct", "sum"))
    both = pd.concat([base.assign(model="base"), trained.assign(model="trained")])
    for sources in (
        [base, trained],
        [grouped, trained],
        [both],
        [pd.read_csv(tmp_path / "counts.csv")],
    ):
        for model, curve in rl.load(*sources).pass_at_k.items():
            assert curve == pytest.approx(result.pass_at_k[model])

    lists = Dataset.from_list([{"id": "a", "responses": ["4", "5"]}]).to_pandas()
    graded = rl.load(lists, problems=pd.DataFrame({"id": ["a"], "answer": [4]}))
    assert graded.pass_at_k == {"base": {1: 0.5, 2: 1.0}}


@pytest.mark.parametrize(
    ("rows", "message"),
    [
        ([], "no rows in <table 1>"),
        (["a.csv"], "Row 1 of <table 1> is a str"),
        ({"n": [1]}, "Cannot read a dict"),
        (pd.DataFrame([[1, 2]]), "has no samples or counts"),
        ([{"x": 1}], "<table 1>, row 1 has no samples or counts"),
    ],
)
def test_bad_rows_are_refused(rows, message):
    with pytest.raises(rl.UserError, match=message):
        rl.load(rows)
