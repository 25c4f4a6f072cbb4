"""A real server on loopback, with a real small model, asked by the official client."""

import socket
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, contextmanager, nullcontext
from dataclasses import replace

import httpx
import openai
import pytest
import uvicorn

from rl.cli.serving import shutdown
from rl.cli.serving.api import Api, make_app
from rl.cli.serving.model import open_model
from rl.cli.serving.scheduler import QUEUE, Scheduler
from rl.core.streams import bare_answer, split_thinking
from rl.core.types import BatchQueue, Problem
from rl.study.recipes.load import load_recipe
from rl.study.recipes.recipe import Serve


@pytest.fixture(scope="module")
def harness(thinker):
    with open_model(load_recipe(thinker)) as opened:
        yield opened


@contextmanager
def serving(harness, key=None, queue=QUEUE, **keys):
    settings, listening = Serve(**keys), socket.create_server(("127.0.0.1", 0))
    with listening, closing(Scheduler(harness, settings.batch, queue)) as scheduler:
        app = make_app(Api(scheduler, "small", settings), key)
        server = uvicorn.Server(uvicorn.Config(app, log_level="critical"))
        thread = threading.Thread(target=server.run, args=([listening],))
        thread.start()
        url = f"http://127.0.0.1:{listening.getsockname()[1]}/v1"
        try:
            with openai.OpenAI(base_url=url, api_key=key or "none", max_retries=0) as client:
                yield client
        finally:
            server.should_exit = True
            thread.join()


@pytest.fixture(scope="module")
def client(harness):
    with serving(harness) as opened:
        yield opened


def chat(client, problem="48 + 75", **keys):
    messages = [{"role": "user", "content": problem}]
    keys = {"model": "small", "temperature": 0} | keys
    return client.chat.completions.create(messages=messages, **keys)


def greedy(harness, problem):
    alone = replace(harness, decoding=replace(harness.decoding, temperature=0))
    return alone.roll_out([(Problem("", problem, ""), 0)])[0]


class Gated:
    """The real sampler, which notes its batches and starts none until it is let."""

    def __init__(self, sampler):
        self.sampler, self.batches, self.drawn = sampler, [], []
        self.entered, self.gate = threading.Event(), threading.Event()

    def __getattr__(self, name):
        return getattr(self.sampler, name)

    def queue(self, has_turns=False):
        return nullcontext(BatchQueue(self))

    def sample(self, requests):
        self.batches.append(requests)
        self.entered.set()
        assert self.gate.wait(60)
        replies = self.sampler.sample(requests)
        self.drawn += [reply.span.length for reply in replies]
        return replies


def wait_until(holds):
    deadline = time.monotonic() + 60
    while not holds():
        assert time.monotonic() < deadline
        time.sleep(0.01)


def test_reasoning_comes_apart_from_the_answer_and_is_counted_exactly(client, harness):
    reply, alone = chat(client), greedy(harness, "48 + 75")
    message, usage = reply.choices[0].message, reply.usage
    assert (
        alone.text
        == f"<scratch>\n{message.reasoning}\n</scratch>\n<answer>{message.content}</answer>"
    )
    closing_tag = harness.sampler.forced("</scratch>").tokens[0]
    assert usage.completion_tokens_details.reasoning_tokens == alone.tokens.index(closing_tag) + 1
    assert (usage.prompt_tokens, usage.completion_tokens) == (
        alone.prompt.length,
        len(alone.tokens),
    )
    hidden = chat(client, extra_body={"include_reasoning": False})
    assert not hasattr(hidden.choices[0].message, "reasoning") and hidden.usage == usage


@pytest.mark.parametrize("effort", [None, "low"])
def test_a_stream_adds_up_to_the_whole_reply(client, effort):
    keys = {"reasoning_effort": effort, "temperature": 1, "seed": 3, "n": 2}
    whole = chat(client, **keys)
    *chunks, last = chat(client, stream=True, stream_options={"include_usage": True}, **keys)
    assert last.usage == whole.usage
    for choice in whole.choices:
        mine = [c.choices[0] for c in chunks if c.choices[0].index == choice.index]
        for key in ("content", "reasoning"):
            parts = [getattr(each.delta, key, None) or "" for each in mine]
            assert "".join(parts) == getattr(choice.message, key)
        assert mine[-1].finish_reason == choice.finish_reason


def test_effort_sets_the_budget_and_the_cap_covers_it(client):
    replies = [chat(client, reasoning_effort=effort) for effort in ("none", "minimal", "low")]
    assert [r.usage.completion_tokens_details.reasoning_tokens for r in replies] == [0, 5, 10]
    assert all(reply.choices[0].message.content for reply in replies[1:])
    cut = chat(client, max_completion_tokens=6)
    assert (cut.choices[0].message.content, cut.choices[0].finish_reason) == ("", "length")
    assert cut.usage.completion_tokens == cut.usage.completion_tokens_details.reasoning_tokens == 6


def test_plain_completions_and_the_list_of_models(client, harness):
    reply = client.completions.create(model="small", prompt="48 + 75\n", temperature=0)
    assert reply.choices[0].text == greedy(harness, "48 + 75").text
    assert [model.id for model in client.models.list()] == [client.models.retrieve("small").id]


