import signal
import subprocess
import sys
from itertools import pairwise

import openai
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from rl.cli.serving.solve import solve
from rl.core.streams import bare_answer, split_thinking
from rl.study.recipes.load import load_recipe

PIECES = ["<think>", "</think>", "<answer>", "</answer>", "<", "</th", " ", "\n", "a", "7"]


@settings(max_examples=300, derandomize=True)
@given(st.lists(st.sampled_from(PIECES), max_size=8).map("".join))
def test_what_is_streamed_is_never_taken_back(response):
    def shown(text, finished):
        reasoning, rest = split_thinking(text, finished)
        return reasoning, bare_answer(rest, finished)

    steps = [*(shown(response[:n], False) for n in range(len(response))), shown(response, True)]
    for before, after in pairwise(steps):
        assert after[0].startswith(before[0]) and after[1].startswith(before[1])


def test_solve_prints_the_answer_alone_and_the_rest_beside_it(thinker, capfd):
    solve(load_recipe(thinker, ["strategy={name: vote, samples: 3}"]), "48 + 75")
    out, err = capfd.readouterr()
    assert out.strip().isdigit() and "=" in err and "of reasoning" in err


def test_serve_takes_a_finished_run_with_its_prompt_and_stops_on_a_signal(thinker):

    model = load_recipe(thinker).model
    command = [sys.executable, "-m", "rl", "serve", f"model={model}", "--port", "0"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True) as up:
        try:
            url = up.stdout.readline().strip()
            assert url.startswith("http://127.0.0.1:")
            client = openai.OpenAI(base_url=url, api_key="none")
            reply = client.chat.completions.create(
                model=client.models.list().data[0].id,
                messages=[{"role": "user", "content": "48 + 75"}],
            )
            assert reply.choices[0].message.content.isdigit()
        finally:
            up.send_signal(signal.SIGINT)
        assert "Traceback" not in up.communicate(timeout=60)[1]


@pytest.mark.slow
def test_sigterm_on_a_busy_server_answers_every_client_and_says_little(thinker):
    words = ["serve", thinker, "strategy={name: vote, samples: 20000}", "serve.batch=1"]
    command = [sys.executable, "-m", "rl", *words, "--port", "0"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True) as up:
        try:
            client = openai.OpenAI(base_url=up.stdout.readline().strip(), api_key="none")
            keys = {"model": client.models.list().data[0].id, "prompt": "48 + 75\n", "stream": True}
            streams = [client.completions.create(**keys) for _ in range(40)]
        finally:
            up.terminate()
        with pytest.raises(openai.APIError, match="shutting down"):
            list(streams[-1])
        said = up.communicate(timeout=60)[1]
    assert up.returncode == 143
    assert said.splitlines()[1:] == ["Stopped."]
