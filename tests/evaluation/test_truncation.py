import json

import pytest

from rl.core.store.files import read_rows, write_json
from rl.core.types import Decoding, Problem, Rollout, Span, UserError
from rl.sampling.harness import Harness
from rl.sampling.prompts import PromptFormat
from rl.study.recipes.load import load_recipe
from rl.tasks.arithmetic import Arithmetic
from tests.running import run_recipe

CUT_OFF = "Each notebook costs $4.00 and each pen costs"


@pytest.mark.parametrize(
    ("text", "finish", "rule", "reason"),
    [
        (CUT_OFF, "length", "wrong", "truncated"),
        (CUT_OFF, "length", "graded", "match"),
        ("Each notebook costs $4.00.", "stop", "wrong", "match"),
        (" 4", "length", "wrong", "truncated"),
        ("So it is \\boxed{4}. To check this, we", "length", "wrong", "match"),
        ("<think>It is 4", "length", "wrong", "unclosed_thinking"),
    ],
)
def test_a_response_counts_if_it_marked_its_answer_in_time(text, finish, rule, reason):
    form = PromptFormat("", "{problem}", None, ())
    harness = Harness(Arithmetic(), form, Decoding(8), None, truncated=rule)
    rollout = Rollout((Span("prompt", "?"), Span("model", text)), finish)
    verdict = harness.grade(Problem("a", "?", "4"), rollout)
    assert (verdict.reason, verdict.score) == (reason, reason == "match")


def test_a_folder_keeps_the_rule_that_it_was_started_with(tiny_recipe):
    keys = ["sampling.max_tokens=2", "eval.reach=false"]
    for asking in ("sampling.truncated=graded", "arms={a: {sampling.truncated: graded}}"):
        with pytest.raises(UserError, match="Remove the key"):
            load_recipe(tiny_recipe, [asking])
    recipe = load_recipe(tiny_recipe, keys)
    sampling = recipe.sampling.model_copy(update={"truncated": "graded"})
    run = run_recipe(recipe.model_copy(update={"sampling": sampling}))
    assert load_recipe(tiny_recipe, ["sampling.truncated=graded"]).sampling.truncated == "graded"
    assert any(
        r["correct"] and r["finish"] == "length" for r in read_rows(run.eval("base").samples)
    )
    # As the first release wrote it, with no such key.
    record = json.loads(run.record.read_text())
    del record["recipe"]["sampling"]["truncated"]
    write_json(run.record, record | {"format": 1})
    with pytest.raises(UserError, match=r"sampling\.truncated: was 'graded', is now 'wrong'"):
        run_recipe(load_recipe(tiny_recipe, [*keys, "sampling.truncated=wrong"]))
    run_recipe(load_recipe(tiny_recipe, [*keys, "eval.samples=20"]))
    assert json.loads(run.eval("base").record.read_text())["grading"]["truncated"] == "graded"
