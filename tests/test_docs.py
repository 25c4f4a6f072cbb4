import json
import re
import shlex
import shutil
from pathlib import Path

import pytest

import rl
from rl.study.plan import plan
from rl.study.recipes.load import load_recipe, shipped_recipes
from scripts.recipe_reference import page
from tests.tiny import byte_tokenizer

ROOT = Path(__file__).parents[1]
DOCS = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md")), *sorted(ROOT.glob("results/*.md"))]


def test_the_recipe_reference_is_current():
    """To fix: python scripts/recipe_reference.py > docs/recipe-keys.md"""
    assert (ROOT / "docs/recipe-keys.md").read_text() == page()


def blocks(doc, language):
    return re.findall(rf"^```{language}\n(.*?)^```", doc.read_text(), re.DOTALL | re.MULTILINE)


def anchors(doc):
    headings = re.findall(r"^#+ (.+)", doc.read_text(), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", each.lower()).replace(" ", "-") for each in headings}


@pytest.mark.parametrize("doc", DOCS, ids=lambda doc: doc.name)
def test_links_lead_somewhere(doc):
    for path, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", doc.read_text()):
        target = doc.parent / (path or doc.name)
        assert target.exists() and (not anchor or anchor in anchors(target)), f"{path}#{anchor}"


def commands_on_shipped_recipes():
    for doc in DOCS:
        for line in "".join(blocks(doc, "sh")).replace("\\\n", "").splitlines():
            match shlex.split(line, comments=True):
                case ["rlvr", "run" | "train", name, *keys] if name in shipped_recipes():
                    yield pytest.param(name, keys, id=line[:60])


@pytest.mark.parametrize(("name", "keys"), list(commands_on_shipped_recipes()))
def test_a_command_has_valid_keys(name, keys):
    assert plan(load_recipe(name, keys)).has_report


def test_the_recipe_for_gsm8k_with_lora_trains(adder, tmp_path):
    (recipe,) = blocks(ROOT / "docs/own-problems.md", "yaml")
    (file := tmp_path / "gsm8k.yaml").write_text(recipe)
    small = ["train.steps=1", "train.prompts=2", "eval={problems: 2, samples: 2, fair: false}"]
    small += [f"model={adder()}", "task.name=arithmetic", "sampling.max_tokens=4"]
    folder = rl.train(file, [*small, "prompt.style=r1-zero"], out=tmp_path / "run")
    assert (folder / "adapter/adapter_config.json").exists()


def test_the_script_of_the_trl_guide_runs(adder, tmp_path, monkeypatch, capsys):
    (script,) = blocks(ROOT / "docs/trl.md", "python")
    chat = shutil.copytree(adder(), tmp_path / "chat")
    # The tiny model knows sums of one digit in its own words, and ends them with a new line.
    (chat / "chat_template.jinja").write_text("{{ messages[0].content[23:] }} =")
    newline = byte_tokenizer().encode("\n")
    (chat / "generation_config.json").write_text(json.dumps({"eos_token_id": newline}))
    smaller = {
        "HuggingFaceTB/SmolLM2-135M-Instruct": str(chat),
        "max_steps=40": "max_steps=2",
        "range(10, 100)": "range(1, 10)",
        "range(10, a)": "range(1, a)",
        "test_size=100": "test_size=12",
        '"eval.samples": 16': '"eval.samples": 8, "eval.base_tries": 16',
    }
    for old, new in smaller.items():
        assert old in script
        script = script.replace(old, new)
    monkeypatch.chdir(tmp_path)
    exec(script, names := {"__name__": "__main__"})
    assert names["trainer"].on_tree and (tmp_path / "runs/mine/report.html").exists()
    assert capsys.readouterr().out.splitlines()[-1] == names["check"].result.verdict
