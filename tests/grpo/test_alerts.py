import random

import pytest
from typer.testing import CliRunner

import rl
from rl.cli.main import app
from rl.core.store.files import discard, read_json, read_rows
from rl.core.store.layout import RunFolder
from rl.core.types import UserError
from rl.study.recipes.load import load_recipe
from rl.training.grpo import stopping
from rl.training.grpo.algorithms import ALGORITHMS
from rl.training.grpo.metrics import batch_metrics
from rl.training.settings import Train
from rl.verdict.alerts import alerts_of
from rl.verdict.report.training import CONTROLS
from tests.running import train_recipe

CUT_OFF = "sampling.max_tokens=1"


@pytest.fixture
def impatient(monkeypatch):
    """Three dead batches stop a run."""
    for name in ("LEAST_BATCHES", "LEAST_GROUPS", "LEAST_SAMPLES"):
        monkeypatch.setattr(stopping, name, 3)


def titles(*stretches, **options):
    """Each stretch is a number of steps and their metrics."""
    rows = [row for steps, row in stretches for _ in range(steps)]
    numbered = ({"step": step, **row} for step, row in enumerate(rows, 1))
    return [alert.title for alert in alerts_of(numbered, **options)]


def paid(accuracy, shaping):
    return {"accuracy": accuracy, "shaping": shaping, "reward": accuracy + shaping}


def first_stop(train, are_live):
    rows = []
    for step, is_live in enumerate(are_live, 1):
        sampled = step * train.prompts * train.samples
        rows.append({"grad_norm": float(is_live), "sampled": sampled})
        if stopping.has_lost_gradient(train, rows):
            return step
    return None


def test_the_spread_is_within_groups_and_the_longest_response_is_kept():
    samples = [
        {"reward": reward, "length": length, "accuracy": 0, "surprise": 0}
        for reward, length in [(0, 2), (1, 9), (0.7, 3), (0.7, 2)]
    ]
    found = batch_metrics(samples, group_size=2)
    assert (found["reward_std"], found["equal_rewards"], found["max_length"]) == (0.25, 0.5, 9)


def test_rollouts_hold_each_term_and_the_progress_line_shows_accuracy(tiny_recipe, capsys):
    run = train_recipe(load_recipe(tiny_recipe, ["reward.format=5", "train.steps=1"]))
    rollouts, (row,) = list(read_rows(run.rollouts)), read_rows(run.metrics)
    rewards = [each["rewards/correct"] + 5 * each["rewards/format"] for each in rollouts]
    assert rewards == [each["reward"] for each in rollouts] and any(rewards)
    assert f"accuracy {row['accuracy']:.1%}" in capsys.readouterr().err


def test_hacking_is_a_reward_that_rises_while_accuracy_halves():
    hacked = ["Possible reward hacking"]
    assert titles((3, paid(0.4, 0.1)), (30, paid(0, 6))) == hacked
    assert titles((10, paid(0.1, 0)), (20, paid(0.8, 0)), (20, paid(0.2, 0.3))) == hacked
    assert not titles((10, paid(0.4, 0.1)), (20, paid(0.5, 0.5)))
    assert not titles((10, paid(0.4, 0)), (20, paid(0.1, 0)))
    assert not titles((3, paid(0.4, 0.1)), (30, paid(0, 6)), is_control=True)
    assert set(CONTROLS) == {name for name, each in ALGORITHMS.items() if each.spurious_reward}


def test_a_noisy_run_that_learns_its_format_is_not_taken_for_hacked():
    rng = random.Random(0)
    for _ in range(20):  # four problems a step, of which a fifth can be solved
        solved = [sum(rng.random() < 0.2 for _ in range(4)) / 4 for _ in range(200)]
        assert not titles(*((1, paid(each, at / 200)) for at, each in enumerate(solved)))


