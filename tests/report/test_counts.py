import csv

import numpy as np
import pytest

from rl.core.types import UserError
from rl.verdict.readers.paths import read_results
from rl.verdict.report import build_report

CLEAN = "problem_id,source,base_n,base_correct,rl_n,rl_correct\na,x,1024,1,8,3\n7,y,8,0,8,8\n"


def table(tmp_path, text, name="counts.csv", encoding="utf-8"):
    (tmp_path / name).write_text(text, encoding=encoding)
    return tmp_path / name


def counts(evaluation):
    return {id_: (tally.samples, tally.correct) for id_, tally in evaluation.tallies.items()}


def test_deepscaler_agrees_with_passk_inference(shared_data):
    oracle = pytest.importorskip("passk_inference")
    path = shared_data / "counts" / "deepscaler32k_counts.csv"
    found = build_report([path]).to_json()
    assert (found["verdict"], found["k"], found["problems"]) == ("narrowed", 128, 1060)
    ends = [found["pass_at_k"][role][k] for k in ("1", "128") for role in ("base", "trained")]
    assert ends == pytest.approx([0.6041, 0.6801, 0.8906, 0.8708], abs=5e-5)
    assert found["coverage"] == {"both": 911, "base_only": 33, "trained_only": 12, "neither": 104}
    rows = list(csv.DictReader(path.read_text().splitlines()))
    names = ("base_correct", "base_n", "rl_correct", "rl_n")
    theirs = oracle.compare(*([int(row[name]) for row in rows] for name in names))
    band = np.array([found["band"][str(k)] for k in theirs["ks"]])
    assert np.abs(band - np.transpose([theirs["lower"], theirs["upper"]])).max() < 0.004


@pytest.mark.parametrize(
    ("text", "encoding"),
    [
        (CLEAN, "utf-8"),
        (CLEAN.replace(",", "\t"), "utf-16"),
        ("Results\n\n" + CLEAN.replace(",", ";") + ";;;;;\nTotal;;1032;1;16;11\n", "utf-8-sig"),
        (CLEAN.replace("1024", '"1,024"').replace(",8", ",8.0").replace("7,", "7.0,"), "utf-8"),
        ("ID,Source,N RL,C RL,N Base,C Base\na,x,8,3,1024,1\n7,y,8,8,8,0\n", "utf-8"),
        ("id,source,model,n,c\na,x,rl,8,3\n7,y,rl,8,8\n7,y,base,8,0\na,x,base,1024,1\n", "utf-8"),
    ],
)
def test_spellings_of_one_table(tmp_path, text, encoding):
    results = read_results([table(tmp_path, text, encoding=encoding)])
    assert counts(results.base) == {"a": (1024, 1), "7": (8, 0)}
    assert counts(results.trained) == {"a": (8, 3), "7": (8, 8)}
    assert results.base.problems["7"].tags == {"source": "y"}


def test_one_model_tables_pair_by_id(tmp_path):
    base = table(tmp_path, "id,n,c\na,4,0\nb,4,4\n")
    trained = table(tmp_path, '{"id":"b","c":4,"n":4}\n{"id":"a","c":0,"n":4}\n', "rl.jsonl")
    coverage = build_report([base, trained]).to_json()["coverage"]
    assert (coverage["both"], coverage["neither"]) == (1, 1)


def test_three_models_share_a_base_and_an_n(tmp_path):
    results = read_results([table(tmp_path, "id,n,base_correct,a_correct,b_correct\np,4,1,2,3\n")])
    assert results.trained is None
    assert {name: counts(m.trained) for name, m in results.members.items()} == {
        "a": {"p": (4, 2)},
        "b": {"p": (4, 3)},
    }


@pytest.mark.parametrize(
    ("row", "message"),
    [
        ("b,x,8,9,8,1", "`base_correct` is 9, more than the 8"),
        ("b,x,8,-1,8,1", "`base_correct` is -1"),
        ("b,x,8,0.5,8,1", "whole number"),
        ("b,x,0,0,8,1", "`base_n` is 0"),
        ("b,x,8,1,8,", "`rl_correct` is empty"),
        (",x,8,1,8,1", "no `problem_id`"),
        ("a,x,8,1,8,1", "problem 'a' appears twice, first at .*line 2"),
    ],
)
def test_impossible_rows_are_refused(tmp_path, row, message):
    with pytest.raises(UserError, match=f"line 4: .*{message}"):
        read_results([table(tmp_path, CLEAN + row)])


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("n,c\n4,1\n", "never by position"),
        ("id,base_n,base_correct,rl_correct\na,4,1,1\n", "number of samples for `rl_correct`"),
        ("id,base_n,base_c,rl_n,rl_c\na,4,1,,\n", "no counts for rl"),
        ("id,accuracy\na,0.5\n", "Its columns are: id, accuracy"),
    ],
)
def test_incomplete_tables_are_refused(tmp_path, text, message):
    with pytest.raises(UserError, match=message):
        read_results([table(tmp_path, text)])


def test_k_above_n_names_the_row(tmp_path):
    with pytest.raises(UserError, match="line 4"):
        build_report([table(tmp_path, CLEAN + "b,x,8,1,4,1")], k=8)
