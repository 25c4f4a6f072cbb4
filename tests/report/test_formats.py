import shutil

import pyarrow
import pyarrow.parquet
import pytest

from rl.core.store.files import write_rows
from rl.core.types import UserError
from rl.verdict.readers.options import ReadOptions
from rl.verdict.readers.paths import read_results

TEXTS = ["\\boxed{5}", "It is 6", "6.0"]
QWEN = {"idx": 0, "question": "2+3?", "gt": "5", "code": TEXTS, "pred": ["5", "6", None]}
QWEN |= {"score": [True, False, False], "finish_reason": ["stop", "stop", "length"], "level": 2}
LM_EVAL = {"doc_id": 0, "doc": {"question": "2+3?"}, "target": "2+3=5\n#### 5", "resps": [TEXTS]}
LM_EVAL |= {"arguments": {"gen_args_0": {"arg_0": "Q: 2+3?\nA:", "arg_1": {"temperature": 0.6}}}}
LIGHTEVAL = {
    "doc": {"id": "0", "task_name": "t", "query": "2+3?", "choices": ["4", "5"], "gold_index": [1]},
    "model_response": {"input": "2+3?", "text": TEXTS, "text_post_processed": None},
    "metric": {"extractive_match": 1.0},
}
FLAT = {"example": "2+3?", "full_prompt": "2+3?", "predictions": TEXTS, "gold": ["5"]}
VERL = {"data_source": "sums", "prompt": [{"role": "user", "content": "2+3?"}], "responses": TEXTS}
VERL |= {"reward_model": {"style": "rule", "ground_truth": "5"}}
DUMP = [
    {"input": "user\n2+3?\nassistant\n", "output": text, "gts": "5", "score": score, "step": 10}
    for text, score in zip(TEXTS, [1.0, -1.0, -1.0], strict=True)
]


def save(path, rows):
    if path.suffix == ".parquet":
        pyarrow.parquet.write_table(pyarrow.Table.from_pylist(rows), path)
    else:
        write_rows(path, rows)
    return path


def read(path, **options):
    return read_results([path], ReadOptions(**options)).base


def counts(evaluation):
    return {id_: (tally.samples, tally.correct) for id_, tally in evaluation.tallies.items()}


def answered(custom_id, *texts, status=200):
    choices = [{"message": {"content": text}, "finish_reason": "stop"} for text in texts]
    body = {"model": "m", "choices": choices, "usage": {"completion_tokens": 7}}
    return {
        "custom_id": custom_id,
        "response": {"status_code": status, "body": body},
        "error": None,
    }


@pytest.fixture
def golds(tmp_path):
    (tmp_path / "golds.csv").write_text("id,answer,level\np-1,5,easy\np-2,9,hard\n")
    return tmp_path / "golds.csv"


@pytest.mark.parametrize(
    ("suffix", "rows", "has_scores"),
    [
        (".jsonl", [QWEN], True),
        (".jsonl", [LM_EVAL | {"filter": name} for name in ("strict", "flexible")], False),
        (".parquet", [LIGHTEVAL], False),
        (".parquet", [FLAT], False),
        (".parquet", [VERL], False),
        (".jsonl", DUMP, True),
        (".jsonl", [{"id": 1, "gold": 5, "response": text} for text in TEXTS], False),
    ],
)
def test_each_format_is_known_by_its_content(tmp_path, suffix, rows, has_scores):
    path = save(tmp_path / f"anything{suffix}", rows)
    evaluation = read(path)
    assert list(counts(evaluation).values()) == [(3, 1)]
    assert [problem.gold for problem in evaluation.problems.values()] == ["5"]
    assert bool(evaluation.warnings) != has_scores
    [tally] = read(path, regrade=True).tallies.values()
    votes = 2 - tally.truncated  # one that was cut off before it marked an answer has no vote
    assert (tally.correct, tally.wrong_votes, tally.distinct_texts) == (1, (votes,), 3)


def test_a_qwen_folder_pools_seeds_and_keeps_benchmarks_apart(tmp_path):
    name = "test_qwen-boxed_-1_seed{}_t0.6_s0_e-1.jsonl"
    save(tmp_path / "math" / name.format(1), [QWEN])
    save(tmp_path / "math" / name.format(2), [QWEN | {"code": ["5", "7", "8"]}])
    save(tmp_path / "aime" / name.format(1), [QWEN | {"question": "1+4?"}])
    (tmp_path / "aime" / "metrics.json").write_text('{"acc": 33.3}')
    evaluation = read(tmp_path)
    assert counts(evaluation) == {"math/0": (6, 2), "aime/0": (3, 1)}
    assert evaluation.problems["aime/0"].tags == {"source": "aime", "difficulty": "2"}
    assert evaluation.settings("sampling") == {"temperature": 0.6}
    assert (evaluation.tallies["aime/0"].truncated, evaluation.tallies["aime/0"].unparsed) == (1, 1)
    shutil.copy(tmp_path / "math" / name.format(1), tmp_path / "math" / "again.jsonl")
    with pytest.raises(UserError, match="is a copy of"):
        read(tmp_path)


