"""gzip, Excel and Arrow, wherever a data file is taken."""

import datetime
import gzip
import json
import os

import datasets
import openpyxl
import pyarrow
import pyarrow.feather
import pytest

from rl.core.types import UserError
from rl.study.checks import check_file
from rl.study.recipes.load import load_recipe
from rl.study.resume import product_inputs
from rl.tasks.file import File
from rl.tasks.tables import read_data
from rl.training.sft.data import gather_examples

ROWS = [
    {"problem": "Zoë has 3, then 4", "answer": "7", "response": "1,2 and so 7"},
    {"problem": "Halve 7", "answer": "3.5", "response": "3,5"},
]
FORMATS = ["jsonl.gz", "csv.gz", "xlsx", "arrow", "folder", "splits"]


def workbook(path, *sheets):
    """A cell is a value, or a value and its number format."""
    book = openpyxl.Workbook()
    book.remove(book.active)
    for rows in sheets:
        sheet = book.create_sheet()
        for line, row in enumerate(rows, 1):
            for column, cell in enumerate(row, 1):
                value, number_format = cell if isinstance(cell, tuple) else (cell, "General")
                sheet.cell(line, column, value).number_format = number_format
    book.save(path)
    return str(path)


def saved(folder, kind, rows=ROWS):
    path = folder / f"rows.{kind}"
    table = [list(rows[0]), *(list(row.values()) for row in rows)]
    if kind == "jsonl.gz":
        path.write_bytes(gzip.compress("".join(json.dumps(row) + "\n" for row in rows).encode()))
    elif kind == "csv.gz":
        text = "".join(",".join(f'"{cell}"' for cell in row) + "\r\n" for row in table)
        path.write_bytes(gzip.compress(text.encode("utf-16")))
    elif kind == "xlsx":
        workbook(path, table)
    elif kind == "arrow":
        pyarrow.feather.write_feather(pyarrow.Table.from_pylist(rows), path)
    elif kind == "folder":
        datasets.Dataset.from_list(rows).save_to_disk(path, num_shards=len(rows))
    else:
        datasets.DatasetDict(train=datasets.Dataset.from_list(rows)).save_to_disk(path)
    return str(path)


def sft_recipe(path):
    keys = ["model=new", "kind=sft", "task.name=arithmetic", "task.size=9", f"sft.data={path}"]
    return load_recipe(None, keys)


@pytest.mark.parametrize("kind", FORMATS)
def test_as_a_task_and_as_sft_data(kind, tmp_path):
    path = saved(tmp_path, kind)
    problems = File(path=path).load()
    assert [(p.text, p.gold) for p in problems] == [(r["problem"], r["answer"]) for r in ROWS]
    check_file(path)
    examples = gather_examples(sft_recipe(path))
    assert [example.response[0].text for example in examples] == [r["response"] for r in ROWS]


@pytest.mark.parametrize("kind", ["jsonl.gz", "xlsx", "folder"])
def test_grading_needs_neither_torch_nor_datasets(kind, tmp_path, rlvr):
    environment = os.environ | {"PYTHONPROFILEIMPORTTIME": "1"}
    rows = [{"gold": "7", "response": "7"}, {"gold": "8", "response": "7"}]
    result = rlvr("grade", saved(tmp_path, kind, rows), "--json", env=environment)
    assert [json.loads(line)["correct"] for line in result.stdout.splitlines()] == [True, False]
    assert not {"torch", "datasets"} & set(result.stderr.split())


def test_saved_splits_keep_their_roles(tmp_path):
    splits = {"train": ROWS[:1], "test": ROWS[1:]}
    sets = {name: datasets.Dataset.from_list(rows) for name, rows in splits.items()}
    datasets.DatasetDict(sets).save_to_disk(tmp_path)
    task = File(path=str(tmp_path))
    assert [p.gold for p in task.problems("test")] == ["3.5"]
    assert [p.gold for p in (*task.problems("train"), *task.problems("validation"))] == ["7"]
    assert len(gather_examples(sft_recipe(tmp_path))) == 1
    with pytest.raises(UserError, match=r"holds the splits train, test\. Name one"):
        read_data(tmp_path)


def test_a_changed_folder_is_a_changed_input(tmp_path):
    before = product_inputs(sft_recipe(saved(tmp_path, "folder")))
    assert before != product_inputs(sft_recipe(saved(tmp_path, "folder", ROWS[::-1])))


@pytest.mark.parametrize("kind", ["jsonl.gz", "xlsx", "arrow", "folder"])
def test_a_download_that_broke_off(kind, tmp_path):
    path = saved(tmp_path, kind)
    file = next(tmp_path.glob("*/*.arrow")) if kind == "folder" else next(tmp_path.iterdir())
    file.write_bytes(file.read_bytes()[:-30])
    with pytest.raises(UserError, match=r"download it again|Save it as CSV"):
        list(read_data(path))


