"""`rlvr eval` against small servers on loopback that misbehave as real ones do."""

import json
import os
import signal
import subprocess
import sys
import threading
import time
from contextlib import closing, suppress
from email.utils import formatdate
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest

import rl
from rl.core.store.files import read_rows
from rl.core.types import Decoding, SampleRequest, UserError
from rl.sampling.backends import openai_http
from rl.sampling.backends.openai import ServerSampler
from rl.sampling.settings.backends import Server
from rl.study.recipes.load import load_recipe
from tests.running import eval_recipe, run_recipe

KEY = "sk-test/0123456789abcdefghij"
CHAT = ({"role": "user", "content": "1 + 1"},)


def completion(text="2", finish="stop", usage=None, **message):
    choice = {"message": message} if message else {"text": text}
    usage = usage or {"completion_tokens": 3}
    return 200, {"choices": [choice | {"finish_reason": finish}], "usage": usage}


class Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        body = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        with self.server.lock:
            self.server.seen.append(body | {"at": time.monotonic(), "path": self.path})
            self.number = len(self.server.seen)
        with suppress(ConnectionError):
            if reply := self.server.answer(body, self):
                status, content, *headers = reply
                self.send_response(status)
                for header in headers:
                    self.send_header(*header)
                self.end_headers()
                text = content if isinstance(content, str) else json.dumps(content)
                self.wfile.write(text.encode())

    def log_message(self, *_):
        pass


@pytest.fixture
def serve(monkeypatch):
    monkeypatch.setattr("openai._base_client.MAX_RETRY_DELAY", 0.01)
    monkeypatch.setenv("TEST_KEY", KEY)
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    server = ThreadingHTTPServer(("127.0.0.1", 0), Handler)
    server.seen, server.lock, server.over = [], threading.Lock(), threading.Event()
    server.url = f"http://127.0.0.1:{server.server_port}/v1"
    threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()

    def answering(answer):
        server.answer = answer
        return server

    yield answering
    server.over.set()
    server.shutdown()
    server.server_close()


def sample(server, prompt="1 + 1 =", seeds=(0,), decoding=None, **settings):
    with closing(ServerSampler("m", Server(url=server.url, **settings))) as sampler:
        context = (sampler.prompt(prompt),)
        return sampler.sample(
            [SampleRequest(context, decoding or Decoding(8), seed) for seed in seeds]
        )


def words(server, out, *more):
    return [
        *("model=m", "task.name=arithmetic", "eval.problems=3", "eval.samples=8", f"out={out}"),
        "sampling.max_tokens=1024",  # so that no first batch is drawn to settle the length
        *("eval.backend=openai", f"openai.url={server.url}", "openai.key_env=TEST_KEY", *more),
    ]


def test_samples_have_their_own_requests_and_seeds_within_the_bound(serve):
    in_flight, most = [], []

    def answer(body, request):
        in_flight.append(1)
        most.append(len(in_flight))
        time.sleep(0.05)
        in_flight.pop()
        return completion(str(body["seed"]))

    server = serve(answer)
    replies = sample(server, seeds=[7 + 2**31 * i for i in range(12)], concurrency=3)
    assert len({reply.span.text for reply in replies}) == 12
    assert max(most) == 3
    assert all("n" not in body and body["top_k"] == body["min_p"] == 0 for body in server.seen)


def test_the_assistants_opening_words_are_continued(serve):
    server = serve(lambda *_: completion(content="2}<|im_end|>3"))
    (reply,) = sample(server, (*CHAT, {"role": "assistant", "content": "\\boxed{"}))
    sample(server, CHAT)
    opened, plain = server.seen
    assert (opened["continue_final_message"], opened["add_generation_prompt"]) == (True, False)
    assert "continue_final_message" not in plain
    assert reply.span.text == "2}"


def test_a_trickle_of_bytes_meets_the_deadline(serve):
    def trickle(body, request):
        request.send_response(200)
        request.end_headers()
        while not request.server.over.wait(0.05):
            request.wfile.write(b" ")

    server = serve(trickle)
    with pytest.raises(UserError, match=r"no whole reply in 0\.3 s, on try 2 of 2"):
        sample(server, timeout=0.3, retries=1)


@pytest.mark.parametrize("header", [lambda: "1", lambda: formatdate(time.time() + 2, usegmt=True)])
def test_retry_after_is_honoured(serve, header):
    server = serve(
        lambda _, request: (
            (429, "", ("Retry-After", header())) if request.number == 1 else completion()
        )
    )
    assert len(sample(server, seeds=[0, 1], concurrency=1)) == 2
    assert server.seen[1]["at"] - server.seen[0]["at"] >= 0.95