def test_a_folder_for_each_seed_is_not_a_benchmark_for_each(tmp_path):
    save(tmp_path / "seed1" / "a.jsonl", [QWEN])
    save(tmp_path / "seed2" / "a.jsonl", [QWEN | {"code": ["5", "7", "8"]}])
    assert counts(read(tmp_path)) == {"0": (6, 2)}


def test_lm_eval_gives_its_prompt_and_settings(tmp_path):
    evaluation = read(save(tmp_path / "a.jsonl", [LM_EVAL]))
    assert evaluation.settings("prompt") == {"template": "Q: {problem}\nA:"}
    assert evaluation.settings("sampling") == {"temperature": 0.6}


def test_verl_prefers_acc_to_a_shaped_reward(tmp_path):
    rows = [DUMP[0] | {"score": 0.3, "acc": True}, DUMP[1] | {"score": 1.0, "acc": False}]
    [tally] = read(save(tmp_path / "10.jsonl", rows)).tallies.values()
    assert [example.correct for example in tally.examples] == [True, False]


@pytest.mark.parametrize(
    ("rows", "message"),
    [
        ([QWEN, QWEN], "line 2: idx 0 appears twice"),
        ([QWEN | {"score": [True]}], "line 1: `score` has 1 entries for 3 samples"),
        ([LM_EVAL | {"filter": "none"}] * 2, "line 2: doc_id 0 appears twice"),
        ([LM_EVAL, LM_EVAL | {"resps": [["6"]]}], "line 2: doc_id 0 appears twice"),
        ([LM_EVAL | {"resps": [[["-1.2", "False"]], [["-3", "False"]]]}], "log-likelihoods"),
        ([DUMP[0], DUMP[1] | {"step": 20}], "line 2: step is 20, and 10"),
        ([DUMP[0] | {"score": 0.1}], "Add --regrade"),
        ([VERL | {"reward_model": {"ground_truth": None}}], "no plain gold answer"),
        ([answered("p-1", "5")], "--problems"),
    ],
)
def test_bad_rows_are_refused(tmp_path, rows, message):
    with pytest.raises(UserError, match=message):
        read(save(tmp_path / "bad.jsonl", rows))


def test_failed_requests_are_missing_samples(tmp_path, golds):
    rows = [answered("p-2-s0", "9"), answered("p-1_sample_1", "5", None), answered("p-1", "4")]
    save(tmp_path / "batch" / "output.jsonl", [*rows, answered("p-2-s1", status=500)])
    failures = [
        {"custom_id": id_, "response": None, "error": {"code": "x"}} for id_ in ("p-1", "z")
    ]
    save(tmp_path / "batch" / "errors.jsonl", failures)
    evaluation = read(tmp_path / "batch", problems=golds)
    assert counts(evaluation) == {"p-1": (3, 1), "p-2": (1, 1)}
    assert evaluation.tallies["p-1"].tokens == 14
    assert evaluation.problems["p-2"].tags == {"difficulty": "hard"}
    assert ": 2, the first at" in evaluation.warnings[0]


def test_a_pattern_finds_the_id_in_any_custom_id(tmp_path, golds):
    path = save(tmp_path / "a.jsonl", [answered("0:p-1", "5"), answered("1:p-1", "4")])
    assert counts(read(path, problems=golds, id_pattern=":(.+)")) == {"p-1": (2, 1)}
    for pattern, message in ((None, "line 1: .*names no problem"), ("(", "not a"), ("p", "0 gr")):
        with pytest.raises(UserError, match=message):
            read(path, problems=golds, id_pattern=pattern)


@pytest.mark.parametrize("name", ["out.jsonl", "out.parquet"])
def test_a_list_of_responses_for_each_problem(name, tmp_path):
    row = {"id": "p", "question": "2+3?", "answer": "5", "generations": TEXTS}
    assert counts(read(save(tmp_path / name, [row]))) == counts(read(tmp_path)) == {"p": (3, 1)}
    save(tmp_path / name, [row | {"correct": [True, True, False]}])
    assert counts(read(tmp_path)) == {"p": (3, 2)}
    assert counts(read(tmp_path, regrade=True)) == {"p": (3, 1)}


@pytest.mark.parametrize("first", ["samples.jsonl", "out.jsonl"])
def test_plain_tables_in_a_folder_are_pooled(first, tmp_path):
    row = {"problem_id": "p", "sample": 0, "gold": "5"}
    save(tmp_path / "problems.jsonl", [{"problem_id": "p", "problem": "2+3?", "gold": "5"}])
    save(tmp_path / first, [row | {"text": "5"}])
    assert counts(read(tmp_path)) == {"p": (1, 1)}
    save(tmp_path / "seed_2.jsonl", [row | {"text": "6"}])
    assert counts(read(tmp_path)) == {"p": (2, 1)}


def test_the_base_is_neither_pooled_nor_put_second_in_silence(tmp_path):
    base, rl = (
        save(tmp_path / f"{name}.jsonl", [{"problem_id": "p", "correct": name == "rl"}])
        for name in ("base", "rl")
    )
    with pytest.raises(UserError, match="a path of its own"):
        read(tmp_path)
    assert not read_results([base, rl]).warnings
    assert "give it first" in read_results([rl, base]).warnings[0]
