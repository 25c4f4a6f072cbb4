import gzip
import json
import tracemalloc

import pyarrow
import pyarrow.parquet
import pytest

from rl.cli.grade import grade_file
from rl.core.types import UserError
from rl.tasks.file import File
from rl.tasks.tables import read_data, read_rows
from rl.tasks.tables.limits import MAX_DEPTH, MAX_ROW
from rl.training.sft.files import read_examples
from tests.tables.test_formats import saved

SMALL = 5000
KINDS = ["jsonl", "json", "pretty", "wrapped", "csv", "parquet", "jsonl.gz", "xlsx", "folder"]


def write(folder, kind, rows):
    path = folder / f"rows.{kind}"
    if kind == "parquet":
        pyarrow.parquet.write_table(pyarrow.Table.from_pylist(rows), path)
    elif kind == "csv":
        path.write_text("problem,answer\n" + "".join(f'"{row["problem"]}",1\n' for row in rows))
    elif kind == "jsonl":
        path.write_text("".join(json.dumps(row) + "\n" for row in rows))
    elif kind in ("json", "pretty", "wrapped"):
        whole = {"data": rows} if kind == "wrapped" else rows
        path.write_text(json.dumps(whole, indent=1 if kind == "pretty" else None))
    else:
        return saved(folder, kind, rows)
    return str(path)


@pytest.mark.parametrize("kind", KINDS)
def test_the_limit_is_on_a_row_and_not_on_the_file(kind, tmp_path):
    rows = [{"problem": f"{n}" + "line\n" * 700, "answer": "1"} for n in range(4)]
    found = read_rows(write(tmp_path, kind, rows), ["problem", "answer"], max_row=SMALL)
    assert [row.get("problem") for row in found] == [row["problem"] for row in rows]
    rows[1]["problem"] *= 2
    place = {"jsonl": "line 2", "jsonl.gz": "line 2", "csv": "line 703", "xlsx": "row 3"}
    with pytest.raises(UserError, match=f"{place.get(kind, 'row 2')} is larger than .* 5,000"):
        list(read_rows(write(tmp_path, kind, rows), ["problem", "answer"], max_row=SMALL))


@pytest.mark.parametrize("head", ['{}\n{"problem": "', "problem,answer\n"])
def test_a_huge_line_is_refused_without_being_held(head, tmp_path):
    (path := tmp_path / "rows.gz").write_bytes(gzip.compress(head.encode() + b"a" * 2**25, 1))
    tracemalloc.start()
    with pytest.raises(UserError, match="is larger than the limit"):
        list(read_rows(path, max_row=SMALL))
    _, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert peak < 2**23


def test_every_reader_of_data_has_the_limit(tmp_path):
    row = {"problem": "a" * MAX_ROW, "gold": "1", "response": "1"}
    path = write(tmp_path, "jsonl", [row | {"problem": "a"}, row])
    options = {"as_json": False, "first": False, "tolerance": 0, "allow_expressions": False}
    readers = File(path=path).load, lambda: read_examples(path), lambda: grade_file(path, **options)
    for read in readers:
        with pytest.raises(UserError, match="line 2 is larger than the limit"):
            read()
    assert len(list(read_rows(path))) == 2  # a row of samples may be larger


@pytest.mark.parametrize("layout", ["{0}\n{1}\n", "[{0},\n{1}]", "\n{1}"])
@pytest.mark.parametrize("depth", [MAX_DEPTH - 1, MAX_DEPTH, 100_000])
def test_nesting(layout, depth, tmp_path):
    deep = '{"problem": "b", "more": ' + "[" * depth + "1" + "]" * depth + "}"
    (path := tmp_path / "rows").write_text(layout.format('{"problem": "a"}', deep))
    if depth < MAX_DEPTH:
        assert list(read_data(path))[-1].text("problem") == "b"
    else:
        with pytest.raises(
            UserError, match=r"(line [12]|row 2) has .* nested deeper than the limit, 100"
        ):
            list(read_data(path))


def test_braces_in_text_are_no_nesting(tmp_path):
    (row,) = read_data(write(tmp_path, "jsonl", [{"problem": "{[" * 500}]))
    assert len(row.text("problem")) == 1000