def test_a_wait_of_hours_stops_the_run(serve):
    with pytest.raises(UserError, match="Retry-After: 86400"):
        sample(serve(lambda *_: (429, "", ("Retry-After", "86400"))))


def test_broken_replies_are_retried_and_an_empty_one_is_a_sample(serve):
    replies = [
        None,
        (503, "busy", ("Retry-After", "soon")),
        (200, "<html>"),
        (200, {"choices": []}),
        (200, [1]),
        completion("1", "abort"),
        completion(None),
    ]
    (reply,) = sample(serve(lambda _, request: replies[request.number - 1]))
    assert (reply.span.text, reply.finish, reply.span.length) == ("", "stop", 3)


def test_no_failed_reply_becomes_a_sample(serve, tmp_path):
    half = {"message": {"content": "We start with"}}
    reasons = [None, "", "content_filter", "insufficient_system_resource", "error", "unheard_of"]
    failures = [completion(finish=reason, content="We start with") for reason in reasons]
    failures += [
        completion(finish=None, content=None),
        completion(finish="content_filter", content=None, reasoning="Hm."),
        completion(content=None, usage={"completion_tokens": 0}),
        (200, {"choices": [{"message": {"content": ""}}]}),
        (200, {"choices": [half | {"finish_reason": "stop", "error": {"code": 503}}]}),
        (200, {"choices": [half | {"finish_reason": "length"}], "error": "overloaded"}),
    ]

    def answer(body, request):
        if request.number <= 2 * len(failures) and request.number % 2:
            return failures[request.number // 2]
        return completion(content="Done.")

    server = serve(answer)
    recipe = load_recipe(None, words(server, tmp_path, "openai.concurrency=1"))
    rows = list(read_rows(eval_recipe(recipe).samples))
    assert [row["text"] for row in rows] == ["Done."] * 24
    assert len(server.seen) == 24 + len(failures)


def test_a_failure_that_lasts_stops_the_run_and_is_named(serve):
    server = serve(lambda *_: completion(finish="content_filter", content=None))
    with pytest.raises(UserError, match=r"finish_reason is content_filter\), on try 3 of 3"):
        sample(server, CHAT, retries=2)


@pytest.mark.parametrize(("tokens", "finish"), [(7, "stop"), (8, "length")])
def test_without_a_finish_reason_the_count_of_tokens_shows_a_cut(serve, tokens, finish):
    reply = {"choices": [{"text": "2"}], "usage": {"completion_tokens": tokens}}
    (got,) = sample(serve(lambda *_: (200, reply)))
    assert (got.span.text, got.finish) == ("2", finish)


@pytest.mark.parametrize(
    ("reply", "text", "finish", "tokens"),
    [
        (completion(finish="eos_token", content="2"), "2", "stop", 3),
        (completion(content=None, reasoning="2"), "<think>2</think>", "stop", 3),
        (completion(finish="max_tokens", content="It is 2"), "It is 2", "length", 3),
        (completion(finish="MAX_TOKENS", content=None, reasoning="2"), "<think>2", "length", 3),
        (completion(finish="length", content=None), "", "length", 3),
        (completion(content="2", reasoning_content="hm"), "<think>hm</think>2", "stop", 3),
        (completion(finish="length", content=None, reasoning="2"), "<think>2", "length", 3),
        (completion(finish="length", content="", usage={"completion_tokens": 8}), "", "length", 8),
        (
            completion(
                content=[{"type": "text", "text": "2\ud83d"}],
                usage={"completion_tokens": 1, "prompt_tokens": 5, "total_tokens": 12},
            ),
            *("2?", "stop", 7),
        ),
    ],
)
def test_reasoning_is_kept_apart_and_counted(serve, reply, text, finish, tokens):
    server = serve(lambda *_: reply)
    (got,) = sample(server, CHAT)
    assert (got.span.text, got.finish, got.span.length) == (text, finish, tokens)
    assert server.seen[0]["path"] == "/v1/chat/completions"


def test_a_closing_tag_stays_in_the_text(serve):
    server = serve(lambda *_: completion("<answer>2</answer> and so on", "length"))
    (reply,) = sample(server, decoding=Decoding(8, stop=("</answer>", "User:")))
    assert (reply.span.text, reply.finish) == ("<answer>2</answer>", "stop")
    assert server.seen[0]["stop"] == ["User:"]


def test_only_what_leaves_the_samples_alone_gives_way_to_a_strict_server(serve):
    def strict(body, request):
        if "max_tokens" in body:
            return 400, "Unsupported parameter: 'max_tokens'. Use 'max_completion_tokens' instead."
        unknown = body.keys() & {"seed", "top_k", "min_p", "repetition_penalty"}
        return (400, f"Unknown parameter: '{min(unknown)}'.") if unknown else completion()

    server = serve(strict)
    assert len(sample(server, CHAT, seeds=range(4))) == 4
    assert server.seen[-1]["max_completion_tokens"] == 8
    with pytest.raises(UserError, match="Unknown parameter: 'top_k'"):
        sample(server, CHAT, decoding=Decoding(8, top_k=5))


@pytest.mark.parametrize(
    "said",
    [
        "This model's maximum context length is 2048 tokens. However, you requested 4105 tokens.",
        "'max_tokens' or 'max_completion_tokens' is too large: 4096.",
        "max_tokens=4096 cannot be greater than max_model_len=2048.",
        "the request exceeds the available context size, try increasing it",
        "`inputs` tokens + `max_new_tokens` must be <= 2048.",
        "Invalid max_tokens value, the valid range of max_tokens is [1, 2048]",
        "max_tokens: 4096 > 2048, which is the maximum",
    ],
)
def test_a_limit_that_overruns_the_context_is_refused_at_once_with_the_fix(serve, said):
    server = serve(lambda *_: (400, {"error": {"message": said}}))
    with pytest.raises(openai_http.ContextOverrun, match=r"lower sampling\.max_tokens"):
        sample(server, CHAT, decoding=Decoding(4096))
    assert len(server.seen) == 1


@pytest.mark.parametrize(
    "said", ["max_tokens must be an integer", "Unknown max_tokens. temperature must be <= 2"]
)
def test_another_refusal_is_no_overrun(serve, said):
    with pytest.raises(UserError, match="Change the setting that it names"):
        sample(serve(lambda *_: (400, said)))


@pytest.mark.parametrize("status", [200, 400, 401, 404, 500])
def test_an_echoed_key_reaches_no_file_or_message(serve, tmp_path, capfd, status):
    def echo(body, request):
        sent = request.headers["Authorization"]
        assert sent == f"Bearer {KEY}"
        if status == 200:
            return completion(sent)
        return status, f"{sent} " + sent.replace("/", "\\/") + f" {sent[:-4]}..."

    said = ""
    try:
        eval_recipe(load_recipe(None, words(serve(echo), tmp_path, "openai.retries=1")))
    except UserError as error:
        said = str(error)
    assert (str(status) in said) == (status != 200)
    said += "".join(capfd.readouterr())
    said += "".join(path.read_text() for path in tmp_path.rglob("*") if path.is_file())
    assert "0123456789" not in said


@pytest.mark.parametrize("key_env", [None, "TEST_KEY"])
def test_the_variables_that_are_meant_for_openai_reach_no_server(serve, monkeypatch, key_env):
    server = serve(lambda _, request: completion(str(request.headers)))
    for name in ("API_KEY", "ADMIN_KEY", "ORG_ID", "PROJECT_ID"):
        monkeypatch.setenv(f"OPENAI_{name}", "ambient")
    monkeypatch.setenv("OPENAI_CUSTOM_HEADERS", "Authorization: ambient\nX-Team: ambient")
    monkeypatch.setenv("OPENAI_BASE_URL", f"{server.url}/ambient")
    (reply,) = sample(server, key_env=key_env)
    assert "ambient" not in reply.span.text + server.seen[0]["path"]
    assert ("Authorization" in reply.span.text) == bool(key_env)


@pytest.mark.parametrize(
    ("word", "message"),
    [
        ("openai.url=http://me:hunter22@127.0.0.1/v1", "has a user, a password or a query"),
        ("openai.url=http://127.0.0.1/v1?key=hunter22", "has a user, a password or a query"),
        ("openai.url=127.0.0.1:hunter22", "is not a URL"),
        ("openai.url=null", "openai.url is not set"),
        ("openai.key_env=sk-hunter22", "never the key itself"),
        ("openai.key_env=HUNTER22", "empty or not set"),
    ],
)
def test_bad_settings_are_refused_without_echo(serve, tmp_path, word, message):
    with pytest.raises(UserError, match=message) as error:
        eval_recipe(load_recipe(None, words(serve(None), tmp_path, word)))
    assert "hunter22" not in str(error.value).lower()


def test_a_run_cannot_use_a_server(serve, tmp_path):
    with pytest.raises(UserError, match="a server cannot hold the model"):
        run_recipe(load_recipe(None, words(serve(None), tmp_path / "run")))
    assert not (tmp_path / "run").exists()


def test_a_failure_loses_no_finished_sample(serve, tmp_path):
    server = serve(lambda _, request: (404, "gone") if request.number == 10 else completion())
    recipe = load_recipe(None, words(server, tmp_path, "openai.concurrency=2"))
    with pytest.raises(UserError, match="404"):
        eval_recipe(recipe)
    assert len(list(read_rows(tmp_path / "samples.jsonl"))) == len(server.seen) - 1
    rows = list(read_rows(eval_recipe(recipe).samples))
    assert len({(row["problem_id"], row["sample"]) for row in rows}) == len(rows) == 24
    assert (len(server.seen), len({body["seed"] for body in server.seen})) == (25, 24)


def test_the_command_needs_no_torch_and_ctrl_c_cuts_off_what_hangs(serve, tmp_path, monkeypatch):
    def hang(body, request):
        return completion() if request.number <= 5 else request.server.over.wait() and None

    server = serve(hang)
    command = [sys.executable, "-m", "rl", "eval", *words(server, tmp_path, "openai.concurrency=2")]
    (tmp_path / "torch.py").write_text("raise ImportError('a server needs no torch')")
    monkeypatch.setenv("PYTHONPATH", str(tmp_path), prepend=os.pathsep)
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True, cwd=tmp_path) as process:
        try:
            while len(server.seen) < 7 and process.poll() is None:
                time.sleep(0.05)
            process.send_signal(signal.SIGINT)
            said = process.communicate(timeout=10)[1]
        finally:
            process.kill()
    assert process.returncode == 130
    assert "Traceback" not in said
    assert len(list(read_rows(tmp_path / "samples.jsonl"))) == 5


