"""Times sampling: ours, transformers' `generate` and continuous batching, and llama.cpp."""

import json
import re
import shutil
import socket
import subprocess
import tempfile
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from itertools import count
from pathlib import Path
from statistics import median_low
from typing import Any

import httpx
import psutil
import torch
from transformers import AutoModelForCausalLM, AutoTokenizer, GenerationConfig
from transformers.generation import ContinuousBatchingConfig

from rl.core.types import Decoding, SampleRequest, Span, StreamCallback, stable_hash
from rl.sampling.backends.loading import load_model
from scripts.benchmarks.floor import counting_tokens, floor_seconds
from scripts.benchmarks.steps import stop_tokens
from scripts.benchmarks.workloads import MODEL, Draw, Timing

LLAMA_SLOTS = 32


def prompt_ids(work: Draw) -> list[list[int]]:
    tokenizer = AutoTokenizer.from_pretrained(MODEL)
    ids = [tokenizer.encode(prompt)[-(work.prompt_tokens or 0) :] for prompt in work.prompts]
    assert work.prompt_tokens in (None, len(ids[0]))
    return ids


def timed(run: Callable[[], object]) -> float:
    """A run of a few seconds is mostly noise and warm-up, so it is repeated for a median."""
    times: list[float] = []
    while len(times) < 5 and sum(times) < 15:
        started = time.perf_counter()
        run()
        times.append(time.perf_counter() - started)
    return median_low(times)


def rows_of(work: Draw) -> list[list[int]]:
    """Each sample's prompt."""
    return [ids for ids in prompt_ids(work) for _ in range(work.samples)]


def client(length: int) -> StreamCallback:
    """It hangs up after `length` tokens, so that the engine cannot know the length before."""
    asked = count(1)
    return StreamCallback(is_cancelled=lambda: next(asked) >= length)


def ours(work: Draw) -> Timing:
    loaded = load_model(MODEL, tree=True)
    sampler = loaded.frozen_sampler(None)
    if not work.stop:
        sampler.codec.ends = []
    decoding = Decoding(work.max_tokens, stop=work.stop)
    seeds = map(stable_hash, count())
    runs, prompts = [], rows_of(work)

    def draw() -> None:
        requests = []
        for ids, length in zip(prompts, work.lengths, strict=True):
            context = (Span("prompt", "", tuple(ids)),)
            listener = client(length) if work.median else None
            requests.append(SampleRequest(context, decoding, next(seeds), listener))
        runs.append([len(reply.span.tokens) for reply in sampler.sample(requests)])

    with counting_tokens(loaded.model) as rows:
        seconds = timed(draw)
    assert work.stop or runs[0] == work.lengths
    return Timing(seconds, floor_seconds(loaded.model, rows) / len(runs))


def stock_model(work: Draw, **options: Any) -> tuple[Any, GenerationConfig]:
    model = AutoModelForCausalLM.from_pretrained(MODEL, dtype="float32", **options)
    model(torch.tensor([[1, 2, 3]]))  # our loader's probe has touched the weights too
    ends = stop_tokens(AutoTokenizer.from_pretrained(MODEL), work.stop)
    model.generation_config.eos_token_id = None
    config = GenerationConfig(
        do_sample=True,
        top_k=0,
        max_new_tokens=work.max_tokens,
        eos_token_id=ends or None,
        pad_token_id=0,
    )
    return model, config


def generate(work: Draw) -> Timing:
    """One call for each prompt, which needs no padding."""
    model, config = stock_model(work)
    batches = [torch.tensor([ids] * work.samples) for ids in prompt_ids(work)]
    lengths = torch.tensor(work.lengths).view(len(batches), -1)

    def draw(ids: torch.Tensor, own: torch.Tensor) -> object:
        ends = [lambda rows, *_, **__: rows.size(1) >= ids.size(1) + own]
        return model.generate(ids, config, stopping_criteria=ends, attention_mask=ids * 0 + 1)

    return Timing(timed(lambda: list(map(draw, batches, lengths))))


