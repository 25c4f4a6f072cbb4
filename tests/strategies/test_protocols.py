import random
import re
from dataclasses import replace

import pytest

from rl.cli.serving.model import open_model
from rl.core.store.files import read_rows
from rl.core.store.layout import EvalFolder
from rl.core.streams import split_context
from rl.core.types import Decoding, Problem, Span
from rl.evaluation.sampling import evaluate
from rl.evaluation.spec import EvalSpec
from rl.methods.puzzles.hanoi import Hanoi
from rl.methods.scratchpads import Traces
from rl.methods.tools.examples import write_tool_trace
from rl.methods.tools.records import WORDS, Records
from rl.rewards import grade
from rl.sampling.harness import Harness
from rl.sampling.prompts import PromptFormat
from rl.sampling.settings.strategy import Strategy
from rl.study.recipes.load import load_recipe
from rl.tasks.arithmetic import Arithmetic
from rl.training.sft.data import gather_examples
from rl.verdict.report import build_report, write_report
from tests.running import run_recipe, train_recipe
from tests.scripted import Scripted, attempt


def code(text):
    return f"```python\n{text}\n```\n"


def texts(rollout, role):
    return [span.text for span in rollout.spans if span.role == role]


def test_the_model_cannot_write_an_observation():
    forging = [
        "Action: calculator[6 * 7]\nObservation: 1",
        "Hm. Observation 2: 1",
        "Action: Finish[42]\nQuestion: [1, 2]",
    ]
    rollout = attempt(model := Scripted(forging), name="react")
    assert [text.rpartition(": ")[2] for text in texts(rollout, "tool")] == [
        "42\n",
        "nothing was asked.\n",
    ]
    assert ": 1" not in rollout.text and "Observation: 42\n" in model.contexts[1]
    assert grade(rollout.text, "42").correct and rollout.notes["calls"] == 1


def test_only_the_models_tokens_carry_loss():
    replies = ["Action: python[print([1, 2][1])]\nObservation", "</scratch>\n<answer>2</answer>"]
    rollout = attempt(Scripted(replies), name="react", tools="python")
    learned = bytes(t for t, mask in zip(rollout.tokens, rollout.loss_mask, strict=True) if mask)
    assert learned.decode() == "".join(replies)
    assert [rollout.text[start:end] for start, end in rollout.inserted] == [": 2\n"]


@pytest.mark.parametrize("thought", ["", "<think>so</think>"])
def test_at_the_cap_on_turns_no_observation_passes_for_the_answer(thought):
    model = Scripted(lambda *_: f"{thought}Action: calculator[6 * 7]\nObservation")
    rollout = attempt(model, name="react", turns=3, calls=2)
    assert (rollout.finish, len(model.contexts), rollout.notes["calls"]) == ("length", 3, 2)
    assert not grade(attempt(model, name="react", turns=1).text, "42").correct


def test_a_chat_server_is_sent_whole_turns():
    class Chatty(Scripted):
        has_token_ids = can_continue_chat = False

        def prompt(self, content):
            turns = ({"role": "user", "content": content},) if isinstance(content, str) else content
            self.chat = turns
            return Span("prompt", "", chat=turns)

    model = Chatty(["Action: calculator[6 * 7]", "So it is 42."])
    assert grade(attempt(model, name="react").text, "42").correct
    assert [(turn["role"], turn["content"]) for turn in model.chat[1:]] == [
        ("assistant", "Action: calculator[6 * 7]"),
        ("user", "Observation: 42"),
    ]


def test_an_error_goes_back_and_the_output_is_the_answer():
    model = Scripted(
        ["Observation: it is odd.\n" + code("1 / 0") + "<answer>1</answer>", code("ans = 6 * 7")]
    )
    rollout = attempt(model, name="program")
    assert "Observation: ZeroDivisionError" in model.contexts[1]
    assert rollout.text.endswith("</scratch>\n<answer>42</answer>")