def test_a_server_can_be_the_teacher_of_a_collect_stage(serve, tmp_path):
    def teacher(body, request):
        a, _, b = body["messages"][-1]["content"].split()
        return completion(content=f"<answer>{int(a) + int(b)}</answer>", reasoning="Add them.")

    keys = ["kind=collect", "collect.problems=3", "prompt={style: chat, template: '{problem}'}"]
    run = run_recipe(load_recipe(None, words(serve(teacher), tmp_path, *keys)))
    rows = list(read_rows(run.data))
    assert len(rows) == 3
    for row in rows:
        assert row["response"].startswith("<think>") and "Add them." in row["response"]
        assert row["response"].endswith(f"<answer>{row['gold']}</answer>")


def test_top_k_is_turned_off_in_the_servers_own_way(serve, capsys):
    """SGLang refuses 0, and with no top_k at all it would take the model's own."""
    refusal = 400, {"error": {"message": "top_k must be -1 (disable) or at least 1, got 0."}}
    server = serve(lambda body, _: refusal if body["top_k"] == 0 else completion())
    sample(server, "1 + 1 =")
    assert server.seen[-1]["top_k"] == -1
    assert "refuses" not in capsys.readouterr().err


def test_two_served_models_are_compared_and_the_missing_evidence_is_named(serve, tmp_path):
    server = serve(lambda body, _: completion(content="2" if body["model"] == "rl" else "3"))
    keys = {
        "eval.backend": "openai",
        "openai.url": server.url,
        "eval.samples": 2,
        "eval.fair": False,
        "eval.base_tries": 0,
    }
    keys["task"] = [{"problem": f"{n} - {n - 2}", "answer": 2} for n in range(5, 9)]
    keys["sampling.chat_template_kwargs"] = {"enable_thinking": False}
    found = rl.compare("base", "rl", keys, out=tmp_path)
    assert found.pass_at_k == {"base": {1: 0, 2: 0}, "trained": {1: 1, 2: 1}}
    assert set(found.to_json()["missing"]) == {"reach", "exact", "divergence"}
    assert all(body["chat_template_kwargs"] == {"enable_thinking": False} for body in server.seen)


def test_another_server_or_model_under_one_out_is_sampled_anew(serve, tmp_path):
    server = serve(lambda body, to: completion(content=f"{to.path.split('/')[2]} {body['model']}"))

    def texts(address, model):
        keys = words(server, tmp_path, f"model={model}", f"openai.url={server.url}/{address}")
        return {row["text"] for row in read_rows(eval_recipe(load_recipe(None, keys)).samples)}

    assert texts("first", "a/model") == {"first a/model"}
    assert texts("second", "a/model") == {"second a/model"}
    assert texts("second", "b/model") == {"second b/model"}
