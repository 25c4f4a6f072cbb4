import json
from collections import Counter
from types import SimpleNamespace

import pytest

from rl.core.store.files import read_rows
from rl.core.store.layout import RunFolder
from rl.core.types import Completion, Sampler, Span, UserError
from rl.evaluation.sampling import evaluate
from rl.methods.star.rejection_sampling import COLLECT
from rl.study.folders import open_folders
from rl.study.plan import plan
from rl.study.recipes.load import load_recipe


class Scripted(Sampler):
    """Gives each problem the same responses in turn, with its right answer filled in."""

    def __init__(self, plain, hinted):
        self.scripts, self.turns = {False: plain, True: hinted}, Counter()

    def prompt(self, text):
        return Span("prompt", text)

    def sample(self, requests):
        return [self.reply(request.context[0].text) for request in requests]

    def reply(self, prompt):
        a, _, b, *hint = prompt.split()
        script = self.scripts[bool(hint)][self.turns[prompt]]
        self.turns[prompt] += 1
        text = script.format(a=a, b=b, sum=int(a) + int(b))
        return Completion(Span("model", text), "length" if text.endswith("...") else "stop")


def collected(tmp_path, plain, hinted=(), *keys):
    usual = ["model=any", "kind=collect", "task={name: arithmetic, digits: 1}", f"out={tmp_path}"]
    sizes = ["prompt.style=scratchpad", "collect.problems=3", f"collect.samples={len(plain)}"]
    recipe, run = load_recipe(None, [*usual, *sizes, *keys]), RunFolder(tmp_path)
    open_folders([plan(recipe)])
    sampler = Scripted(plain, hinted)
    COLLECT.make(recipe, SimpleNamespace(finish=lambda spec, _: evaluate(spec, sampler)))
    rows = list(read_rows(run.data))
    assert {row["problem_id"] for row in rows} == {p.id for p in recipe.task.problems("train")[:3]}
    return rows, json.loads(run.record.read_text())["collected"]


SOUND = "<scratch>\n{a}+{b}+0={sum}\n</scratch>\n<answer>{sum}</answer>"
LUCKY = "<scratch>\n{a}+{b}+0=99\n</scratch>\n<answer>{sum}</answer>"
WRONG = "<answer>99</answer>"


def test_each_filter_drops_its_own_kind(tmp_path):
    script = [
        WRONG,
        "<answer>{sum}</answer>\n...",
        "<think>" + "I should add them again. " * 12 + "</think><answer>{sum}</answer>",
        "<think>\u0441\u0443\u043c\u043c\u0430 is</think><answer>{sum}</answer>",
        SOUND,
        SOUND.replace("\n<answer>", " <answer>"),
        LUCKY,
        "<answer>{sum}</answer>",
    ]
    rows, fates = collected(tmp_path, script, (), "collect.keep=2")
    dropped = ["wrong", "unfinished", "looping", "in mixed scripts", "duplicate", "surplus"]
    assert fates == {"samples": dict.fromkeys(dropped, 3) | {"kept": 6}}
    assert ["=99" in row["response"] for row in rows] == [False, True] * 3


def test_sound_drops_a_right_answer_with_wrong_working(tmp_path):
    _, fates = collected(tmp_path, [LUCKY, SOUND], (), "collect.sound=true", "collect.keep=2")
    assert fates == {"samples": {"unsound": 3, "kept": 3}}


def test_sound_is_refused_before_sampling_where_no_step_can_be_checked():
    recipe = load_recipe(None, ["model=any", "kind=collect", "task=hanoi", "collect.sound=true"])
    with pytest.raises(UserError, match=r"Set collect\.sound=false"):
        COLLECT.check([recipe])


def test_a_failure_is_rationalised_and_the_hint_is_gone(tmp_path):
    hint = 'collect.hint="{problem} is {answer}\\n"'
    rows, fates = collected(tmp_path, [WRONG] * 2, ["<answer>{sum}</answer>", SOUND], hint)
    assert fates["hinted"] == {"a mere echo of the hint": 3, "kept": 3}
    assert all(row["hinted"] and " is " not in row["problem"] for row in rows)


def test_keeping_nothing_is_explained_and_a_filter_can_then_be_relaxed(tmp_path):
    with pytest.raises(UserError, match=r"is kept \(3 wrong\)"):
        collected(tmp_path, [WRONG])
    assert len(collected(tmp_path, [WRONG], (), "collect.correct=false")[0]) == 3


@pytest.mark.slow
def test_the_command_prints_the_file(rlvr, tiny_recipe, tmp_path):
    done = rlvr("run", tiny_recipe, "kind=collect", "collect.samples=16")
    assert done.stdout.strip() == str(tmp_path / "run" / "data.jsonl"), done.stderr
    assert all(
        row["response"].strip() == row["gold"] for row in read_rows(tmp_path / "run/data.jsonl")
    )