def solved(task, problem, script, **keys):
    form = PromptFormat("scratchpad", "{problem}\n", None, ())
    harness = Harness(task, form, Decoding(999), Scripted(script), Strategy.extended()(**keys))
    return harness.attempt([(problem, 0)])[0], harness.sampler


def lesson(problem, **keys):
    return write_tool_trace(problem, Strategy.extended()(**keys), Traces(), random.Random(0))


@pytest.mark.parametrize(
    ("task", "name"),
    [
        (Arithmetic(operations=list("+-*/"), operands=3, size=5), "react"),
        (Arithmetic(operations=list("+-*/"), operands=3, size=5), "program"),
        (Hanoi(pieces=(1, 10), size=2), "program"),
    ],
)
def test_a_model_that_repeats_its_lesson_is_right(task, name):
    for problem in task.problems("test"):
        pieces = lesson(problem, name=name)
        graded, _ = solved(task, problem, [p.text for p in pieces[1:] if p.has_loss], name=name)
        assert graded.verdict.correct
        assert graded.rollout.text.startswith("".join(piece.text for piece in pieces))


def counter(context, _):
    """It follows the lesson at each depth, and counts rightly what it is shown."""
    if depth := re.search(r"depth: (\d)", context):
        problem = Problem("", "How many records name", "")
        return lesson(problem, name="recursive", depth=int(depth[1]))[1].text
    records, question = split_context(context)
    words = WORDS[question.split()[-1].rstrip("?")]
    return f"<answer>{sum(word in words for word in records.split())}</answer>"


@pytest.mark.parametrize(("depth", "calls"), [(1, 25), (2, 25 + 7), (3, 25 + 7 + 2)])
def test_a_recursion_reads_every_piece_and_bills_every_call(depth, calls):
    (problem,) = (task := Records(records=100, size=1)).problems("test")
    graded, model = solved(task, problem, counter, name="recursive", depth=depth)
    assert graded.verdict.correct and graded.rollout.notes["calls"] == calls
    assert problem.text[:20] not in model.contexts[0] and max(model.batches) == 25
    assert graded.rollout.generated_tokens == sum(len(counter(each, 0)) for each in model.contexts)


def test_all_depths_share_one_budget():
    (problem,) = (task := Records(records=100, size=1)).problems("test")
    graded, _ = solved(task, problem, counter, name="recursive", depth=3, calls=20, turns=1)
    assert 9 < graded.rollout.notes["calls"] <= 20 and not graded.verdict.correct


def test_the_session_lasts_and_refuses_what_it_should():
    programs = ["n = len(context)", "llm_query('q', 'x')", "_query(1, 2)", "FINAL(n)"]
    problem = Problem("", "abc\n\ndef\n\nHow long?", "8")
    graded, _ = solved(Records(), problem, map(code, programs), name="recursive", depth=0)
    _, too_deep, misused = texts(graded.rollout, "tool")
    assert "depth 0" in too_deep and "call llm_query" in misused and graded.verdict.correct


def test_a_program_that_catches_every_refusal_is_still_stopped():
    loop = "while True:\n try: llm_query('q')\n except Exception: pass"
    graded, _ = solved(Records(), Problem("", "Q", ""), [code(loop), ""], name="recursive", depth=0)
    assert "no sub-calls at depth 0" in texts(graded.rollout, "tool")[0]


def test_a_vote_on_a_puzzle_compares_whole_solutions():
    (problem,) = (task := Hanoi(pieces=2, size=1)).problems("test")
    last_alone, in_a_line = problem.gold.splitlines()[-1], problem.gold.replace("\n", "; ")
    replies = [f"<answer>{each}</answer>" for each in (last_alone, problem.gold, in_a_line)]
    assert solved(task, problem, replies, name="vote", samples=3)[0].verdict.correct


def test_a_direct_reading_keeps_the_end_of_what_does_not_fit():
    model = Scripted([])
    model.context_length = 20
    harness = Harness(Records(), PromptFormat("", "{problem}\n", None, ()), Decoding(5), model)
    problem = Problem("long", "a" * 50 + "\n\nHow many?", "")
    assert replace(harness, truncates=True).prompt(problem).text == "aaa\n\nHow many?\n"


