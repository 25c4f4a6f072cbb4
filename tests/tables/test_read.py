import json
import subprocess
import sys

import pyarrow
import pyarrow.parquet
import pytest
from hypothesis import example, given
from hypothesis import strategies as st

from rl.core.types import UserError
from rl.tasks.tables import as_text, read_rows, read_text

NAMES = ("id", "problem", "answer")
CLEAN = [("007", "Zoë has 3, then 4", "18"), ("8", "Halve 7", "3.5")]
CSV = 'id,problem,answer\n007,"Zoë has 3, then 4",18\n8,Halve 7,3.5\n'
SEMICOLONS = "id;problem;answer\n007;Zoë has 3, then 4;18,0\n8;Halve 7;3,5\n"
DICTS = [dict(zip(NAMES, row, strict=True)) for row in CLEAN]
JSONL = "".join(json.dumps(row, ensure_ascii=False) + "\n" for row in DICTS)


@pytest.fixture
def read(tmp_path):
    def cells(content, name="table.txt"):
        path = tmp_path / name
        path.write_bytes(content if isinstance(content, bytes) else content.encode())
        return [tuple(map(row.text, NAMES)) for row in read_rows(path, NAMES)]

    return cells


@pytest.mark.parametrize("text", [CSV, JSONL, json.dumps(DICTS, indent=1, ensure_ascii=False)])
@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "utf-16-be", "utf-32"])
@pytest.mark.parametrize("ending", ["\n", "\r\n", "\r", "\n\n"])
def test_encodings_and_line_endings(text, encoding, ending, read):
    assert read(text.replace("\n", ending).encode(encoding)) == CLEAN


@pytest.mark.parametrize(
    "text",
    [
        SEMICOLONS,
        CSV + "Total,,21.5\n",
        "sep=;\n" + SEMICOLONS,
        f"```csv\n{CSV}```\n",
        "Problem\nSums, week 1, by Ann, 2024\n,,\n" + CSV + ",,\n",
        CSV.replace("id,problem,answer", " ID , Problem,ANSWER ,,"),
        CSV.replace("007", '"=""007"""').replace("18", "1.8E+01"),
        CSV.replace("8,Halve", "id,problem,answer\n8,Halve"),
        "id\tproblem\tanswer\n007\tZoë has 3, then 4\t18.0\n8\tHalve 7\t3.5",
        JSONL.replace('"18"', "18.0").replace('"8"', "8").replace('"answer"', '"Answer "'),
        json.dumps(DICTS),
        json.dumps(DICTS).replace("}]", "},]"),
        json.dumps({"version": 1, "data": DICTS}, indent=2),
        json.dumps({name: dict(enumerate(row[name] for row in DICTS)) for name in NAMES}),
        "".join(json.dumps(row, indent=2) for row in DICTS),
    ],
)
def test_other_spellings_give_the_clean_result(text, read):
    assert read(text) == CLEAN


@pytest.mark.parametrize(
    ("content", "expected"),
    [
        (CSV + "9,Add 1, 2,3\n", "line 4 has 4 cells"),
        (CSV + '9,"Add,3\n10,More,4\n', "line 4 has a quote"),
        ("id;problem;answer\n1;a;1,200\n", "line 2: answer is 1,200, which may be a decimal or"),
        (SEMICOLONS + "9;a;1.200\n", "line 4: answer is 1.200"),
        ("id\tproblem\tanswer\n1\ta\t3,5\n", "line 2: answer is 3,5, which may be a decimal or a"),
        (CSV + "9,a,1.23457E+17\n", "line 4: answer is 1.23457E+17, as a spreadsheet"),
        (CSV + "9,a,(12.50)\n", "line 4: answer is (12.50), which may be negative"),
        (JSONL + '{"answer": 1,}\n', "Remove the comma"),
        (CSV + "9,a,2-Jan\n", "line 4: answer is 2-Jan"),
        ("problem,answer,Answer\na,1,2\n", "line 2: answer is the name of two columns"),
        (JSONL + '{"answer": "\\sqrt2"}\n', "line 3 is not JSON: Invalid \\escape. Write each"),
        (JSONL + '{"answer": 1, "answer": 2}\n', "line 3 cannot be read: answer is set twice"),
        (JSONL + '{"answer": "1\n', "line 3 is not JSON"),
        (JSONL + "5\n", "line 3 is not a row"),
        (json.dumps(DICTS, indent=1)[:-2], "cut short"),
        ((CSV * 2000).encode() + "9,é,1".encode("cp1252"), "line 6001 is not UTF-8 text"),
        (CSV + "9,a\0,1\n", "line 4 has a NUL character"),
        (CSV.encode("utf-16")[:-1], "is not UTF-16 text, as its first bytes declare"),
        ("problem\nŁukasz kupił sześć książek.".encode("cp1250"), "is not UTF-8"),
        ("problem\nСколько".encode("cp1251"), "is not UTF-8"),  # noqa: RUF001
        (b"PK\x03\x04", "Save it as CSV"),
        (b"PAR1 and no more", "broken Parquet"),
    ],
)
def test_what_is_broken_or_ambiguous_is_refused_with_its_line(content, expected, read):
    with pytest.raises(UserError) as refusal:
        read(content)
    assert expected in str(refusal.value)


