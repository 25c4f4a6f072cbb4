"""Two real ranks share the work on a checkpoint, and wait for each other as long as it takes."""

import json
import subprocess
import sys

import pytest
from pydantic import ValidationError

from rl.core.store.checkpoints import rewind
from rl.core.store.layout import RunFolder
from rl.sampling.settings.backends import Vllm


@pytest.fixture(scope="module")
def folder(tmp_path_factory, rank_environments, pytestconfig):
    folder = tmp_path_factory.mktemp("ranks")
    command = [sys.executable, "-m", "tests.launch.two_ranks", folder]
    processes = [
        subprocess.Popen(command, env=environment, cwd=pytestconfig.rootpath)
        for environment in rank_environments(2)
    ]
    try:
        assert [process.wait(300) for process in processes] == [0, 0]
    finally:
        for process in processes:
            process.kill()
    return folder


@pytest.fixture
def seen(folder):
    return [json.loads((folder / f"{rank}.json").read_text()) for rank in (0, 1)]


def test_each_rank_reads_its_share_of_a_checkpoint_to_save_it_and_to_resume(seen):
    for rank, own in enumerate(seen):
        assert own["read"] == [f"shard-{rank}", f"state-{rank}"] * 4


def test_damage_that_one_rank_finds_sends_all_back_to_the_checkpoint_before(seen, folder):
    assert [own["step"] for own in seen] == [1, 1]
    run = RunFolder(folder / "run")
    assert run.checkpoint_steps() == [1]
    assert rewind(run, "as zero2 on 2 ranks") == 1  # one process finds the same checksums


def test_a_training_step_outwaits_a_rank_that_waits_for_vllm(seen):
    assert all(own["outwaits_vllm"] for own in seen)


def test_idle_ranks_wait_longer_than_any_vllm_timeout(seen):
    with pytest.raises(ValidationError, match="less than or equal"):
        Vllm(timeout=seen[1]["idle_seconds"])