@pytest.mark.parametrize(
    ("cell", "gold"),
    [
        (18.0, "18"),
        (0.1 + 0.2, "0.3"),
        (1e-7, "0.0000001"),
        (1e20, "1" + "0" * 20),
        ((7, "000"), "007"),
        ((1200, "#,##0.00"), "1200"),
        ((0.125, "0.0%"), "12.5%"),
        ((1, "0%"), "100%"),
        ((1 / 3, "# ?/?"), "1/3"),
        (True, "true"),
        ("1, 2", "1, 2"),
        (1.234, "1.234"),
        ("(3)", "(3)"),
        ("2-Jan", "2-Jan"),
        ("2\xa0500", "2500"),
        ("'25", "25"),
        ("01/02/2026", "01/02/2026"),
    ],
)
def test_a_cell_gives_what_was_typed(cell, gold, tmp_path):
    path = workbook(tmp_path / "t.xlsx", [["problem", "answer"], ["a", cell]])
    assert [problem.gold for problem in File(path=path).load()] == [gold]


@pytest.mark.parametrize(
    ("cell", "why"),
    [
        ((datetime.date(1932, 1, 1), "mmm-yy"), "1932-01-01, as a spreadsheet"),
        ((datetime.time(3, 4), "h:mm"), "03:04:00, as a spreadsheet"),
        (1.23456789012345e17, "keeps only 15 digits"),
    ],
)
def test_a_gold_that_the_workbook_rewrote_is_refused(cell, why, tmp_path):
    path = workbook(tmp_path / "t.xlsx", [["problem", "answer"], ["a", 1], ["b", cell]])
    with pytest.raises(UserError, match=f"row 3: answer .*{why}"):
        File(path=path).load()


@pytest.mark.parametrize("title", [["My sums"], ["Name: Ann", "Week 1"]])
def test_a_header_with_no_known_name_is_found_above_a_sparse_column(title, tmp_path):
    rows = [[at, f"{at} + 1", at + 1, *["check"] * (at == 1)] for at in range(1, 9)]
    path = workbook(tmp_path / "t.xlsx", [title, [], ["No.", "Sum", "Result", "Notes"], *rows])
    with pytest.raises(UserError, match=r"Its columns are: No\., Sum, Result, Notes"):
        File(path=path).load()


def test_problems_on_a_second_sheet_are_not_dropped(tmp_path):
    weeks = [["id", "problem", "answer"], [1, "a", 1]], [["problem", "answer"], ["b", 2]]
    path = workbook(tmp_path / "t.xlsx", *weeks)
    with pytest.raises(UserError, match="a table on each of the sheets Sheet, Sheet1"):
        File(path=path).load()
    book = openpyxl.load_workbook(path)
    book["Sheet1"].sheet_state = "hidden"
    book.save(path)
    assert [problem.text for problem in File(path=path).load()] == ["a"]


def test_the_table_is_found_in_a_workbook(tmp_path, capsys):
    day = (datetime.date(2025, 3, 4), "d-mmm")
    table = [["Week 1"], [], [None, "Problem", "Answer ", "Added"], [None, "a", 1, day], [], [None]]
    path = workbook(tmp_path / "t.xlsx", [["Notes", "by Ann"]], [*table, [None, "b", 2]], [])
    assert [(p.text, p.gold) for p in File(path=path).load()] == [("a", "1"), ("b", "2")]
    assert "Only the sheet Sheet1" in capsys.readouterr().err


@pytest.mark.parametrize("cell", ["2.500", "2,500", "(8)", "(8.50)", "12-"])
def test_a_text_cell_with_two_readings_is_refused_as_in_a_csv(cell, tmp_path):
    rows = [["problem", "answer"], ["a", 1], ["b", cell]]
    (tmp_path / "t.csv").write_text(f"problem;answer\na;1\nb;{cell}\n")
    for path in (workbook(tmp_path / "t.xlsx", rows), str(tmp_path / "t.csv")):
        with pytest.raises(UserError, match=r"(row|line) 3: answer is .*, which may be"):
            File(path=path).load()


def test_a_decimal_comma_in_a_text_cell_is_not_taken_for_a_list(tmp_path):
    path = workbook(tmp_path / "t.xlsx", [["problem", "answer"], ["a", 0.5], ["b", "0,25"]])
    with pytest.raises(UserError, match="row 3: answer is 0,25, which may be a decimal or a list"):
        File(path=path).load()


@pytest.mark.parametrize("cell", ["2.125", "4,5"])
def test_a_workbooks_other_text_cells_show_its_decimal_mark(cell, tmp_path):
    path = workbook(tmp_path / "t.xlsx", [["problem", "answer"], ["a", "0.5"], ["b", cell]])
    assert [problem.gold for problem in File(path=path).load()] == ["0.5", cell]
