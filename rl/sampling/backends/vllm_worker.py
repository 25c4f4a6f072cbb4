"""The process that holds vLLM for evaluations. `vllm.py` starts it, and ends it."""

import os
import signal
import sys
import threading
import time
import traceback
from collections.abc import Callable
from multiprocessing.connection import Connection
from typing import Any

PROGRESS = "progress"  # sent ahead of a reply, whenever a sample has finished


def _end_with(parent: int) -> None:
    """After a `kill -9` of the run, this and vLLM's own processes would keep the GPU."""
    while os.getppid() == parent:
        time.sleep(1)
    os.killpg(0, signal.SIGKILL)


def _serve(pipe: Connection) -> None:
    """Each message is the name of one of the functions below, and its arguments."""
    options = pipe.recv()
    from vllm import LLM, SamplingParams

    llm = LLM(**options)
    step = llm.llm_engine.step

    def step_and_report() -> list[Any]:
        outputs = step()
        if any(output.finished for output in outputs):
            pipe.send(PROGRESS)
        return outputs

    llm.llm_engine.step = step_and_report

    def sample(prompts: list[list[int]], settings: list[dict[str, Any]]) -> list[tuple[int, ...]]:
        outputs = llm.generate(
            [{"prompt_token_ids": list(prompt)} for prompt in prompts],
            [SamplingParams(**each) for each in settings],
            use_tqdm=False,
        )
        return [tuple(output.outputs[0].token_ids) for output in outputs]

    def sleep() -> None:
        llm.sleep(level=2)  # drops the weights and the cache, and keeps what was compiled

    def load(model: str) -> None:
        llm.wake_up(tags=["weights"])
        llm.collective_rpc("reload_weights", kwargs={"weights_path": model})
        llm.wake_up(tags=["kv_cache"])
        llm.reset_prefix_cache()

    work: dict[str, Callable[..., Any]] = {"sample": sample, "sleep": sleep, "load": load}
    pipe.send((llm.llm_engine.model_config.max_model_len, None))
    while True:
        name, *arguments = pipe.recv()
        pipe.send((work[name](*arguments), None))


def main(descriptor: int, parent: int) -> None:
    threading.Thread(target=_end_with, args=[parent], daemon=True).start()
    os.set_inheritable(descriptor, False)
    pipe = Connection(descriptor)
    try:
        _serve(pipe)
    except (EOFError, BrokenPipeError):
        os.killpg(0, signal.SIGKILL)
    except Exception as error:
        traceback.print_exc()
        pipe.send((None, f"{type(error).__name__}: {error}"))


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
