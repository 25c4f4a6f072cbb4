import json
import re
from importlib import metadata
from types import SimpleNamespace

import pytest
from transformers import AutoConfig
from typer.testing import CliRunner

from rl.cli.doctor import hardware
from rl.cli.doctor.disk import disk_of
from rl.cli.doctor.inputs import inputs
from rl.cli.doctor.shape import shape_of
from rl.cli.main import app
from rl.study.recipes.load import load_recipe
from rl.training.memory import Device, Workload, checkpoints_activations, memory_of
from tests.running import train_recipe

SIZES = ("hidden_size", "intermediate_size", "num_hidden_layers", "num_attention_heads")
SMOL = dict(zip(SIZES, (576, 1536, 30, 9), strict=True), num_key_value_heads=3, vocab_size=49152)
QWEN_7B = dict(
    zip(SIZES, (3584, 18944, 28, 28), strict=True), num_key_value_heads=4, vocab_size=152064
)
GPU = hardware.LARGE_GPU


@pytest.fixture(autouse=True)
def no_real_keys(monkeypatch, tmp_path):
    monkeypatch.setattr("huggingface_hub.get_token", lambda: None)
    monkeypatch.setenv("NETRC", str(tmp_path / "netrc"))


@pytest.fixture
def seven_b(tmp_path):
    AutoConfig.for_model("qwen2", **QWEN_7B).save_pretrained(tmp_path / "7b")
    return ["qwen-7b-math", f"model={tmp_path / '7b'}", f"out={tmp_path / 'run'}"]


@pytest.fixture
def eight_gpus(monkeypatch):
    monkeypatch.setattr(hardware, "this_machine", lambda: hardware.Machine("8 x A", 8, GPU, 1e12))
    monkeypatch.setattr("shutil.disk_usage", lambda _: SimpleNamespace(free=2e12))


def doctor(*words):
    result = CliRunner().invoke(app, ["doctor", *words], catch_exceptions=False)
    return result.exit_code, result.stdout


def plan(words, device, ranks):
    recipe = load_recipe(words[0], words[1:])
    return Workload(recipe, shape_of(recipe), device, ranks)


def test_a_sound_setup_passes_and_nothing_is_written(tiny_recipe, tmp_path):
    assert doctor()[0] == 0
    status, said = doctor(tiny_recipe)
    assert status == 0
    assert all(topic in said for topic in ("libraries", "devices", "keys", "memory", "disk"))
    assert "6 problems would show expansion" in said
    assert not (tmp_path / "run").exists()


def test_the_estimate_is_near_the_quickstarts_measured_peak(tmp_path):
    AutoConfig.for_model("llama", tie_word_embeddings=True, **SMOL).save_pretrained(tmp_path)
    words = ["quickstart", f"model={tmp_path}", "train={prompts: 8, samples: 16}"]  # as measured
    need = memory_of(plan(words, Device("cpu", 8e9, False), None))
    assert need.peak == pytest.approx(4.3e9, rel=0.2)


@pytest.mark.parametrize("lora", ["null", "4"])
def test_the_estimate_is_near_a_real_checkpoint(lora, tiny_recipe):
    words = [tiny_recipe, f"train.lora={lora}", "train.steps=2"]
    planned = plan(words, Device("cpu", 8e9, False), None)
    saved = train_recipe(planned.settings).checkpoint(2)
    weights = next(saved.glob("*.safetensors")).read_bytes()
    assert len(weights) - 8 - int.from_bytes(weights[:8], "little") == 4 * planned.shape.trainable
    if lora == "null":
        size = sum(path.stat().st_size for path in saved.iterdir())
        assert disk_of(planned)["checkpoints"] / 2 == pytest.approx(size, rel=0.2)


def test_sharding_and_lora_change_the_parts_that_they_should(seven_b):
    def need(*more):
        return memory_of(plan([*seven_b, "train.activation_checkpointing=true", *more], GPU, 8))

    ddp, two, three, off = (
        need(f"train.sharding={kind}") for kind in ("ddp", "zero2", "zero3", "zero3-offload")
    )
    count = 7_615_616_512
    assert [each.held["weights"] / count for each in (ddp, two, three)] == [4, 2, 2 / 8]
    assert three.sampling["gathered copy"] == off.sampling["gathered copy"] == 2 * count
    assert ddp.peak > three.peak > two.peak > off.peak  # ZeRO-3 pays for its gathered copy
    beside_vllm = need("train.sharding=zero2", "train.rollouts=vllm-colocate", "vllm.memory=0.5")
    assert beside_vllm.peak == sum(two.held.values()) + GPU.memory / 2
    assert need("train.kl=0.1").held["reference"] == two.held["weights"]
    adapted = need("train.kl=0.1", "train.lora=16")
    assert adapted.held["reference"] == 0
    assert adapted.held["optimiser"] < three.held["optimiser"] / 100