def test_32_clients_share_batches_and_each_gets_its_own_whole_reply(harness):
    gated, problems = Gated(harness.sampler), [f"{20 + n} + {99 - 2 * n}" for n in range(32)]

    def request_one(number):
        if number % 2:
            message = chat(client, problems[number]).choices[0].message
            return message.reasoning, message.content
        deltas = [chunk.choices[0].delta for chunk in chat(client, problems[number], stream=True)]
        keys = ("reasoning", "content")
        return tuple("".join(getattr(each, key, None) or "" for each in deltas) for key in keys)

    with serving(replace(harness, sampler=gated)) as client, ThreadPoolExecutor(32) as pool:
        replies = pool.map(request_one, range(32))
        threading.Timer(1, gated.gate.set).start()
        for problem, reply in zip(problems, replies, strict=True):
            reasoning, rest = split_thinking(greedy(harness, problem).text)
            assert reply == (reasoning, bare_answer(rest))
    assert max(map(len, gated.batches)) > 1


def test_a_full_queue_refuses_and_work_for_a_client_that_has_gone_is_dropped(harness):
    gated = Gated(harness.sampler)
    with serving(replace(harness, sampler=gated), batch=1, queue=0) as client:
        stream = chat(client, stream=True)
        assert gated.entered.wait(60)
        with pytest.raises(openai.RateLimitError, match="queue is full"):
            chat(client)
        stream.close()
        wait_until(gated.batches[0][0].stream.is_cancelled)
        gated.gate.set()
        wait_until(lambda: gated.drawn)
    assert gated.drawn == [1]


def test_a_request_that_fails_takes_no_other_with_it(harness):
    class Fussy(Gated):
        def sample(self, requests):
            replies = super().sample(requests)
            assert not any("13" in request.context[0].text for request in requests)
            return replies

    fussy = Fussy(harness.sampler)
    with serving(replace(harness, sampler=fussy)) as client, ThreadPoolExecutor(3) as pool:
        first = pool.submit(chat, client)
        assert fussy.entered.wait(60)
        bad, good = (pool.submit(chat, client, each) for each in ("13 + 13", "48 + 75"))
        threading.Timer(0.5, fussy.gate.set).start()
        assert isinstance(bad.exception(), openai.InternalServerError)
        assert good.result().usage == first.result().usage


def test_a_key_is_checked_on_every_route(harness):
    with serving(harness, key="secret", reasoning=False) as client:
        assert not hasattr(chat(client).choices[0].message, "reasoning")
        stranger = client.with_options(api_key="guess")
        for call in (stranger.models.list, lambda: chat(stranger)):
            with pytest.raises(openai.AuthenticationError):
                call()


@pytest.mark.parametrize(
    ("keys", "status", "param"),
    [
        ({"model": "other"}, 404, "model"),
        ({"temperature": 9}, 400, "temperature"),
        ({"reasoning_effort": "vast"}, 400, "reasoning_effort"),
        ({"logprobs": True}, 400, "logprobs"),
        ({"problem": " "}, 400, "messages"),
        ({"problem": "1" * 300}, 400, None),
        ({"problem": "1" * 2**20}, 413, None),
    ],
    ids=range(7),
)
def test_errors_have_openais_shape(client, keys, status, param):
    with pytest.raises(openai.APIStatusError) as refused:
        chat(client, **keys)
    assert (refused.value.status_code, refused.value.param) == (status, param)
    assert refused.value.body["message"]


@pytest.mark.parametrize(("route", "body"), [("completions", b"{"), ("nowhere", b"{}")])
def test_so_do_those_of_what_is_no_request(client, route, body):
    reply = httpx.post(f"{client.base_url}{route}", content=body)
    assert reply.is_client_error and reply.json()["error"]["type"] == "invalid_request_error"


def test_a_busy_server_that_stops_tells_its_clients_and_logs_no_traceback(
    harness, monkeypatch, capfd
):
    monkeypatch.setattr(shutdown, "SECONDS_TO_FINISH", 0.1)
    monkeypatch.setattr(shutdown, "SECONDS_TO_REPLY", 1)
    gated, listening = Gated(harness.sampler), socket.create_server(("127.0.0.1", 0))
    host, port = listening.getsockname()
    with (
        closing(Scheduler(replace(harness, sampler=gated), 1, 2)) as scheduler,
        openai.OpenAI(base_url=f"http://{host}:{port}/v1", api_key="-", max_retries=0) as client,
        socket.create_connection((host, port)) as slow,
        ThreadPoolExecutor(2) as pool,
    ):
        server = shutdown.GracefulServer(
            make_app(Api(scheduler, "small", Serve()), None), scheduler
        )
        stopped = pool.submit(server.run, [listening])
        try:
            slow.sendall(b"POST /v1/completions HTTP/1.1\r\nHost: h\r\nContent-Length: 9\r\n\r\n{")
            running = pool.submit(chat, client)
            assert gated.entered.wait(60)
            waiting = chat(client, stream=True)
        finally:
            server.should_exit = True  # as a signal does
        assert running.exception().status_code == 503
        with pytest.raises(openai.APIError, match="shutting down"):
            list(waiting)
        stopped.result()
        gated.gate.set()
    assert gated.drawn == [1]
    assert "Traceback" not in capfd.readouterr().err
