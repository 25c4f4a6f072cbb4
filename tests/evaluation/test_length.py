"""With no limit given, a worked answer gets room to finish."""

import json
import random
from contextlib import nullcontext

import pytest

import rl
from rl.core.types import UserError, stable_hash
from rl.sampling.backends.choose import Backend
from rl.sampling.backends.openai_http import ContextOverrun
from tests.scripted import Scripted


def working(length, seed):
    """Text of that many bytes, which never repeats itself."""
    rng = random.Random(seed)
    words = ("".join(rng.choices("abcdefghijklmnop", k=4)) for _ in range(length // 5))
    return " ".join(words)


def writer(length):
    return lambda _, seed: f"{working(length, seed)} \\boxed{{7}}"


@pytest.fixture
def evaluate(monkeypatch, tmp_path):
    """Evaluates a scripted model on problems whose answer is 7, and gives its limit and pass@1."""

    def run(sampler, **keys):
        monkeypatch.setattr(Backend, "open", lambda *_: nullcontext(sampler))
        recipe = {
            "model": str(tmp_path),
            "task": [{"problem": f"Question {n}", "answer": "7"} for n in range(5)],
            "prompt": {"template": "{problem}"},
            "eval": {"samples": 2},
        }
        result = rl.evaluate(recipe, keys, out=tmp_path / "out")
        limit = json.loads((tmp_path / "out/eval.json").read_text())["sampling"]["max_tokens"]
        return limit, result.pass_at_k["base"][1]

    return run


@pytest.mark.parametrize(("length", "limit"), [(20, 1024), (900, 1024), (5000, 8192)])
def test_the_limit_grows_until_the_answers_finish(evaluate, length, limit):
    assert evaluate(Scripted(writer(length))) == (limit, 1)


def test_a_loop_gets_no_more_room(evaluate):
    assert evaluate(Scripted(lambda *_: "and so on " * 5000)) == (1024, 0)


def test_a_lone_response_that_rambles_gets_no_more_room(evaluate):
    rambler = stable_hash(0, "length", 3)
    sampler = Scripted(lambda text, seed: writer(9000 if seed == rambler else 20)(text, seed))
    assert evaluate(sampler) == (1024, 1)


def test_a_limit_that_is_given_is_kept(evaluate):
    assert evaluate(Scripted(writer(900)), **{"sampling.max_tokens": 100}) == (100, 0)


@pytest.mark.parametrize(("context", "length", "limit"), [(4096, 2500, 3072), (512, 300, 384)])
def test_the_limit_leaves_room_for_the_prompt(evaluate, context, length, limit):
    sampler = Scripted(writer(length))
    sampler.context_length = context
    assert evaluate(sampler) == (limit, 1)


def test_a_server_that_refuses_a_limit_gets_a_lower_one(evaluate):
    class Server(Scripted):
        def reply(self, request):
            if request.decoding.max_tokens > 1000:
                raise ContextOverrun("No room.")
            return super().reply(request)

    assert evaluate(Server(writer(300))) == (512, 1)


def test_a_folder_keeps_the_limit_that_it_began_with(evaluate):
    evaluate(Scripted(writer(20)), **{"sampling.max_tokens": 256})
    assert evaluate(sampler := Scripted(writer(20)), **{"eval.samples": 3}) == (256, 1)
    assert sum(sampler.batches) == 5


def test_compared_models_get_the_limit_of_the_longest_writer(monkeypatch, adder, tmp_path):
    base, brief, wordy = (str(adder(family)) for family in ("llama", "qwen2", "qwen3"))
    lengths = {base: 20, brief: 20, wordy: 1500}

    def open_scripted(_, model, run=None):
        return nullcontext(Scripted(writer(lengths[model])))

    monkeypatch.setattr(Backend, "open", open_scripted)
    keys = {
        "task": [{"problem": f"Question {n}", "answer": "7"} for n in range(5)],
        "prompt.template": "{problem}",
        "eval": {"samples": 2} | dict.fromkeys(("fair", "exact", "divergence", "reach"), False),
        "controls.sharpened": False,
    }
    result = rl.compare(base, wordy, keys, out=tmp_path / "both")
    assert [curve[1] for curve in result.pass_at_k.values()] == [1, 1]

    rl.compare(base, brief, keys, out=tmp_path / "later")
    with pytest.raises(UserError, match="cut at 1,024 tokens, and a model now needs 2,048"):
        rl.compare(base, [brief, wordy], keys, out=tmp_path / "later")


def test_there_is_room_for_the_responses_that_sft_teaches(monkeypatch, adder, tmp_path):
    monkeypatch.setattr(Backend, "open", lambda *_: nullcontext(Scripted(writer(20))))
    monkeypatch.setattr("rl.study.steps.Planner.make", lambda *_: None)
    data = tmp_path / "long.jsonl"
    data.write_text(json.dumps({"prompt": "Why?", "response": working(1500, 0)}) + "\n")
    keys = {"model": str(adder()), "kind": "sft", "sft.data": str(data), "task": "arithmetic"}
    rl.train(None, keys, out=tmp_path / "run")
    recipe = json.loads((tmp_path / "run" / "run.json").read_text())["recipe"]
    assert recipe["sampling"]["max_tokens"] == 2048
