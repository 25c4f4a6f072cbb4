import re
from collections import Counter

import pytest

from rl.core.types import Problem
from rl.methods.puzzles import blocks, checkers, hanoi, river
from rl.methods.tools.records import WORDS, Records

PUZZLES = [hanoi.Hanoi, river.RiverCrossing, checkers.CheckerJumping, blocks.BlocksWorld]
BOARDS = {
    hanoi.Hanoi: "Move 2 disks from A to C, using B.",
    river.RiverCrossing: "Actors: a1 a2. Agents: B1 B2. The boat holds 2.",
    checkers.CheckerJumping: "R R _ B B",
    blocks.BlocksWorld: "Start: [A B] [] []\nGoal: [] [A B] []",
}


@pytest.mark.parametrize("kind", PUZZLES)
def test_every_instance_has_a_solution_and_names_that_training_never_shows(kind):
    task = kind(pieces=list(range(1, 11)), size=40)
    for problem in (*task.problems("train"), *task.problems("test")):
        assert task.grade(f"<answer>{problem.gold}</answer>", problem).correct
        assert not task.grade(problem.gold.rpartition("\n")[0], problem).correct

    def letters(split):
        return set(re.findall("[A-Z]", "".join(p.gold for p in task.problems(split))))

    assert not letters("train") & letters("test")


@pytest.mark.parametrize(
    ("kind", "lengths"),
    [
        (hanoi.Hanoi, [3, 7, 15, 31]),
        (river.RiverCrossing, [5, 11, 9, 11]),
        (checkers.CheckerJumping, [8, 15, 24, 35]),
    ],
)
def test_the_solutions_are_as_short_as_the_known_shortest(kind, lengths):
    problems = kind(pieces=(2, 3, 4, 5), size=4).problems("test")
    assert [len(problem.gold.splitlines()) for problem in problems] == lengths


@pytest.mark.parametrize(
    ("kind", "moves", "outcome", "illegal"),
    [
        (hanoi.Hanoi, "1 A C; 1 C B; 2 A C; 1 B C", "solved", None),
        (hanoi.Hanoi, "So moves = [[1, 'A', 'B'], # one\n[2,A,C], [1,B,C]]. Done!", "solved", None),
        (hanoi.Hanoi, "1. Move disk 1 from A to B\n2. Move disk 2 from A to B", "illegal", 2),
        (hanoi.Hanoi, "Here are the 3 moves:\n1 A B\n2 A C\n1 B C\nDone.", "solved", None),
        (hanoi.Hanoi, "moves = []\n<answer>1 A B; 2 A C; 1 B C</answer>", "solved", None),
        (hanoi.Hanoi, "2 A C", "illegal", 1),
        (hanoi.Hanoi, "1 A A", "illegal", 1),
        (hanoi.Hanoi, "1 A D", "illegal", 1),
        (hanoi.Hanoi, "1 A B", "unfinished", None),
        (hanoi.Hanoi, "I would rather not try this", "unparsed", None),
        (river.RiverCrossing, "a1 a2; a1; B1 B2; a2; a1 a2", "solved", None),
        (river.RiverCrossing, "B1", "illegal", 1),
        (river.RiverCrossing, "a1 B2", "illegal", 1),
        (river.RiverCrossing, "a1 a2 B1 B2", "illegal", 1),
        (river.RiverCrossing, "a1; a2", "illegal", 2),
        (checkers.CheckerJumping, "R 0 2", "illegal", 1),
        (checkers.CheckerJumping, "R 1 2; R 2 1", "illegal", 2),
        (checkers.CheckerJumping, "B 3 2; R 1 3", "unfinished", None),
        (blocks.BlocksWorld, "B 0 2; A 0 1; B 2 1", "solved", None),
        (blocks.BlocksWorld, "A 0 1", "illegal", 1),
    ],
)
def test_any_legal_solution_counts_and_the_first_illegal_move_is_found(
    kind, moves, outcome, illegal
):
    verdict = kind().grade(moves, Problem("", BOARDS[kind], ""))
    assert (verdict.outcome, verdict.first_illegal) == (outcome, illegal)
    assert verdict.correct == (outcome == "solved")


def test_the_answers_about_records_follow_from_their_text():
    task = Records(questions=("count", "commonest", "pairs"), records=(3, 30), size=30)
    label_of = {word: label for label, words in WORDS.items() for word in words}
    for problem in task.problems("test"):
        records = [(int(u), label_of[w]) for u, w in re.findall(r"(\d+): (\w+)", problem.text)]
        asked = re.findall(r"names? an? (\w+)", problem.text)
        users = [user for user, label in records if [label] == asked]
        answer = {
            "count": len(users),
            "commonest": Counter(label for _, label in records).most_common(1)[0][0],
            "pairs": [(a, b) for a in set(users) for b in set(users) if a > b],
        }[problem.tags["source"]]
        assert task.grade(f"<answer>{answer}</answer>", problem).correct


@pytest.mark.parametrize(
    ("question", "gold", "answer", "score"),
    [
        ("How many records name a city?", "7", "9", 0.75**2),
        (
            "List each pair of users who both have a record that names",
            "(1, 2), (1, 3)",
            "(2, 1)",
            2 / 3,
        ),
        ("List each pair of users who both have a record that names", "none", "dunno", 0),
    ],
)
def test_a_near_answer_scores_but_is_not_right(question, gold, answer, score):
    verdict = Records().grade(f"<answer>{answer}</answer>", Problem("", question, gold))
    assert (verdict.correct, verdict.score) == (False, pytest.approx(score))


@pytest.mark.parametrize("gold", ["3", "4"])
def test_a_count_that_is_cut_off_earns_nothing_for_its_last_number(gold):
    problem = Problem("", "How many records name a fruit?", gold)
    assert Records().grade("So far I have 3", problem).score > 0
    assert Records().grade_truncated("So far I have 3", problem).score == 0
    assert Records().grade_truncated("<answer>3</answer> and", problem).score > 0
