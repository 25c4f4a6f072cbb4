"""Reward models and budgets from end to end, on a small model that is taught for these tests."""

import json
from itertools import product

import numpy as np
import pytest
import yaml

from rl.core.store.files import read_rows, write_rows
from rl.core.tracking.logs import budget_rows
from rl.core.types import Problem, RewardRequest, UserError
from rl.methods.reward_models.data import Solution, rated_solutions
from rl.methods.reward_models.labels import exact_labels
from rl.methods.reward_models.scorer import LocalRewardModel
from rl.methods.reward_models.section import summarise
from rl.methods.reward_models.step_scores import area_under_roc, first_below, largest_drop
from rl.methods.test_time.allocation import allocate, scaling
from rl.methods.test_time.budget_points import BudgetPoint, BudgetSamples
from rl.methods.test_time.section import budget_section
from rl.study.plan import plan
from rl.study.recipes.load import load_recipe
from rl.verdict.readers.types import RunResults
from rl.verdict.report import build_report, write_report
from tests.running import eval_recipe, run_recipe, train_recipe

RATER = {"kind": "reward-model", "reward_model.data": "solutions", "train.steps": 3}
STUDY = {
    "stages": {
        "solutions": {"kind": "collect", "collect": {"problems": 12, "keep": 4, "correct": False}},
        "outcome": RATER,
        "rollouts": RATER | {"reward_model.labels": "rollouts", "reward_model.rollouts": 2},
    },
    "budgets": {
        "vote": {"strategy": {"name": "vote", "samples": [1, 4]}},
        "beam": {"strategy": {"name": "beam", "samples": [4], "reward_model": "rollouts"}},
        "capped": {"strategy.max_thinking": [0, 30]},
        "optimal": {
            "strategy": {"name": "optimal", "samples": 2, "reward_model": "outcome"},
            "strategy.tokens": [70, 400],
            "strategy.options": {"weighted": [2]},
        },
    },
}


def test_a_study_of_budgets_reports_each_and_draws_nothing_twice(thinker, tmp_path, evaluated):
    keys = [f"{key}={json.dumps(value)}" for key, value in STUDY.items()]
    recipe = load_recipe(thinker, [*keys, f"out={tmp_path}"])
    report = build_report([run_recipe(recipe).root])
    assert "Test-time compute" in write_report(report, tmp_path).read_text()
    found = report.to_json()
    lines = {line["name"]: line for line in found["budgets"]["lines"]}
    one, four = lines["vote"]["points"]
    assert 2.5 * one["tokens"] < four["tokens"] < 5 * one["tokens"]
    assert lines["beam"]["points"][0]["lead"] and lines["capped"]["s1"]["control"] == 1
    assert {each["samples"] for each in lines["optimal"]["points"][0]["plan"]} == {0}
    assert found["reward_models"].keys() == {"outcome", "rollouts"}

    assert budget_rows(found)

    def problems(pattern):
        files = (tmp_path / "eval").glob(f"{pattern}/problems.jsonl")
        return {row["problem_id"] for file in files for row in read_rows(file)}

    assert problems("tuning-*") and not problems("tuning-*") & problems("budget-*")
    evaluated.clear()
    run_recipe(recipe)
    assert evaluated == []

    fitted = next(tmp_path.glob("eval/*/fitted.yaml"))
    assert yaml.safe_load(fitted.read_text())["strategy"]["plan"]
    again = eval_recipe(load_recipe(str(fitted), ["eval.samples=1", f"out={tmp_path / 'again'}"]))
    assert all("estimate" in row for row in read_rows(again.samples))


def prm800k(problem, *steps):
    rated = [{"completions": [{"text": text, "rating": rating}]} for text, rating in steps]
    return {"question": {"problem": problem}, "label": {"steps": rated}}