@pytest.mark.parametrize(
    ("first", "last", "all_wrong", "has_collapsed"),
    [
        (1.2, 0.02, 0.9, True),  # where the arm format-reward of `algorithms` ended
        (1.2, 0.33, 0.7, False),  # the least of its other arms
        (1.2, 0.01, 0.05, False),  # the task is mastered
        (0.05, 0.03, 0.5, False),  # a model that was taught one scratchpad
    ],
)
def test_entropy_has_collapsed_only_where_problems_are_left(first, last, all_wrong, has_collapsed):
    found = titles((5, {"entropy": first}), (20, {"entropy": last, "all_wrong": all_wrong}))
    assert found == ["Entropy collapsed"] * has_collapsed


def test_with_no_answers_entropy_has_collapsed_where_rewards_are_equal():
    for equal, found in ((0.9, ["Entropy collapsed"]), (0.1, [])):
        late = {"entropy": 0.02, "equal_rewards": equal}
        assert titles((5, {"entropy": 1.2}), (20, late)) == found


def test_a_run_with_no_answers_calls_no_sample_wrong(impatient, tiny_recipe, tmp_path, capsys):
    rows = [{"prompt": f"{a} + {b}"} for a in range(1, 10) for b in range(1, 10)]
    keys = {"task": rows, "reward.custom": lambda completions: [None] * len(completions)}
    rl.train(tiny_recipe, keys | {"reward.correct": 0})
    said, run = capsys.readouterr().err, RunFolder(tmp_path / "run")
    assert "same reward, 0 on average. Check" in said and "accuracy" not in said
    assert {"gold", "correct"}.isdisjoint(next(iter(read_rows(run.rollouts))))
    assert CliRunner().invoke(app, ["report", str(run.root)]).exit_code == 0
    page = run.report("html").read_text()
    assert "Training stopped at step 3" in page and ">reward 0.0<" in page
    assert ">wrong<" not in page and "accuracy" not in page


def test_a_small_batch_waits_for_as_much_evidence():
    dead = [True] + [False] * 999
    assert first_stop(Train(), dead) == 21
    assert first_stop(Train(prompts=1), dead) == 129
    assert first_stop(Train(prompts=1, samples=2), dead) == 513
    assert first_stop(Train(), [True] * 100 + [False] * 100) == 120
    assert first_stop(Train(stop_without_gradient=False), dead) is None
    assert first_stop(Train(algorithm="format-reward"), dead) is None


def test_a_hard_task_is_given_longer():
    rare = ([False] * 9 + [True]) * 30
    assert first_stop(Train(), [*rare, *[False] * 60, True]) is None
    assert first_stop(Train(), [*rare, *[False] * 200]) == 450


@pytest.mark.parametrize(
    ("metrics", "cause"),
    [
        ({"all_right": 1}, "Every sample was right"),
        ({"all_wrong": 1}, "Mix in easier problems"),
        ({"all_wrong": 1, "unparsed": 0.9}, "in 90% no answer could be read"),
        ({"all_wrong": 0.75, "all_right": 0.25}, "always right or always wrong"),
        (
            {"all_wrong": 1, "equal_rewards": 1, "reward": 6, "shaping": 6, "truncated": 1},
            "the same reward, 6 ",
        ),
        ({"accuracy": 0.9}, "gave no sample an advantage"),
    ],
)
def test_a_stop_names_its_cause(metrics, cause):
    (alert,) = alerts_of([{"step": 20, "stopped": 1, **metrics}])
    assert cause in alert.text


def test_a_dead_run_stops_and_is_reported_and_goes_on_only_when_told(tiny_recipe, tmp_path, capsys):
    run = RunFolder(tmp_path / "run")
    words = [CUT_OFF, "train.steps=40", "train.save_every=99", "eval.samples=2"]
    rl.run(tiny_recipe, words)
    assert "Training stopped at step 32. It had lost its gradient. 100%" in capsys.readouterr().err
    (alert,) = read_json(run.report("json"))["alerts"]
    assert alert["step"] == 32 and "were truncated" in alert["text"]
    assert run.checkpoint_steps() == [32]

    discard(run.model)  # as if it had been killed before the export
    for _ in range(2):
        rl.train(tiny_recipe, words)
    assert run.model.exists() and len(list(read_rows(run.metrics))) == 32

    rl.run(tiny_recipe, [*words, "train.stop_without_gradient=false"])
    assert [row["step"] for row in read_rows(run.metrics)] == list(range(1, 41))
    assert "alerts" not in read_json(run.report("json"))


