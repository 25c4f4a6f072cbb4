import runpy
import subprocess
import sys
from pathlib import Path

import pytest

from rl.sampling.engine import paged
from scripts.gpu.measure import MARK

SCRIPT = str(Path(__file__).parents[1] / "scripts" / "gpu_check")
ABSENT = ["accelerate", "datasets", "deepspeed", "peft", "pydantic", "rich", "trl", "wandb"]
QUICK = ["--device", "cpu", "--quick"]


def status_of(monkeypatch, *words):
    monkeypatch.setattr(sys, "argv", [SCRIPT, *map(str, words)])
    monkeypatch.setattr(sys, "path", list(sys.path))
    with pytest.raises(SystemExit) as ended:
        runpy.run_path(SCRIPT, run_name="__main__")
    return ended.value.code


def test_it_passes_on_a_cpu_with_torch_and_transformers_alone():
    program = (
        f"import runpy, sys\nsys.modules.update(dict.fromkeys({ABSENT}))\n"
        f"runpy.run_path({SCRIPT!r}, run_name='__main__')"
    )
    command = [sys.executable, "-c", program, *QUICK, "--parts", "exactness", "sampling", "ddp"]
    done = subprocess.run(command, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr
    assert done.stdout.count("bf16 gradient") == 5
    assert "tokens a second" in done.stdout
    assert "skip  ddp: trl is not installed" in done.stdout


@pytest.mark.slow
@pytest.mark.parametrize("parts", [["zero2"], ["ddp", "zero3", "zero3-offload", "trl"]])
def test_it_trains_under_a_sharding_and_measures_the_peak(parts, monkeypatch, capsys):
    assert status_of(monkeypatch, *QUICK, "--parts", *parts) == 0
    printed = capsys.readouterr().out
    assert printed.count("doctor's estimate") == len(set(parts) - {"trl"})
    assert ("as fast as a TRL step" in printed) == ("trl" in parts)


def test_a_fault_in_the_tree_fails_it(adder, monkeypatch, capsys):
    def off_by_one(tokens, positions, *rest, real=paged.packed_inputs):
        return real(tokens, positions + (positions > 24), *rest)

    monkeypatch.setattr(paged, "packed_inputs", off_by_one)
    assert status_of(monkeypatch, *QUICK, "--model", adder(), "--parts", "exactness") == 1
    failures = [line for line in capsys.readouterr().out.split("\n") if "FAIL" in line]
    assert "fp32 sampling" in failures[0]


def test_with_no_gpu_it_says_so(monkeypatch, capsys):
    assert status_of(monkeypatch) == 2
    assert "no GPU" in capsys.readouterr().err


def test_a_peer_that_crashes_fails_it(monkeypatch, capsys):
    def run(command, **_):
        step = MARK + '{"seconds": 1, "peak": 1, "estimate": 1}'
        return subprocess.CompletedProcess(command, int("trl" in command), step, "out of memory")

    monkeypatch.setattr(subprocess, "run", run)
    assert status_of(monkeypatch, *QUICK, "--parts", "ddp", "trl") == 1
    assert "FAIL  trl" in capsys.readouterr().out


def test_a_peer_is_not_timed_without_its_rival(monkeypatch, capsys):
    assert status_of(monkeypatch, *QUICK, "--parts", "trl") == 2
    assert "--parts ddp trl" in capsys.readouterr().err