def test_a_process_model_learns_from_a_file_to_find_the_wrong_step(thinker, tmp_path):
    def rows(numbers):
        for n in numbers:
            yield prm800k(f"Case {n}", *[("ab", 1)] * (n % 3), *[("zz", -1)] * (n % 2), ("ab", 0))

    for name, numbers in (("train", range(40)), ("test", range(40, 52))):
        write_rows(tmp_path / f"{name}.jsonl", rows(numbers))
    keys = [
        *("kind=reward-model", "train={steps: 40, lr: 0.003}", f"out={tmp_path / 'run'}"),
        f"reward_model={{labels: file, data: {tmp_path}/train.jsonl, test: {tmp_path}/test.jsonl}}",
    ]
    run = run_recipe(load_recipe(thinker, keys))
    (found,) = build_report([run.root]).to_json()["reward_models"].values()
    assert (found["flawed"], found["by_threshold"]["mean"], found["passed"]["mean"]) == (6, 1, 1)
    (rating,) = LocalRewardModel(str(run.root)).score([RewardRequest("Case 99", "ab\nzz")])
    assert first_below(rating.scores) == 2


@pytest.mark.parametrize("likelihood", [0, 0.1])
def test_the_tree_a_plain_pass_and_a_rating_agree_on_the_loss(thinker, tmp_path, likelihood):
    data = tmp_path / "solutions.jsonl"
    texts = [f"a\n{'b' * n}\n<answer>{n}</answer>" for n in range(4)]
    write_rows(data, [{"problem": "One?", "answer": "1", "response": text} for text in texts])

    def figures(name, train):
        keys = [f"reward_model={{data: {data}, likelihood: {likelihood}}}", "kind=reward-model"]
        keys += [f"train={{steps: 2, prompts: 4, {train}}}", f"out={tmp_path / name}"]
        rows = read_rows(train_recipe(load_recipe(thinker, keys)).metrics)
        return [row[key] for row in rows for key in ("loss", "grad_norm")]

    on_tree = figures("tree", "engine: tree")
    assert on_tree == pytest.approx(figures("stock", "engine: stock"), rel=1e-3)
    figures("unmoved", "lr: 1.0e-20")
    ratings = LocalRewardModel(str(tmp_path / "unmoved")).score(
        [RewardRequest("One?", t) for t in texts]
    )
    of_truth = [s if n == 1 else 1 - s for n, each in enumerate(ratings) for s in each.scores]
    assert -np.log(of_truth).mean() == pytest.approx(on_tree[0], rel=1e-3)


def test_a_reward_model_that_knows_only_the_difficulty_has_no_auc_above_chance():
    solved = {"easy": (0.9, [1, 1, 1, 0]), "hard": (0.1, [1, 0, 0, 0]), "none": (0.0, [0, 0])}
    rows = [
        {"problem_id": name, "scores": [score], "labels": [], "correct": correct}
        for name, (score, outcomes) in solved.items()
        for correct in outcomes
    ]
    assert summarise(rows)["auc"] == 0.5
    assert summarise(rows[-2:])["auc"] is None


def test_prm800k_follows_the_chosen_path_up_to_its_first_wrong_step(tmp_path):
    row = prm800k("P", ("unchosen", -1), ("replaced", -1), ("wrong", -1), ("never", 1))
    first, second, *_ = row["label"]["steps"]
    first["completions"].append({"text": "neutral", "rating": 0})
    first["chosen_completion"], second["human_completion"] = 1, {"text": "written"}
    write_rows(tmp_path / "steps.jsonl", [row])
    (solution,) = rated_solutions(str(tmp_path / "steps.jsonl"), "\n")
    assert (solution.steps, solution.labels) == (("neutral\n", "written\n", "wrong"), (1, 1, 1, 0))


@pytest.mark.parametrize(
    "labels", [[True, False, True], [1, 0, 1], [1.0, -1.0, 1.0], ["True", "FALSE", ""], list("+-+")]
)
@pytest.mark.parametrize("flatten", [list, str, json.dumps])
def test_a_flat_label_means_the_same_however_it_is_spelled(tmp_path, labels, flatten):
    row = {"prompt": "P", "completions": flatten(["a", "b", "c"]), "labels": flatten(labels)}
    unknown = row | {"labels": ["good", "bad", "good"]}
    write_rows(tmp_path / "steps.jsonl", [row, unknown])
    (solution,) = rated_solutions(str(tmp_path / "steps.jsonl"), "\n")
    assert (solution.steps, solution.labels) == (("a\n", "b"), (1, 1, 0))


