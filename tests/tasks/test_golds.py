"""Golds and problems that a spreadsheet, JSON or a careless comparison would change."""

import json

import pytest

from rl.cli.grade import grade_file
from rl.core.types import UserError, stable_hash
from rl.tasks import table, tables
from rl.tasks.file import File
from rl.tasks.mix import Mix
from rl.training.sft.files import holds_responses, read_examples

SPLITS = ("train", "validation", "test")


@pytest.fixture
def write(tmp_path):
    def written(content, name="rows"):
        text = content if isinstance(content, str) else "\n".join(map(json.dumps, content))
        (tmp_path / name).write_text(text, encoding="utf-8")
        return str(tmp_path / name)

    return written


def pairs(*given):
    return [{"problem": text, "answer": answer} for text, answer in given]


def loaded(path):
    return [(problem.text, problem.gold) for problem in File(path=path).load()]


def grade(path):
    grade_file(path, as_json=True, first=False, tolerance=0, allow_expressions=False)


def test_a_csv_gives_the_golds_that_jsonl_gives(write):
    golds = ["4,5", "(2)", "3:4", "1/2", "7:45 PM", "2024-05-06", "May 5", "1.2.3", "10/20/30/40"]
    rows = [(f"Problem {n}", gold) for n, gold in enumerate(golds)]
    text = "problem,answer\n" + "".join(f'{problem},"{gold}"\n' for problem, gold in rows)
    assert loaded(write(text)) == loaded(write(pairs(*rows))) == rows


@pytest.mark.parametrize(
    "gold",
    [
        *("Feb-45", "3-Apr", "03-apr", "4-Mar-25", "02. Mrz", "Okt-64", "3/4/2025", "03.04.2025"),
        *("03/04/25", "2025-03-04 00:00:00", "5:06:00 AM", "05:06:00", "25:30:00", "1:02:03 PM"),
    ],
)
def test_a_gold_that_became_a_date_is_refused(gold, write):
    path = write(f"problem,gold,response\na,1,1\nb,{gold},1\n")
    for read in (loaded, grade):
        with pytest.raises(UserError, match=f"line 3: gold is {gold}, as a spreadsheet"):
            read(path)


def test_dates_that_are_meant(write):
    assert loaded(write('problem,answer\na,"=""3/4/2025"""\n')) == [("a", "3/4/2025")]
    assert loaded(write("id,problem,answer\nMar-25,3/4/2025,1\n")) == [("3/4/2025", "1")]
    rows = [("a", "12/25/1937"), ("b", "07/04/1976"), ("c", "01/02/2026")]
    assert loaded(write("problem,answer\n" + "\n".join(map(",".join, rows)))) == rows
    with pytest.raises(UserError, match="as a spreadsheet"):  # 1/32, 3/50 and 5/64
        loaded(write("problem,answer\na,1/1/1932\nb,3/1/1950\nc,5/1/1964\n"))


@pytest.mark.parametrize(
    "gold",
    [
        *("\tan y", "2\tau", "a \neq b", "a\ne 1", "h\nu", "\nu = 2", "\rho", "\nabla f", "\beta"),
        *("x \notin A", "\triangle ABC", "So $\\boxed{\tan y}$.", "Work\n#### \rho", ["\tan y"]),
    ],
)
def test_a_gold_that_lost_a_backslash_is_named(gold, write, capsys):
    assert loaded(write(pairs(("a", "1"), ("b", gold)))) == [("a", "1")]
    assert "line 2: a backslash in the answer" in capsys.readouterr().err
    if isinstance(gold, str) and "boxed" not in gold:
        with pytest.raises(UserError, match="line 1: a backslash in the answer"):
            grade(write([{"gold": gold, "response": "1"}]))


@pytest.mark.parametrize(
    "cell", ["x = 1\nu = 2", "c\nd\ne", "\t5\r\n", "Take\n\tan apple\ne\n#### 5", "\\tan y"]
)
def test_tabs_and_line_breaks_that_are_meant(cell, write):
    assert len(loaded(write(pairs(("a", cell))))) == 1


def test_other_text_that_lost_a_backslash_is_kept_and_named(write, capsys):
    path = write([{"problem": "Is \frac12 < 1?", "answer": "yes", "response": "yes"}])
    for read in (loaded, read_examples):
        assert len(read(path)) == 1
        assert "Kept 1 row in whose text a backslash" in capsys.readouterr().err


def test_sft_responses_in_a_csv_stand_as_they_are(write, capsys):
    path = write("instruction;input;output\nSort;5,4;4,5\nHalve;9;4,50\nWhen;x;3-Apr\n")
    assert holds_responses(path)
    examples = [(each.problem.text, each.response[0].text) for each in read_examples(path)]
    assert examples == [("Sort\n\n5,4", "4,5"), ("Halve\n\n9", "4,50"), ("When\n\nx", "3-Apr")]
    assert "3.5" not in capsys.readouterr().err