def continuous_batching(work: Draw) -> Timing:
    model, config = stock_model(work)
    config.eos_token_id = config.eos_token_id or -1
    jobs, block = list(zip(rows_of(work), work.lengths, strict=True)), 32
    blocks = sum((len(ids) + length) // block + 2 for ids, length in jobs)
    batching = ContinuousBatchingConfig(page_size=block, num_blocks=blocks, max_batch_tokens=512)

    def draw() -> None:
        settings = {"generation_config": config, "continuous_batching_config": batching}
        with model.continuous_batching_context_manager(**settings) as manager:
            for ids, length in jobs:
                manager.add_request(ids, max_new_tokens=length)
            outputs = [manager.get_result(timeout=3600) for _ in jobs]
        assert work.stop or sorted(len(o.generated_tokens) for o in outputs) == sorted(work.lengths)

    return Timing(timed(draw))


def llama_server(work: Draw, weights: Path) -> Timing:
    """Its benchmark program has one length for all, so ragged lengths go to its server."""
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    room = LLAMA_SLOTS * (max(map(len, prompt_ids(work))) + work.max_tokens + 64)
    options = {"-m": weights, "-c": room, "-np": LLAMA_SLOTS, "-t": torch.get_num_threads()}
    flags = [str(word) for pair in options.items() for word in pair]
    command = ["llama-server", "--port", str(port), "--metrics", *flags, *work.llama_options]
    client = httpx.Client(base_url=f"http://127.0.0.1:{port}", timeout=None, trust_env=False)

    def complete(ids: list[int], length: int) -> None:
        body = {"prompt": ids, "n_predict": length, "ignore_eos": True, "samplers": []}
        client.post("/completion", json=body)

    def tokens_drawn() -> int:
        """A reply is an error if its text is not valid UTF-8, so the server does the counting."""
        metrics = client.get("/metrics").text
        return int(re.findall(r"^llamacpp:tokens_predicted_total (\d+)", metrics, re.M)[0])

    def is_up() -> bool:
        try:
            return client.get("/health").is_success
        except httpx.ConnectError:
            return False

    with psutil.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL) as server:
        try:
            while server.poll() is None and not is_up():
                time.sleep(0.5)
            started = time.perf_counter()
            with ThreadPoolExecutor(LLAMA_SLOTS) as pool:
                list(pool.map(complete, rows_of(work), work.lengths))
            seconds = time.perf_counter() - started
            assert tokens_drawn() == sum(work.lengths)
            return Timing(seconds, peak=server.memory_info().rss)
        finally:
            server.kill()


def llama_cpp(work: Draw) -> Timing | None:
    """With the prompt shared. Its benchmark draws no tokens, which helps it."""
    program = shutil.which("llama-batched-bench")
    if not program or work.stop:  # its benchmark has no stop rule
        return None
    from scripts.make_gguf import make_gguf

    prompt = len(prompt_ids(work)[0])
    with tempfile.TemporaryDirectory() as folder:
        make_gguf(MODEL, Path(folder, "model.gguf"))
        if work.median:
            return llama_server(work, Path(folder, "model.gguf"))
        options = {
            "-m": Path(folder, "model.gguf"),
            "-c": (prompt + work.max_tokens + 256) * work.samples,
            "-t": torch.get_num_threads(),
            "-npp": prompt,
            "-ntg": work.max_tokens,
            "-npl": work.samples,
            "-ctk": "f32",
            "-ctv": "f32",
            "--output-format": "jsonl",
        }
        flags = [str(word) for pair in options.items() for word in pair]
        command = [program, "-pps", *flags, *work.llama_options]
        with psutil.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL) as process:
            peak = 0
            while process.poll() is None:
                peak = max(peak, process.memory_info().rss)
                time.sleep(0.5)
            lines = process.stdout.read().splitlines()
    return Timing(next(json.loads(line)["t"] for line in lines if b'"t":' in line), peak=peak)