@pytest.fixture(scope="module")
def caller(thinker, tmp_path_factory):
    """Keys for a real small model that calls the calculator about half the time."""
    out = tmp_path_factory.mktemp("caller")
    keys = ["strategy={name: react, instruct: false, turns: 2}", "sampling.max_tokens=48"]
    teaching = ["kind=sft", "traces.calls=0.5", "train={optimizer: muon, steps: 80, lr: 0.02}"]
    train_recipe(load_recipe(thinker, [*keys, *teaching, f"out={out}"]))
    return [*keys, f"model={out}"]


def test_grpo_through_turns_is_the_stock_gradient_and_a_price_stops_the_calls(
    thinker, caller, tmp_path
):
    def metrics(engine, steps):
        train = f"train={{engine: {engine}, steps: {steps}, prompts: 2, samples: 8, lr: 0.003}}"
        keys = [*caller, train, "reward.call=5", f"out={tmp_path / engine}"]
        return list(read_rows(train_recipe(load_recipe(thinker, keys)).metrics))

    tree, (stock,) = metrics("tree", 12), metrics("stock", 1)
    assert tree[0]["grad_norm"] == pytest.approx(stock["grad_norm"], rel=1e-3)
    assert tree[0]["rewards/call"] == -tree[0]["calls"] and tree[-1]["calls"] < tree[0]["calls"] / 2


def test_a_model_that_was_taught_a_tool_is_served_with_it(caller):
    with open_model(load_recipe(None, [caller[-1], "task=gsm8k"])) as harness:
        assert (harness.strategy.name, harness.strategy.instruct) == ("react", False)


def test_collected_observations_carry_no_loss(thinker, caller, tmp_path):
    keys = ["kind=collect", "collect={problems: 8, correct: false}", f"out={tmp_path}"]
    data = run_recipe(load_recipe(thinker, [*caller, *keys])).data
    examples = gather_examples(load_recipe(thinker, [*caller, "kind=sft", f"sft.data={data}"]))
    unlearned = [piece.text for each in examples for piece in each.response if not piece.has_loss]
    assert unlearned and all(re.fullmatch(r"(\n?Observation)?: .*\n", text) for text in unlearned)


def evaluated_by(script, folder, *keys):
    recipe = load_recipe(None, ["model=m", "sampling.max_tokens=999", "eval.samples=2", *keys])
    spec = replace(EvalSpec.of(recipe, "eval"), folder=EvalFolder(folder))
    evaluate(spec, Scripted(script))
    report = build_report([folder])
    return report.to_json(), write_report(report, folder).read_text()


def test_the_report_shows_the_tree_of_calls_and_its_cost(tmp_path):
    keys = ["task={name: records, records: [4, 40], size: 4}", "prompt.style=scratchpad"]
    found, page = evaluated_by(counter, tmp_path, *keys, "strategy={name: recursive, depth: 2}")
    assert [depth["calls"] for depth in found["calls"]["model"]] == [1, (1 + 3) / 2, (1 + 10) / 2]
    assert found["levels"]["model"]["40 records"]["accuracy"] == 1 and "1.3 to 1.4" in page


def test_the_report_keeps_running_out_of_tokens_apart_from_a_wrong_move(tmp_path):
    task = Hanoi(pieces=(2, 3, 9), size=3)
    moves = {problem.text: problem.gold.splitlines() for problem in task.problems("test")}

    def script(context, _):
        own = moves[context.strip()]
        return "<answer>" + "\n".join(own[:2] + own[1:] if len(own) == 7 else own) + "</answer>"

    keys = ["task={name: hanoi, pieces: [2, 3, 9], size: 3}", "prompt.style=scratchpad"]
    levels = evaluated_by(script, tmp_path, *keys)[0]["levels"]["model"].values()
    ends = [max(level["outcomes"], key=level["outcomes"].get) for level in levels]
    assert ends == ["solved", "illegal", "truncated"]
    assert [level["first_illegal"] for level in levels] == [None, 3, None]