def test_an_sft_problem_is_spelled_as_a_tasks_is(write):
    path = write([{"problem": "Zoe\u0308 has\xa03", "answer": "3", "response": "So\xa03"}])
    (example,) = read_examples(path)
    assert example.problem.text == loaded(path)[0][0] == "Zoë has 3"
    assert example.response[0].text == "So\xa03"


def test_problems_that_differ_in_case_or_spacing_and_in_their_answers_are_kept(write):
    kept = [("R=2, r=1. R?", "2"), ("R=2, r=1. r?", "1"), ("Max: 4 56", "56"), ("Max: 45 6", "45")]
    others = [("R=2,  r=1. R?", "2.0"), ("2+2", "4"), ("2 + 2", "5")]
    task = File(path=write(pairs(*kept, *others)))
    assert sorted((p.text, p.gold) for p in task.everything) == sorted(kept)
    assert len({problem.id for problem in task.everything}) == 4
    assert all(len(task.problems(split)) % 2 == 0 for split in SPLITS)  # so none can leak
    assert File(path=write(pairs(*kept[::-1]), "reversed")).everything == task.everything
    parts = [{"path": write(pairs(row), f"part{n}")} for n, row in enumerate([*kept, others[0]])]
    assert len(Mix(mix=parts).everything) == 4


def test_two_wordings_under_one_id_conflict(write):
    rows = [row | {"id": row["problem"].lower()} for row in pairs(("A", 1), ("a", 2), ("b", 3))]
    assert loaded(write(rows)) == [("b", "3")]


def test_ids_order_and_splits_are_the_first_releases(write):
    """The digest is that of the release's code on these rows."""
    rows = pairs(*((f"What is {n} + X?", n) for n in range(60)), ("what is 7+x?", "7.0"))
    task = File(path=write(rows))
    facts = [[(p.id, p.text, p.gold) for p in task.problems(split)] for split in SPLITS]
    assert f"{stable_hash(facts):016x}" == "d1457105aefbf7c7"


def test_repeats_are_read_once_and_all_counted(write, monkeypatch, capsys):
    read, read_problem = [], table.read_problem
    monkeypatch.setattr(table, "read_problem", lambda *a: read.append(1) or read_problem(*a))
    monkeypatch.setattr(tables, "PROGRESS_SECONDS", 0)
    rows = [
        {"id": n, "prompt": f"{n % 4}?", "reward_model": {"ground_truth": n % 4 or None, "n": n}}
        for n in range(2000)
    ]
    rows[-1]["reward_model"]["ground_truth"] = 9
    audit = File(path=write(rows)).audit()
    assert [(problem.id, problem.gold) for problem in audit.kept] == [("1", "1"), ("2", "2")]
    assert [len(each) for each in vars(audit).values()] == [2, 500, 998, 500]
    assert len(read) == 5 and "rows, line 1000 ..." in capsys.readouterr().err
    with pytest.raises(UserError, match="line 2001 has the id 5"):
        File(path=write([*rows, rows[2] | {"id": 5}])).audit()


ASKED = [{"from": "human", "value": f"Double {n}."} for n in (1, 2)]
TURNS = [
    [turn, {"from": "assistant", "ground_truth": {"value": str(2 * n)}}]
    for n, turn in enumerate(ASKED, 1)
]


@pytest.mark.parametrize(
    "content",
    [
        json.dumps(TURNS),
        json.dumps(TURNS, indent=2),
        json.dumps(TURNS).replace("human", "Human "),
        TURNS,
        [dict(enumerate(turns)) for turns in TURNS],
        [{"prompt": [turn], "final_answer": 2 * n} for n, turn in enumerate(ASKED, 1)],
    ],
)
def test_turns_with_from_and_value(content, write):
    assert loaded(write(content)) == [("Double 1.", "2"), ("Double 2.", "4")]


def test_a_sharegpt_chat_is_sft_data(write):
    path = write([{"conversations": [ASKED[0], {"from": "gpt", "value": "2"}]}])
    (example,) = read_examples(path)
    assert holds_responses(path) and example.response[0].text == "2"
    assert example.prompt == ({"role": "user", "content": "Double 1."},)


def test_a_number_in_full_width_digits_is_that_number(write):
    task = File(path=write(pairs(("Half of 7?", "\uff13.\uff15"), ("Square?", "x\u00b2"))))
    assert task.load()[0].gold == "3.5"
    assert "x2" not in [problem.gold for problem in task.load()]


def test_an_sft_chat_is_read_whatever_its_spelling_of_roles_and_accents(write):
    chat = [{"role": "User ", "content": "Cafe\u0301?"}, {"role": "ASSISTANT", "content": "1"}]
    (example,) = read_examples(write([{"messages": chat}]))
    assert example.problem.text == "Caf\u00e9?"
