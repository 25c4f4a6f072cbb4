"""The server backend against llama.cpp's own server, on loopback."""

import shutil
import socket
import subprocess
import time
from contextlib import closing, suppress

import httpx
import pytest
from transformers import AutoModelForCausalLM, AutoTokenizer

from rl.core.store.files import read_rows
from rl.core.types import Decoding, SampleRequest, UserError
from rl.sampling.backends.openai import ServerSampler
from rl.sampling.settings.backends import Server
from rl.study.recipes.load import load_recipe
from scripts.make_gguf import make_gguf
from tests.running import eval_recipe

MODEL, KEY = "HuggingFaceTB/SmolLM2-135M", "a-key-for-this-test"

pytestmark = pytest.mark.skipif(not shutil.which("llama-server"), reason="llama-server is absent")


@pytest.fixture(scope="module")
def url(tmp_path_factory):
    try:
        file = make_gguf(MODEL, tmp_path_factory.mktemp("llama") / "model.gguf")
    except OSError:
        pytest.skip(f"{MODEL} cannot be had")
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    options = f"--host 127.0.0.1 --port {port} --api-key {KEY} -t 1 -np 4 -c 1024 -ctk f32 -ctv f32"
    command = ["llama-server", "-m", file, "--chat-template", "chatml", *options.split()]
    with subprocess.Popen(command) as process, pytest.MonkeyPatch.context() as patch:
        patch.setenv("TEST_KEY", KEY)
        patch.setenv("no_proxy", "127.0.0.1")
        try:
            for _ in range(600):
                assert process.poll() is None
                with suppress(httpx.HTTPError):
                    if httpx.get(f"http://127.0.0.1:{port}/health").is_success:
                        break
                time.sleep(0.1)
            yield f"http://127.0.0.1:{port}/v1"
        finally:
            process.kill()
            file.unlink()


def ask(url, prompt, decoding, seeds=(0,), key_env="TEST_KEY"):
    with closing(ServerSampler(MODEL, Server(url=url, key_env=key_env))) as sampler:
        return sampler.sample(
            [SampleRequest((sampler.prompt(prompt),), decoding, s) for s in seeds]
        )


def test_a_real_server(url, tmp_path):
    """One test, as each worker that got a part of it would start a server of its own."""
    tokenizer = AutoTokenizer.from_pretrained(MODEL)
    model = AutoModelForCausalLM.from_pretrained(MODEL, dtype="float32")
    for prompt in ("3 + 4 = 7\n12 + 25 =", "The capital of France is"):
        ids = tokenizer(prompt, return_tensors="pt")
        wanted = model.generate(**ids, max_new_tokens=12, do_sample=False)[0, -12:]
        (reply,) = ask(url, prompt, Decoding(12, temperature=0))
        assert reply.span.text == tokenizer.decode(wanted)
        assert (reply.finish, reply.span.length) == ("length", 12)

    tagged = Decoding(12, temperature=0, stop=("</a>",))
    (reply,) = ask(url, "<a>1</a>\n<a>2</a>\n<a>3", tagged)
    assert (reply.span.text, reply.finish) == ("</a>", "stop")

    drawn = ask(url, "My favourite", Decoding(4), seeds=[1, 2, 3, 4, 1])
    assert len({reply.span.text for reply in drawn}) == 4
    assert drawn[0] == drawn[-1]

    (reply,) = ask(url, ({"role": "user", "content": "Hello"},), Decoding(4, temperature=0))
    assert 0 < reply.span.length <= 4

    with pytest.raises(UserError, match="refused access"):
        ask(url, "1", tagged, key_env=None)

    words = [
        *(f"model={MODEL}", "task={name: arithmetic, digits: 1}", f"out={tmp_path}"),
        *("prompt.style=few-shot", "sampling.max_tokens=6", "eval.problems=3", "eval.samples=4"),
        *("eval.backend=openai", f"openai.url={url}", "openai.key_env=TEST_KEY"),
    ]
    rows = list(read_rows(eval_recipe(load_recipe(None, words)).samples))
    assert len(rows) == 12
    assert any(row["correct"] for row in rows)
    assert not any("\n" in row["text"] for row in rows)
