"""Recipes with the rewards and the rows of a TRL or verl user."""

import json

import pytest
from datasets import Dataset, DatasetDict
from transformers import AutoModelForCausalLM, AutoTokenizer
from trl import GRPOConfig, GRPOTrainer

import rl
from rl.core.plugins import plugins_in_memory
from rl.core.store.files import read_rows
from rl.core.types import Problem, Rollout, Span
from rl.rewards import Verdict
from rl.sampling.harness import Graded
from rl.study.recipes.load import load_recipe
from rl.tasks.scorers import Scorer
from rl.training.grpo.reward import Term, reward_groups, reward_terms

PAIRS = [(a, b) for a in range(1, 10) for b in range(1, 10)]
ROWS = [{"prompt": f"{a} + {b}", "terms": [a, b], "meta": {"scale": 0.5}} for a, b in PAIRS]
ONE_STEP = {"train.steps": 1}
QUICK = ONE_STEP | {"eval.samples": 4, "eval.base_tries": 0, "eval.reach": False}


def sums(completions, terms, **_):
    return [text.strip() == str(sum(own)) for text, own in zip(completions, terms, strict=True)]


def write(path, rows):
    path.write_text("".join(json.dumps(row) + "\n" for row in rows))
    return path


@pytest.mark.parametrize("prompt", ["1 + 2", [{"role": "user", "content": "1 + 2"}]])
def test_a_function_is_given_what_trl_gives_it(prompt, tiny_recipe, adder, tmp_path):
    calls = []

    def spy(**given):
        calls.append(given)
        return [0.0] * len(given["completions"])

    rows = [{"prompt": prompt, "answer": 3, "terms": [1, 2], "meta": {"scale": 0.5}}]
    held_out = [{"prompt": "5 + 5", "answer": 10}]
    task = {"problems": rows, "test": held_out, "validation": held_out}
    keys = {"task": task, "reward.custom": spy, "train.prompts": 1, "train.samples": 2}
    rl.train(tiny_recipe, ONE_STEP | keys)
    tokenizer = AutoTokenizer.from_pretrained(adder())
    tokenizer.chat_template = "{{ messages[0].content }}"
    config = GRPOConfig(
        str(tmp_path / "trl"),
        max_steps=1,
        num_generations=2,
        per_device_train_batch_size=2,
        max_completion_length=3,
        use_cpu=True,
        bf16=False,
        save_strategy="no",
        report_to="none",
    )
    model = AutoModelForCausalLM.from_pretrained(adder())
    GRPOTrainer(model, spy, config, Dataset.from_list(rows), processing_class=tokenizer).train()

    def shape(value):
        if isinstance(value, dict):
            return {key: shape(each) for key, each in value.items()}
        return [shape(value[0])] if isinstance(value, list) else type(value)

    ours, theirs = calls
    assert ours.keys() == theirs.keys()
    assert all(ours[key] == theirs[key] for key in ("prompts", "answer", "terms", "meta"))
    for key in ("completions", "completion_ids", "trainer_state"):
        assert shape(ours[key]) == shape(theirs[key])


def test_each_form_by_name_gives_the_verifiers_reward(tiny_recipe, tmp_path):
    (file := tmp_path / "all_forms.py").write_text(
        "from rl.rewards import grade\n"
        "def compute_score(data_source, solution_str, ground_truth, extra_info=None):\n"
        "    return {'score': short(solution_str, ground_truth), 'half': 0.5, 'pred': 'text'}\n"
        "def short(solution_str, ground_truth):\n"
        "    return grade(solution_str, ground_truth).score\n"
        "async def some(completions, trainer_state, log_metric, **kwargs):\n"
        "    log_metric('step', trainer_state.global_step)\n"
        "    return [None] * (len(completions) - 1) + [2]\n"
    )
    right = [f"{file}:compute_score", f"{file}:short", "rl.rewards:accuracy_reward"]
    names = json.dumps([*right, f"{file}:some"])
    rl.train(tiny_recipe, [f"reward.custom={names}", "train.steps=2"])
    rows = list(read_rows(tmp_path / "run/metrics.jsonl"))
    for step, row in enumerate(rows):
        assert not row["truncated"]  # which only the task's own grade would count as wrong
        assert [row[f"rewards/{name}"] for name in right] == [row["accuracy"]] * 3
        assert row["reward"] == pytest.approx(4 * row["accuracy"] + 2 / 32)
        assert (row[f"rewards/{file}:some"], row[f"rewards/{file}:some/step"]) == (2, step)
        assert row[f"rewards/{file}:compute_score/half"] == 0.5
    assert any(row["accuracy"] for row in rows)