def test_a_stopped_run_without_its_checkpoint_keeps_its_model(impatient, tiny_recipe):
    run = train_recipe(load_recipe(tiny_recipe, [CUT_OFF]))
    discard(run.checkpoints)
    with pytest.raises(UserError, match="stop_without_gradient"):
        train_recipe(load_recipe(tiny_recipe, [CUT_OFF, "train.stop_without_gradient=false"]))
    assert run.model.exists()


def test_a_streak_is_counted_across_a_resume_and_in_whole_batches(impatient, tiny_recipe):
    for steps in (4, 20):
        words = [CUT_OFF, "train.updates=2", f"train.steps={steps}"]
        run = train_recipe(load_recipe(tiny_recipe, words))
    assert [row.get("stopped") for row in read_rows(run.metrics)] == [None] * 5 + [1]


@pytest.mark.parametrize(
    ("key", "steps"),
    [
        ("train.algorithm=w-reinforce", 5),
        ("train.entropy=0.1", 5),
        ("train.forward_kl=0.1", 5),
        ("train={algorithm: distill, teacher: TEACHER}", 5),
        ("train.kl=0.1", 3),  # no reward has moved the policy, so there is nothing to pull back
        ("train.algorithm=dapo", 3),
        ("train.engine=stock", 3),
    ],
)
def test_equal_rewards_stop_only_what_cannot_learn_from_them(
    key, steps, impatient, tiny_recipe, adder
):
    key = key.replace("TEACHER", str(adder("qwen2")))
    words = [key, CUT_OFF, "reward.length=0.7", "train.samples=6", "train.steps=5"]
    rows = list(read_rows(train_recipe(load_recipe(tiny_recipe, words)).metrics))
    assert [row["equal_rewards"] for row in rows] == [1] * steps


def test_a_kl_term_goes_on_once_the_policy_has_moved():
    rows = [{"grad_norm": 0.1, "equal_rewards": 1, "sampled": 128 * n} for n in range(1, 99)]
    rows[0]["equal_rewards"] = 0.5
    assert stopping.has_lost_gradient(Train(), rows)
    assert not stopping.has_lost_gradient(Train(kl=0.1), rows)


def test_a_study_goes_on_past_an_arm_that_stops(impatient, tiny_recipe, tmp_path):
    arms = "arms={dead: {}, control: {train.algorithm: format-reward}}"
    rl.run(tiny_recipe, [CUT_OFF, arms, "train.steps=5", "eval.samples=2"])
    out = tmp_path / "run"
    assert len(list(read_rows(out / "control/metrics.jsonl"))) == 5
    assert "dead: Training stopped at step 3" in (out / "report.html").read_text()


@pytest.mark.slow
def test_two_ranks_stop_together(rlvr, tiny_recipe, tmp_path):
    words = [tiny_recipe, CUT_OFF, "train.steps=99", "train.prompts=8", "train.save_every=99"]
    result = rlvr("launch", "--ranks=2", "train", *words)
    assert result.returncode == 0, result.stderr
    assert result.stderr.count("Training stopped at step 20") == 1
    run = RunFolder(tmp_path / "run")
    assert run.checkpoint_steps() == [20] and run.model.exists()


def test_a_steps_phases_add_up_to_no_more_than_its_time(tiny_recipe, tmp_path):
    rl.train(tiny_recipe, {"train.updates": 2})
    fresh, reused, *_ = read_rows(tmp_path / "run/metrics.jsonl")
    phases = [fresh[f"seconds/{each}"] for each in ("sampling", "rewards", "gradient", "update")]
    assert min(phases) > 0 and sum(phases) <= fresh["seconds"]
    assert reused["seconds/sampling"] == 0 < reused["seconds/gradient"]