def test_a_run_that_cannot_fit_fails_with_the_mend(seven_b, eight_gpus):
    assert doctor(*seven_b)[0] == 0
    status, said = doctor(*seven_b, "train.sharding=ddp")
    assert status == 1
    assert "FAIL  memory" in said and "train.sharding=zero2" in said


def test_with_no_gpu_it_still_estimates_for_one(seven_b):
    assert "on each GPU of 80 GB (8 x zero2)" in doctor(*seven_b, "--ranks", "8")[1]


@pytest.mark.parametrize(
    ("change", "fix"),
    [
        (["sampling.max_tokens=2048"], "Lower sampling.max_tokens"),
        (["model={tmp}"], "config.json"),
        (["out={tmp}/tiny.yaml/run"], "Set out"),
        (["eval.samples=1000000", "eval.problems=1000000000"], "Free some space"),
        (["train.rollouts=vllm-colocate"], "train.rollouts=local"),
    ],
)
def test_each_failure_names_its_mend(change, fix, tiny_recipe, tmp_path):
    status, said = doctor(tiny_recipe, *(word.format(tmp=tmp_path) for word in change))
    assert status == 1
    assert fix in said


def test_versions_and_extras_are_held_to_the_declared_ranges(tiny_recipe, monkeypatch):
    def version(name, real=metadata.version):
        if name == "deepspeed":
            raise metadata.PackageNotFoundError
        return "0.9" if name == "trl" else real(name)

    monkeypatch.setattr(metadata, "version", version)
    status, said = doctor(tiny_recipe, "train.sharding=zero2")
    assert status == 1
    assert "trl is 0.9" in said and "deepspeed" not in said
    monkeypatch.setattr("sys.prefix", "/elsewhere")
    assert "'.[deepspeed]'" in doctor(tiny_recipe, "train.sharding=zero2", "--ranks=2")[1]


def test_keys_are_found_and_never_printed(tiny_recipe, monkeypatch):
    server = json.dumps({"url": "http://127.0.0.1:9/v1", "key_env": "MY_KEY"})
    words = [tiny_recipe, "eval.backend=openai", f"openai={server}", "wandb.mode=online"]
    assert "FAIL  keys       MY_KEY is not set" in doctor(*words)[1]
    monkeypatch.setattr("huggingface_hub.get_token", lambda: "hush")
    for name in ("MY_KEY", "WANDB_API_KEY"):
        monkeypatch.setenv(name, "hush")
    status, said = doctor(*words)
    assert status == 0
    assert "with a key" in said and "hush" not in said


def test_activations_are_checkpointed_only_where_memory_needs_it(tmp_path):
    sizes = {"hidden_size": 1536, "intermediate_size": 8960, "num_hidden_layers": 28}
    config = AutoConfig.for_model("qwen2", num_attention_heads=12, num_key_value_heads=2, **sizes)
    config.save_pretrained(tmp_path)

    def checkpoints(gigabytes, *words):
        recipe = load_recipe(
            "qwen-1.5b-math", [f"model={tmp_path}", "train.rollouts=local", *words]
        )
        device = Device("cuda", gigabytes * 1e9, True)
        return checkpoints_activations(Workload(recipe, shape_of(recipe), device, 8))

    assert checkpoints(24) and not checkpoints(80)
    assert checkpoints(80, "train.activation_checkpointing=true")


def test_each_benchmark_gets_its_detectable_share(adder, tiny_recipe):
    suite = "benchmarks={Few: {name: arithmetic, size: 60}, Many: {name: arithmetic, size: 400}}"
    words = [
        str(adder()),
        str(adder("qwen2")),
        suite,
        "eval.problems=400",
        "sampling.max_tokens=40",
    ]
    status, said = doctor("compare", *words, "--recipe", tiny_recipe)
    assert status == 0
    few, many = map(int, re.findall(r"if (\d+)% of problems are new", said))
    assert few > many


@pytest.mark.parametrize(
    ("word", "says"),
    [
        ("reward.custom={own.py:verl: 1}", "does not say how to call it"),
        ("train.advantage=missing.py:best", "There is no file"),
        ("train.trl.beta=0.1", "Set train.kl"),
        ("task.path=rows.csv", "has no problem column"),
    ],
)
def test_what_a_run_would_refuse_of_the_users_files_fails(
    word, says, tiny_recipe, tmp_path, monkeypatch
):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "own.py").write_text("def verl(source, solution, truth):\n    return 0\n")
    (tmp_path / "rows.csv").write_text("sum,result\n1 + 1,2\n")
    status, said = doctor(tiny_recipe, word)
    assert status == 1 and "FAIL  inputs" in said and says in said


@pytest.mark.parametrize("arguments", ["solution_str, ground_truth", "prompts, completions"])
def test_a_reward_for_another_trainer_passes(arguments, tiny_recipe, tmp_path, capsys):
    (path := tmp_path / "own.py").write_text(f"def score({arguments}):\n    return 0\n")
    assert not list(inputs(load_recipe(tiny_recipe, [f"reward.custom={{{path}:score: 1}}"])))
    assert "Warning" not in capsys.readouterr().err