def graded_as(score, reason):
    rollout = Rollout((Span("prompt", "?"), Span("model", "!")), "stop")
    return Graded(Problem("a", "?", ""), rollout, Verdict(score == 1, score, None, reason), 0)


def test_being_cut_off_does_not_beat_a_wrong_answer():
    group = [graded_as(1, "match"), graded_as(-1, "mismatch"), graded_as(0, "truncated")]
    (rewarded,) = reward_groups([group], reward_terms(load_recipe("quickstart", [])), None)
    assert [each.reward for each in rewarded] == [1, -1, -1]


def test_a_rollout_that_no_term_scores_has_no_advantage():
    graded = graded_as(0, "mismatch")
    with plugins_in_memory() as add:
        scorer = Scorer.of(add("f", lambda completions: [1, None, 3, None, None]), [graded.problem])
    groups = reward_groups([[graded] * 3, [graded] * 2], {"f": Term(2.0, scorer)}, None)
    assert [[each.reward for each in group] for group in groups] == [[2, 4, 6], [0, 0]]
    assert [each.values["f"] for each in groups[0]] == [1, None, 3]


def test_rows_with_no_answer_train_on_a_reward_alone(tiny_recipe, tmp_path, capsys):
    problems = [Problem(row["prompt"], row["prompt"], "", columns=row) for row in ROWS]
    keys = ONE_STEP | {"task": problems, "reward.custom": sums, "reward.correct": 0}
    rl.train(tiny_recipe, keys)
    (row,) = read_rows(tmp_path / "run/metrics.jsonl")
    assert 0 < row["reward"] < 1 and row["grad_norm"] > 0 and "accuracy" not in row
    assert "No sample" not in "".join(capsys.readouterr())


@pytest.mark.parametrize(
    ("command", "keys", "message"),
    [
        (rl.run, {}, "test problems have no answer column, and pass@k"),
        (rl.evaluate, {}, "test problems have no answer column"),
        (rl.run, {"task.test": "arithmetic", "eval.fair": True}, "the prompt search"),
        (rl.train, {"reward.correct": 1}, "set reward.correct=0"),
        (rl.train, {"train.algorithm": "dapo"}, "set train.rounds=1"),
        (rl.train, {"train.algorithm": "maxrl"}, "set train.algorithm=grpo"),
        (rl.train, {"train.validate_every": 1}, "validation problems have no answer"),
        (rl.train, {"reward.custom": lambda response, answer: 0}, "how to call it"),
        (rl.train, {"reward.custom": lambda completions, tests: []}, "needs the column tests"),
        (rl.run, {"task.grader": lambda completions, tests: []}, "needs the column tests"),
    ],
)
def test_what_cannot_work_is_refused_before_any_work(command, keys, message, tiny_recipe, tmp_path):
    path = write(tmp_path / "rows.jsonl", ROWS)
    with pytest.raises(rl.UserError, match=message):
        command(tiny_recipe, {"task": path, "reward.custom": sums, "reward.correct": 0} | keys)
    assert not (tmp_path / "run").exists()


def test_a_grader_gives_a_verdict_with_no_answers_also_on_a_benchmark(tiny_recipe, tmp_path):
    splits = DatasetDict(train=Dataset.from_list(ROWS[6:]), test=Dataset.from_list(ROWS[:6]))
    other = {"path": write(tmp_path / "other.jsonl", ROWS[:3]), "grader": lambda r, problem: 1}
    keys = {"task": {"problems": splits, "grader": sums}, "benchmarks": {"other": other}}
    result = rl.run(tiny_recipe, QUICK | keys)
    samples = list(result.samples("trained"))
    for row in samples:
        assert row["correct"] == (row["text"].strip() == str(sum(map(int, row["problem"][::4]))))
    assert result.verdict and any(row["correct"] for row in samples)
    assert result.benchmarks["other"].pass_at_k["base"][1] == 1


def test_an_edited_column_leaves_nothing_stale(tiny_recipe, tmp_path, evaluated):
    def run(train, test):
        paths = write(tmp_path / "train.jsonl", train), write(tmp_path / "test.jsonl", test)
        task = {"path": paths[0], "test": paths[1], "grader": sums}
        return rl.run(tiny_recipe, QUICK | {"task": task}).pass_at_k

    def edited(rows):
        return [row | {"terms": [-1]} for row in rows]

    train, test = ROWS[6:], ROWS[:6]
    assert run(train, test)["base"][4] > 0
    after = run(train, edited(test))
    assert after["base"][4] == after["trained"][4] == 0
    assert evaluated == ["run/base", "run/trained"]  # the texts were only graded again
    with pytest.raises(rl.UserError, match="train problems have changed"):
        run(edited(train), test)
