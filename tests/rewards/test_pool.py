import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor

import psutil
import pytest

from rl.rewards import grade, pool

# Each sum is within the cap on terms, so only the clock stops it.
SLOW = r"\boxed{\sum_{a=1}^{999} (1+\sum_{b=1}^{999} (1+\sum_{c=1}^{999} \sin(abc)))}"


def root_matches(n):
    return grade(rf"\boxed{{\sqrt{{{4 * n}}}}}", rf"2\sqrt{{{n}}}").correct


def test_a_slow_answer_times_out_and_the_next_is_graded(monkeypatch):
    with monkeypatch.context() as patch:
        patch.setattr(pool, "MAX_SECONDS", 0.3)
        assert grade(SLOW, r"\pi").reason == "timeout"
    assert root_matches(7)


@pytest.mark.parametrize(
    "answer",
    ["9^{9^{9^9}}", "(10^{9})!", r"\binom{10^{99}}{10^{98}}", "e^{e^{e^{e^9}}}", "x+7^{7^{77}}"],
)
def test_monsters_are_refused_without_waiting(answer):
    pool.warm_up()
    start = time.monotonic()
    assert grade(rf"\boxed{{{answer}}}", r"\pi").reason == "timeout"
    assert time.monotonic() - start < pool.MAX_SECONDS / 2


def test_a_response_is_never_run(tmp_path):
    code = f"open('{tmp_path / 'ran'}', 'w')"
    for answer in (code, rf"\gcd({code}, 2)", rf"\text{{{code}}}", f"x_{{{code}}}"):
        assert not grade(rf"\boxed{{{answer}}}", "x + 1").correct
    assert not list(tmp_path.iterdir())


def test_threads_get_their_own_replies():
    def check(n):
        return grade(rf"\boxed{{{n}x + x}}", f"{n + n % 2}x").correct

    with ThreadPoolExecutor(2) as threads:
        assert list(threads.map(check, range(2, 42))) == [False, True] * 20


def test_a_dead_worker_is_replaced():
    pool.warm_up()
    for worker in pool._idle:
        worker.kill()
        worker.wait()
    assert root_matches(11)


def test_a_forked_child_has_its_own_worker():
    code = r"""
import os, sys
from rl.rewards import grade, pool
assert grade(r"\boxed{x+x}", "2x").correct
if not (child := os.fork()):
    os._exit(bool(pool._all) or not grade(r"\boxed{y+y}", "2y").correct)
assert os.waitpid(child, 0)[1] == 0 and grade(r"\boxed{z+z}", "2z").correct
assert "sympy" not in sys.modules
"""
    subprocess.run([sys.executable, "-c", code], check=True, timeout=120)


@pytest.mark.parametrize("busy", [False, True])
def test_a_worker_ends_with_its_caller(busy):
    code = f"""
import os, threading
from rl.rewards import grade, pool
pool.MAX_SECONDS = 1
pool.warm_up()
print(pool._idle[0].pid, flush=True)
threading.Timer(0.3, os._exit, [0]).start()
if {busy}:
    grade({SLOW!r}, "x")
"""
    pid = int(subprocess.check_output([sys.executable, "-c", code], timeout=120))
    deadline = time.monotonic() + 20
    try:
        while psutil.Process(pid).status() != psutil.STATUS_ZOMBIE:
            assert time.monotonic() < deadline
            time.sleep(0.05)
    except psutil.NoSuchProcess:
        pass


@pytest.mark.skipif(sys.platform != "linux", reason="macOS ignores the cap")
def test_a_worker_has_a_memory_cap():
    pool.warm_up()
    assert psutil.Process(pool._idle[-1].pid).rlimit(psutil.RLIMIT_AS)[0] <= pool.MAX_BYTES