def test_an_ambiguous_cell_in_an_unused_column_does_no_harm(read):
    assert read("id,problem,answer,note\n1,a,2,2-Jan\n") == [("1", "a", "2")]


@pytest.mark.parametrize("gold", ["1,2", "(3)"])
def test_a_gold_among_commas_is_text(gold, read):
    assert read(f'id,problem,answer\n1,a,"{gold}"\n') == [("1", "a", gold)]


def test_a_verbatim_column_keeps_its_commas(tmp_path):
    (path := tmp_path / "t.csv").write_text("Response;score\n1,2;0,5\n")
    (row,) = read_rows(path, verbatim=["response"])
    assert (row.text("response"), row.text("score")) == ("1,2", "0.5")


@given(st.text(st.characters(codec="utf-8", exclude_characters="\0\r\x1a\ufeff")))
@example("½÷π≤≥∑∫√")
@example("# coding: cp1252\né")
def test_utf8_is_never_misread(tmp_path_factory, text):
    (path := tmp_path_factory.getbasetemp() / "text").write_bytes(text.encode())
    assert read_text(path) == text


def test_tsv_without_quoting(read):
    assert read('id\tproblem\tanswer\n1\t"Ten" is?\t10\n') == [("1", '"Ten" is?', "10")]


def test_a_place_is_the_line_on_which_the_row_begins(tmp_path):
    (tmp_path / "t.csv").write_text('a,b\n"x\ny",1\n\nz,2\n')
    assert [row.place[-6:] for row in read_rows(tmp_path / "t.csv")] == ["line 2", "line 5"]


def test_numbers_keep_their_digits(read):
    assert as_text(1e21) == "1" + "0" * 21
    assert [as_text(x) for x in (1e-7, float("nan"), "12e3")] == ["0.0000001", "", "12e3"]
    assert read('{"answer": 0.12345678901234567890123}')[0][2] == "0.12345678901234567890123"


def test_parquet_keeps_nested_values(tmp_path):
    table = pyarrow.table({"a": [{"B": [1, 2]}], "x": pyarrow.array([0.1], pyarrow.float32())})
    pyarrow.parquet.write_table(table, tmp_path / "t")
    (row,) = read_rows(tmp_path / "t")
    assert (row.get("a.b"), row.text("x"), row.get("absent")) == ([1, 2], "0.1", None)


def test_tables_and_recipes_import_nothing_heavy():
    script = (
        "import sys; from rl.study.recipes.load import load_recipe\n"
        "load_recipe(None, ['model=m', 'task={mix: [gsm8k, countdown, a.parquet, absent:tasks,"
        " {hub: a/b}, {name: reasoning-gym, dataset: gcd}]}'])\n"
        "heavy = {'torch', 'datasets', 'pyarrow', 'reasoning_gym', 'sympy'}\n"
        "assert not heavy & sys.modules.keys()"
    )
    subprocess.run([sys.executable, "-c", script], check=True)
