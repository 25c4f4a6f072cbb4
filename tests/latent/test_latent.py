from itertools import islice

import pytest
import torch
from safetensors.torch import load_file

from rl.core.store.files import read_rows
from rl.core.types import Decoding, SampleRequest, ScoreRequest, UserError
from rl.evaluation.settings import NewModel
from rl.methods.latent.grid import Grid
from rl.methods.latent.network import LatentModel, latent_config
from rl.methods.latent.sampler import LatentSampler
from rl.methods.latent.settings import Latent
from rl.methods.latent.sudoku import Sudoku, solutions
from rl.methods.latent.supervision import BatchSlot, Supervision
from rl.sampling.backends.loading import load_model
from rl.study.recipes.load import load_recipe
from rl.verdict.report import build_report
from tests.running import eval_recipe, run_recipe, train_recipe

KEYS = [
    *("model=new", "kind=latent", "new={layers: 1, width: 16}", "prompt.style=scratchpad"),
    *("task={name: sudoku, side: 4, blanks: [2, 8], size: 60, shuffles: 10}", "train.prompts=8"),
    *("latent={updates: 2, cycles: 2, steps: 4, ema: 0.9}", "train.lr=0.02", "train.steps=6"),
    "eval={problems: 20, samples: 2}",
]
GRID = Grid.fit(["So 48 + 75 =", "So 7 + 123 ="], ["123", "1300"])


def recipe(out, *keys):
    return load_recipe(None, [*KEYS, f"out={out}", *keys])


def model(**keys):
    torch.manual_seed(0)
    return LatentModel(latent_config(NewModel(layers=1, width=8), Latent(**keys), GRID))


def test_the_grid_lines_digits_up_and_leaves_out_what_never_changes():
    assert (GRID.widths, GRID.read(GRID.answer("75"))) == ([2, 4], "75")
    assert "".join(GRID.alphabet[cell] for cell in GRID.question("So 5 + 12 =")) == " 5  12"
    for prompt in ("So 5 - 12 =", "So 123 + 1 =", "So 9 + 1 =", "And So 5 + 1 =", "1 ="):
        with pytest.raises(UserError, match="does not fit"):
            GRID.question(prompt)


@pytest.mark.parametrize(
    ("network", "passes", "learned"), [("trm", 12, 4), ("hrm", 12, 2), ("flat", 1, 1)]
)
def test_the_gradient_goes_through_what_the_papers_say(network, passes, learned):
    net, tracked = model(network=network, updates=3, cycles=3), []
    for module in net.learner.nets:
        module.register_forward_hook(lambda _, __, output: tracked.append(output.requires_grad))
    step = net(torch.zeros(1, 6, dtype=torch.long), net.start(1))
    assert tracked == [False] * (passes - learned) + [True] * learned
    assert not step.state.requires_grad and len(net.learner.nets) == 1 + (network == "hrm")


@pytest.mark.parametrize("mixing", ["mlp", "attention"])
def test_flops_are_counted_and_draws_follow_the_scores(mixing):
    sampler = LatentSampler(model(mixing=mixing, updates=1, cycles=1, steps=3), GRID)
    mix = 8 * 6 * 6 * 6 if mixing == "mlp" else 6 * 4 * 8 * 8 + 2 * 6 * 6 * 8
    heads = 4 * 8 * len(GRID.alphabet) + 8 * 2
    assert sampler.flops_in_step == 2 * (2 * (mix + 6 * 6 * 8 * 8) + heads)
    prompt = sampler.prompt("So 48 + 75 =")
    drawn = sampler.sample([SampleRequest((prompt,), Decoding(9), seed) for seed in range(2000)])
    first = drawn[0].span.tokens[:1]
    ((logprob,),) = sampler.score([ScoreRequest(prompt.tokens, first)])
    share = sum(each.span.tokens[:1] == first for each in drawn) / 2000
    assert share == pytest.approx(torch.tensor(logprob).exp().item(), abs=0.04)
    assert drawn[0].notes == {"steps": 3, "flops": 3 * sampler.flops_in_step}