def test_a_study_of_seeds_gives_each_budgets_mean(tiny_recipe):
    budgets = "budgets={single: {}, vote: {strategy: {name: vote, samples: [3]}}}"
    keys = [budgets, "seeds=[0, 1]", "train.steps=1", "train.lr=0.01", "eval.reach=false"]
    report = build_report([run_recipe(load_recipe(tiny_recipe, keys)).root])
    (table,) = next(each for each in report.sections if each.title == "Test-time compute").tables
    seeds = [seed.to_json() for seed in report.members.values()]
    votes = [seed["budgets"]["lines"][1]["points"][0] for seed in seeds]
    accuracies = [vote["accuracy"]["mean"] for vote in votes]
    name, setting, mean, by_seed, lead, *_ = table.rows[1]
    assert (name, setting, by_seed) == ("vote", "samples 3", "{:.3f}, {:.3f}".format(*accuracies))
    assert float(mean) == pytest.approx(np.mean(accuracies), abs=1e-3)
    assert float(lead) == pytest.approx(float(mean) - float(table.rows[0][2]), abs=2e-3)


def test_every_budget_is_compared_with_a_lone_first_one_and_the_best_is_named():
    def spent(line, setting, correct, tokens):
        figures = {"correct": correct, "tokens": [tokens] * len(correct)}
        by_id = {key: {str(n): [v] for n, v in enumerate(each)} for key, each in figures.items()}
        attempts = BudgetSamples({"strategy": {}, "model": "m"}, by_id)
        return BudgetPoint(line, setting, attempts, attempts)

    points = [
        spent("single", "", [1, 0, 0, 0], 10),
        spent("vote", "samples 3", [1, 1, 1, 0], 30),
        spent("vote", "samples 9", [1, 1, 0, 1], 90),
    ]
    section = budget_section(RunResults(None, added={"budgets": points}))
    votes = section.data["budgets"]["lines"][1]["points"]
    assert [point["lead"]["mean"] for point in votes] == [0.5, 0.5]
    assert (
        "vote at samples 3 scores 0.750 for 30 tokens, which is the most" in section.paragraphs[0]
    )


def test_exact_labels_fall_at_a_slip_and_recover_at_its_correction():
    steps = ("<think>\n", "8+5+0=12\n", "Wait: 8+5+0=13\n", "4+7+1=12\n", "</think>\n")
    solution = Solution(Problem("", "48 + 75", ""), (*steps, "<answer>124</answer>"))
    assert exact_labels(solution) == (1, 1, 0, 1, 1, 1, 0)


def test_the_allocation_is_the_best_that_the_budget_allows():
    rng = np.random.default_rng(0)
    for _ in range(30):
        gains, costs = rng.random((2, 3, 4))
        costs[:, 0], budget = 0, 2 * rng.random()
        plans = [p for p in product(range(4), repeat=3) if costs[range(3), p].sum() <= budget]
        chosen = tuple(allocate(gains, costs, budget))
        assert chosen == max(plans, key=lambda plan: gains[range(3), plan].sum())


def test_the_figures_of_s1_and_of_a_reward_model():
    assert scaling([10, 20, 20], [0.1, 0.3, 0.5]) == pytest.approx(0.03)
    assert scaling([10, 10], [0.1, 0.3]) is None
    assert largest_drop([0.4, 0.45, 0.1, 0.0]) == 2
    assert area_under_roc([0.9, 0.5, 0.5, 0.1], [True, True, False, False]) == 0.875


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        (["strategy.name=beam"], "Train one with kind=reward-model"),
        (["strategy={name: beam, reward_model: nowhere}"], "holds no reward model"),
        (["strategy={min_thinking: 9, max_thinking: 3}"], "is above strategy.max_thinking"),
        (["budgets.a.strategy={samples: [1], waits: [2]}"], "one key takes a list"),
    ],
)
def test_a_strategy_that_cannot_work_is_refused(keys, message, thinker, tmp_path):
    with pytest.raises(UserError, match=message):
        eval_recipe(plan(load_recipe(thinker, [*keys, f"out={tmp_path}"])).recipe)
