import pytest

from rl.core.types import Problem, UserError
from rl.sampling.prompts import choose_format
from rl.study.plan import plan
from rl.study.recipes.load import load_recipe, shipped_recipes
from rl.study.recipes.recipe import Recipe
from rl.study.unused_keys import warn_of_unused_keys


@pytest.mark.parametrize("name", shipped_recipes())
def test_every_shipped_recipe_is_valid_and_survives_run_json(name, capsys):
    recipe = load_recipe(name)
    warn_of_unused_keys(plan(recipe))
    assert not capsys.readouterr().err
    assert recipe.out == f"runs/{name}"
    assert Recipe(**recipe.model_dump(mode="json")) == recipe


@pytest.mark.parametrize(
    ("override", "expected"),
    [
        ("train.stpes=3", "train.stpes is not a recipe key. Did you mean steps?"),
        ("lr=3", "Did you mean train.lr?"),
        ("task.digts=3", "task.digts is not a recipe key. Did you mean digits?"),
        ("task.name=aritmetic", "Did you mean arithmetic?"),
        ("train.engine=stok", "train.engine cannot be 'stok'. Did you mean stock?"),
        ("train.samples=1", "train.samples cannot be '1'. It should be greater than or equal to 2"),
        ("train.lr=nan", "train.lr cannot be 'nan'"),
        ("train={steps: yes}", "train.steps cannot be true"),
        ("train=5", "train cannot be '5'"),
        ("prompt.template=Q:", "prompt.template has no {problem}"),
        ("sampling.stop=[\\n]", "use double quotes"),
    ],
)
def test_a_mistake_names_the_file_the_key_and_the_fix(override, expected):
    with pytest.raises(UserError, match=r"quickstart\.yaml") as refusal:
        load_recipe("quickstart", [override])
    assert expected in str(refusal.value)


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("model: a\nmodel: b\n", "line 2: model is set twice"),
        ("model: a\n\ttask: b\n", "line 2"),
        ("- a\n", "key: value"),
        ("model: a\n", "task is missing"),
        ("model: a\ntask: {pth: b}\n", "Did you mean path?"),
    ],
)
def test_a_broken_file_is_explained(text, expected, tmp_path):
    (tmp_path / "r.yaml").write_text(text)
    with pytest.raises(UserError) as refusal:
        load_recipe(str(tmp_path / "r.yaml"))
    assert expected in str(refusal.value)


def test_overrides_keep_text_as_text_and_convert_the_rest():
    recipe = load_recipe(
        "quickstart",
        [
            "out=007",
            "train.lr=2e-6",
            "prompt.template={problem} = \\boxed{}",
            'sampling.stop="\\n"',
        ],
    )
    assert (recipe.out, recipe.train.lr, recipe.sampling.stop) == ("007", 2e-6, ("\n",))
    assert choose_format(recipe, True).render(Problem("a", "{x}", "")) == "{x} = \\boxed{}"


def test_a_new_source_replaces_the_old_one_and_its_options():
    task = load_recipe("quickstart", ["task.answer=first", "task.path=mine.jsonl"]).task
    assert (task.path, task.answer) == (("mine.jsonl",), "first")


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_a_recipe_as_people_save_it(encoding, tmp_path):
    text = "# Zoë's\r\nmodel: 1.10\r\nout: 2026-01-02\r\nseed: 010\r\ntask: a.csv\r\ntrain:\r\n"
    text += "\xa0\xa0lr: 1e-5\r\n  steps: 20.0\r\n"
    (tmp_path / "r.yaml").write_bytes(text.encode(encoding))
    recipe = load_recipe(str(tmp_path / "r.yaml"), ["task.answer=first"])
    assert (recipe.model, recipe.out, recipe.seed) == ("1.10", "2026-01-02", 10)
    assert (recipe.train.lr, recipe.train.steps, recipe.task.path) == (1e-5, 20, ("a.csv",))


def test_a_decimal_comma_is_refused(tmp_path):
    (tmp_path / "r.yaml").write_text("model: a\ntask: b\neval: {top_p: 0,9}\n")
    with pytest.raises(UserError, match=r"eval.* is not a recipe key"):
        load_recipe(str(tmp_path / "r.yaml"))


@pytest.mark.parametrize(
    ("words", "fix"),
    [
        (["my sums.csv"], "'task.path=my sums.csv'"),
        (["quickstart", "sums.CSV"], "task.path=sums.CSV"),
        (["quickstart", "--out", "here"], "out=VALUE"),
        (["quickstart", "columns.problem=q"], "task.columns"),
        (["finished"], "model=finished"),
    ],
)
def test_a_common_slip_gets_its_fix(words, fix, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "finished").mkdir()
    (tmp_path / "finished/run.json").write_text("{}")
    with pytest.raises(UserError, match=fix):
        load_recipe(words[0], words[1:])


@pytest.mark.parametrize(
    ("recipe", "words", "says"),
    [
        ("quickstart", ["task.path=My", "Own", "Sums.csv"], "Write 'task.path=My Own Sums.csv'"),
        ("quickstart", ["task.path", "=", "sums.csv"], "no spaces around the ="),
        ("weights", [], "write model=weights"),
    ],
)
def test_a_slip_at_the_shell_is_named(recipe, words, says, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "My Own Sums.csv").touch()
    (tmp_path / "weights").mkdir()
    with pytest.raises(UserError, match=says):
        load_recipe(recipe, words)