def test_a_problem_keeps_its_seat_and_state_until_it_halts_or_its_steps_run_out():
    net, example = model(steps=3), (GRID.question("So 7 + 7 ="), GRID.answer("12"))
    supervision = Supervision(net, lambda _: example, 200, 0, [BatchSlot(at) for at in range(200)])
    for steps in (1, 2, 0):
        supervision.loss(net)
        assert {(s.steps, s.state is None) for s in supervision.slots} == {(steps, not steps)}
    net.learner.halt.bias.data[0] = 9
    supervision.loss(net)
    assert 3 < sum(slot.steps for slot in supervision.slots) < 30  # a tenth explore


@pytest.mark.parametrize("network", ["trm", "hrm"])
def test_a_resumed_run_is_bit_exact(network, tmp_path):
    keys = [f"latent.network={network}", "train.save_every=3", "train.optimizer=muon"]
    whole = train_recipe(recipe(tmp_path / "whole", *keys))
    train_recipe(recipe(tmp_path / "cut", *keys, "train.steps=3"))
    resumed = train_recipe(recipe(tmp_path / "cut", *keys))
    one, other = (load_file(run.model / "model.safetensors") for run in (whole, resumed))
    assert all(torch.equal(one[name], other[name]) for name in one)
    assert not torch.equal(one["average.head.weight"], one["learner.head.weight"])


def test_it_learns_and_is_evaluated_and_reported_like_any_other_model(tmp_path):
    keys = [
        "train={optimizer: muon, steps: 200, validate_every: 200, save_every: 200}",
        "train.steps=200",
    ]
    keys += ["train.prompts=16", "budgets.fixed.strategy.steps=[1, 6]", "eval.probe=true"]
    run = run_recipe(recipe(tmp_path / "run", *keys))
    report = build_report([run.root]).to_json()
    assert report["verdict"] is None  # a base of random weights gets none
    assert list(read_rows(run.metrics))[-1]["validation"] > 0.3
    untrained, trained = (each["2 blanks"] for each in report["levels"].values())
    assert untrained["steps"] == 4 > trained["steps"] and untrained["flops"] > trained["flops"]
    assert [point["steps"] for point in report["budgets"]["lines"][0]["points"]] == [1, 6]
    voted = recipe(tmp_path / "eval", f"model={run.root}", "strategy.name=vote")
    assert any(row["correct"] for row in read_rows(eval_recipe(voted).samples))
    with pytest.raises(UserError, match="Only kind=latent trains"):
        train_recipe(recipe(tmp_path / "rl", f"model={run.root}", "kind=grpo"))
    with pytest.raises(UserError, match="cannot go on from a text"):
        load_model(str(run.model), tree=True).sampler(None).forced("Wait")


@pytest.mark.parametrize(("side", "blanks"), [(4, 11), (6, 24), (9, 45)])
def test_every_sudoku_has_one_solution_which_keeps_the_rules(side, blanks):
    task, height = Sudoku(side=side, blanks=blanks, size=2, shuffles=3), 3 if side == 9 else 2
    assert len(task.problems("train")) == 6
    for problem in task.problems("train"):
        cells = [int(each) for each in problem.text.replace(".", "0") if each != "\n"]
        assert cells.count(0) == blanks and len(list(islice(solutions(cells, side), 2))) == 1
        grid = torch.tensor([list(map(int, row)) for row in problem.gold.split()])
        boxes = grid.view(-1, height, height, side // height).transpose(1, 2).reshape(side, side)
        assert (torch.cat([grid, grid.T, boxes]).sort().values == torch.arange(side) + 1).all()
        assert all(cell in (0, digit) for cell, digit in zip(cells, grid.flatten(), strict=True))
        assert task.grade(f"<answer>{' '.join(problem.gold.split())}</answer>", problem).correct
        assert not task.grade(problem.gold[::-1], problem).correct
