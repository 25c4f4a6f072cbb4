"""A legacy code page is read when it is named, and is otherwise refused with the way to name it."""

import json

import pytest
from typer.testing import CliRunner

import rl
from rl.cli.main import app
from rl.study.recipes.load import load_recipe
from rl.tasks.file import File
from rl.training.sft.data import gather_examples

WORDS = {
    "cp1250": "středa",
    "cp1251": "среда",
    "cp1252": "miércoles",
    "cp1254": "çarşamba",
    "gbk": "星期三",
    "cp932": "水曜日",
    "mac-roman": "miércoles",
}
each_code_page = pytest.mark.parametrize(("encoding", "word"), WORDS.items())


def saved(path, text, encoding):
    path.write_bytes(text.encode(encoding))
    return str(path)


@each_code_page
def test_problems(encoding, word, tmp_path):
    path = saved(tmp_path / "a.csv", f"problem,answer\nOne?,1\n{word}?,3\n", encoding)
    with pytest.raises(rl.UserError, match=r"line 3 is not UTF-8 .* task\.encoding="):
        File(path=path).load()
    task = load_recipe(None, ["model=m", f"task.path={path}", f"task.encoding={encoding}"]).task
    assert [problem.text for problem in task.load()] == ["One?", f"{word}?"]


@pytest.mark.parametrize("column", ["response", "solution"])
def test_sft_data(column, tmp_path):
    path = saved(tmp_path / "a.csv", f"problem,answer,{column}\nDen?,3,Je středa.\n", "cp1250")
    keys = ["model=new", "kind=sft", "task.name=arithmetic", "task.size=9"]
    with pytest.raises(rl.UserError, match=r"sft\.data, encoding: NAME"):
        gather_examples(load_recipe(None, [*keys, f"sft.data={path}"]))
    source = json.dumps({"path": path, "encoding": "cp1250"})
    (example,) = gather_examples(load_recipe(None, [*keys, f"sft.data={source}"]))
    assert "středa" in "".join(piece.text for piece in example.response)


@each_code_page
def test_grading(encoding, word, tmp_path):
    path = saved(tmp_path / "a.csv", f"id,gold,response\n{word},3,3\n", encoding)
    assert "--encoding " in str(CliRunner().invoke(app, ["grade", path]).exception)
    result = CliRunner().invoke(app, ["grade", path, "--json", "--encoding", encoding])
    assert json.loads(result.stdout)["id"] == word


@pytest.mark.parametrize(
    "text",
    [
        "id,source,n,c\na,úterý,2,1\nb,středa,2,0\n",
        "id,source,correct\na,úterý,1\na,úterý,0\nb,středa,0\nb,středa,0\n",
        '{"id": 1, "source": "úterý", "gold": 1, "responses": ["1", "2"]}\n'
        '{"id": 2, "source": "středa", "gold": 1, "responses": ["3", "2"]}\n',
        "problem_id,source,n,base_correct,rlvr_counts,comparisons,margin\n"
        "a,úterý,2,1,1,1,0.03\nb,středa,2,0,,,\n",
    ],
)
def test_samples_and_counts(text, tmp_path):
    path = saved(tmp_path / "a.csv", text, "cp1250")
    with pytest.raises(rl.UserError, match="--encoding "):
        rl.load(path)
    assert set(rl.load(path, encoding="cp1250").to_json()["by_source"]) == {"úterý", "středa"}


def test_a_file_among_a_folders_samples_is_not_left_out_for_its_encoding(tmp_path):
    saved(tmp_path / "a.jsonl", '{"id": "a", "correct": true}\n', "utf-8")
    saved(tmp_path / "b.jsonl", '{"id": "é", "correct": false}\n', "cp1252")
    with pytest.raises(rl.UserError, match=r"b\.jsonl, line 1 is not UTF-8"):
        rl.load(tmp_path)
    assert rl.load(tmp_path, encoding="cp1252").pass_at_k == {"base": {1: 0.5}}


@each_code_page
def test_a_recipe_is_never_garbled(encoding, word, tmp_path):
    path = saved(tmp_path / "r.yaml", f"model: m\ntask: {word}.csv\n", encoding)
    with pytest.raises(rl.UserError, match=r"line 2 is not UTF-8 .* `iconv -f"):
        load_recipe(path)


@pytest.mark.parametrize("declared", ["utf-8-sig", "utf-16", "utf-32"])
def test_a_byte_order_mark_wins_over_the_key(declared, tmp_path):
    path = saved(tmp_path / "a.csv", "problem,answer\nstředa,3\n", declared)
    assert File(path=path, encoding="cp1252").load()[0].text == "středa"


@pytest.mark.parametrize(
    ("encoding", "complaint"),
    [("czech", "names no text encoding"), ("hex", "names no text"), ("ascii", "is not ASCII text")],
)
def test_a_wrong_name(encoding, complaint, tmp_path):
    path = saved(tmp_path / "a.csv", "problem,answer\nstředa,3\n", "cp1250")
    with pytest.raises(rl.UserError, match=complaint):
        File(path=path, encoding=encoding).load()
