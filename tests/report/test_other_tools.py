"""Two problems with two samples each, of which one in all is right, as each tool writes them."""

import json
import zipfile

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import rl
from rl.core.store.files import write_json, write_rows

# The problem's number, its text and gold answer, the sample's number, and its answer.
SAMPLES = [(0, "Half of 8?", "4", 0, "4"), (0, "Half of 8?", "4", 1, "5")]
SAMPLES += [(1, "Twice 3?", "6", 0, "7"), (1, "Twice 3?", "6", 1, "8")]
ROWS = [(at, q, gold, n, f"So \\boxed{{{said}}}", said == gold) for at, q, gold, n, said in SAMPLES]


def nemo_skills(root):
    for seed in (0, 1):
        rows = (
            {"problem": q, "expected_answer": gold, "generation": text, "symbolic_correct": right}
            for _, q, gold, n, text, right in ROWS
            if n == seed
        )
        write_rows(root / f"output-rs{seed}.jsonl", rows)
    return root


def evalscope(root):
    def row(index, at, q, gold, n, text, right):
        score = {"value": {"acc": float(right)}, "prediction": text}
        return {"index": index, "target": gold, "sample_score": {"score": score, "group_id": at}}

    write_rows(root / "reviews/m/gsm8k_main.jsonl", (row(i, *each) for i, each in enumerate(ROWS)))
    return root


def opencompass(root):
    for shard in (0, 1):
        rows = [
            {"origin_prompt": [{"role": "HUMAN", "prompt": q}], "prediction": text, "gold": gold}
            for at, q, gold, _, text, _ in ROWS
            if at == shard
        ]
        write_json(root / f"predictions/m/gsm8k_{shard}.json", dict(enumerate(rows)))
    return root


def trl(root, step=1):
    rows = [
        {"step": step, "prompt": q, "completion": text, "advantage": 0.5}
        | {"format_reward": 1.0, "accuracy_reward": float(right)}
        for _, q, _, _, text, right in ROWS
    ]
    pq.write_table(pa.Table.from_pylist(rows), path := root / f"completions_{step:05}.parquet")
    return path


HEADER = {"version": 2, "status": "success", "eval": {"task": "t", "model": "m"}}
INSPECTED = [
    {"id": at, "epoch": n + 1, "input": q, "target": gold}
    | {"output": {"choices": [{"message": {"content": text}, "stop_reason": "stop"}]}}
    | {"scores": {"match": {"value": "C" if right else "I"}}}
    for at, q, gold, n, text, right in ROWS
] + [{"id": 1, "epoch": 3, "error": {"message": "timed out"}}]
MEMBERS = {"header.json": HEADER} | {f"samples/{at}.json": s for at, s in enumerate(INSPECTED)}


def inspect_json(root):
    write_json(root / "log.json", HEADER | {"samples": INSPECTED})
    return root / "log.json"


def inspect_zip(root):
    with zipfile.ZipFile(root / "log.eval", "w", zipfile.ZIP_DEFLATED) as archive:
        for name, content in MEMBERS.items():
            archive.writestr(name, json.dumps(content))
    return root


def inspect_zstandard(root):
    """zipfile cannot write this method, so the members are stored and then declared as it."""
    with zipfile.ZipFile(path := root / "log.eval", "w") as archive:
        for name, content in MEMBERS.items():
            archive.writestr(name, pa.compress(json.dumps(content).encode(), "zstd", asbytes=True))
        for info in archive.infolist():
            info.compress_type = 93
    return path


def lm_eval_chat(root):
    def row(at, q, gold, *_):
        asked = {"gen_args_0": {"arg_0": [json.dumps([{"role": "user", "content": q}])]}}
        texts = [each[4] for each in ROWS if each[0] == at]
        return {"doc_id": at, "target": gold, "arguments": asked, "resps": [texts]}

    write_rows(root / "a.jsonl", (row(*each) for each in ROWS))  # twice, as for two filters
    return root / "a.jsonl"


def gym_row(q, gold, text, right):
    asked = [{"role": "system", "content": "Be brief."}, {"role": "user", "content": q}]
    thought = {"type": "reasoning", "summary": [{"text": f"Maybe \\boxed{{{gold}}}"}]}
    said = {"type": "message", "role": "assistant", "content": [{"text": text}]}
    return {
        "responses_create_params": {"input": asked},
        "response": {"output": [thought, said], "status": "completed"},
        "reward": float(right),
        "expected_answer": gold,
    }


def nemo_gym(root):
    rows = [gym_row(q, gold, text, right) for _, q, gold, _, text, right in ROWS]
    write_rows(root / "rollouts.jsonl", [*rows, rows[1] | {"mask_sample": True}])
    return root


def sample_objects(root, column="rollouts", text="text", grade="correct"):
    rows = {at: {"qid": at, "question": q, "gold": gold, column: []} for at, q, gold, *_ in ROWS}
    for at, *_, said, right in ROWS:
        rows[at][column].append({text: said, grade: right})
    write_rows(root / "objects.jsonl", rows.values())
    return root / "objects.jsonl"


TOOLS = [nemo_skills, nemo_gym, evalscope, opencompass, trl, lm_eval_chat, sample_objects]
ONE_OF_FOUR = {"base": {1: 0.25, 2: 0.5}}


@pytest.mark.parametrize("write", [*TOOLS, inspect_json, inspect_zip, inspect_zstandard])
def test_a_tools_files(write, tmp_path):
    assert rl.load(write(tmp_path)).pass_at_k == {"base": {1: 0.25, 2: 0.5}}


def test_trls_steps_are_not_pooled(tmp_path):
    trl(tmp_path, 1), trl(tmp_path, 2)
    with pytest.raises(rl.UserError, match="step is 2"):
        rl.load(tmp_path)


@pytest.mark.parametrize("is_listed", [False, True])
def test_any_layout_by_its_columns(is_listed, tmp_path):
    def row(at, q, gold, n, text, _):
        said = [each[4] for each in ROWS if each[0] == at] if is_listed else text
        return {"id": n, "in": {"q": q, "truth": gold}, "out": [{"says": said}]}

    write_rows(path := tmp_path / "x.jsonl", (row(*each) for each in ROWS[:: 1 + is_listed]))
    columns = {"problem": "in.q", "gold": "in.truth", "text": "out.0.says"}
    assert rl.load(path, columns=columns).pass_at_k == {"base": {1: 0.25, 2: 0.5}}
    with pytest.raises(
        rl.UserError, match=r"no out\.1\.says. Its columns are: id, in.q, in.truth, out"
    ):
        rl.load(path, columns=columns | {"text": "out.1.says"})


@pytest.mark.parametrize(
    ("column", "values"),
    [("model", ["rl", "base"]), ("Model Name", ["b", "a"]), ("step", [100, 20])],
)
@pytest.mark.parametrize("files", [1, 2])
def test_rows_of_different_models_or_steps_are_separate_models(column, values, files, tmp_path):
    """The last value is the base's, and is never right."""
    order = values[::-1] if column == "Model Name" else values
    rows = [
        {"id": at, "sample": n, column: value, "correct": value != values[-1]}
        for value in order
        for at in range(5)
        for n in range(2)
    ]
    for number in range(files):
        write_rows(tmp_path / f"{number}.jsonl", rows[number * 10 :][: 20 // files])
    assert rl.load(tmp_path).pass_at_k == {"base": {1: 0, 2: 0}, "trained": {1: 1, 2: 1}}


def test_a_models_name_may_vary_in_case_but_not_be_missing(tmp_path):
    rows = [
        {"id": 1, "model": name, "correct": name == "rl"} for name in ("Base", "base", "rl", "rl")
    ]
    write_rows(path := tmp_path / "a.jsonl", rows)
    assert rl.load(path).pass_at_k == {"base": {1: 0, 2: 0}, "trained": {1: 1, 2: 1}}
    write_rows(path, [*rows, {"id": 1, "correct": True}])
    with pytest.raises(rl.UserError, match="line 5: some rows name their model"):
        rl.load(path)


@pytest.mark.parametrize("write", [nemo_gym, sample_objects])
def test_nested_texts_are_graded_again(write, tmp_path):
    assert rl.load(write(tmp_path), regrade=True).pass_at_k == ONE_OF_FOUR


@pytest.mark.parametrize(
    "columns",
    [{"text": "tries.said"}, {"text": "tries.said", "correct": "tries.ok", "gold": "question"}],
)
def test_a_column_may_name_a_key_of_each_object_in_a_list(columns, tmp_path):
    path = sample_objects(tmp_path, "tries", "said", "ok")
    assert rl.load(path, columns=columns).pass_at_k == ONE_OF_FOUR


def test_objects_with_unknown_keys_are_refused_with_the_column_to_give(tmp_path):
    with pytest.raises(rl.UserError, match=r"are: said, ok\. .* text=samples\.NAME"):
        rl.load(sample_objects(tmp_path, "samples", "said", "ok"))


def test_a_column_may_name_a_conversation(tmp_path):
    rows = (gym_row(q, gold, text, right) for _, q, gold, _, text, right in ROWS)
    write_rows(path := tmp_path / "a.jsonl", rows)
    columns = {"problem": "responses_create_params.input", "correct": "reward"}
    columns["text"] = "response.output.-1.content.0.text"
    assert rl.load(path, columns=columns).pass_at_k == ONE_OF_FOUR


def judged(root, *judgements):
    """The symbolic grader accepts every sample, and the judge may not."""
    row = {"expected_answer": "1", "generation": "1", "symbolic_correct": True}
    rows = (row | {"problem": f"P{at}", "judgement": each} for at, each in enumerate(judgements))
    write_rows(root / "output-rs0.jsonl", rows)
    return root


@pytest.mark.parametrize(
    ("accepts", "rejects"),
    [
        ("No slip.\nJudgement: Yes", "Yes, it differs.\nJudgement: No"),
        ("**Judgement**: yes", "**Judgement:** No."),
        ("\\boxed{Correct}", "\\boxed{Incorrect}"),
        ("<points>6 out of 7</points>", "<points>1 out of 7</points>"),
        ("A", "B"),
    ],
)
def test_nemo_skills_judge_wins_over_its_symbolic_grade(accepts, rejects, tmp_path):
    result = rl.load(judged(tmp_path, accepts, rejects, rejects, "Let me think about"))
    assert result.pass_at_k == {"base": {1: 0.25}}
    assert any("no verdict" in each for each in result.to_json()["warnings"])


def test_a_judge_that_is_never_understood_is_refused(tmp_path):
    with pytest.raises(rl.UserError, match="Add --regrade"):
        rl.load(judged(tmp_path, "[[2]]", "[[0]]"))
    assert rl.load(tmp_path, regrade=True).pass_at_k == {"base": {1: 1}}


def test_evalscopes_folder_of_several_kinds_of_benchmark(tmp_path):
    def write(name, target, main, *values):
        scores = ({"value": each, "prediction": "4", "main_score_name": main} for each in values)
        rows = (
            {"index": at, "target": target, "sample_score": {"score": score}}
            for at, score in enumerate(scores)
        )
        write_rows(tmp_path / f"reviews/m/{name}.jsonl", rows)

    write("rules", "", "strict", {"loose": 1.0, "strict": 0.0}, {"loose": 1.0, "strict": 1.0})
    write("judged", "4", "judge", {"acc": 1.0, "judge": 0.0})
    write("overlap", "4", "rouge", {"rouge": 0.0}, {"rouge": 0.4})
    write("essays", "", "style", {"style": 3.5})
    report = rl.load(tmp_path).to_json()
    by_source = {name: each["pass_at_k"]["base"]["1"] for name, each in report["by_source"].items()}
    assert by_source == {"rules": 0.5, "judged": 0, "overlap": 1}
    assert any("Left out 1 problem" in each and "essays" in each for each in report["warnings"])


def test_a_gold_that_lost_a_backslash_costs_only_its_own_problem(tmp_path):
    golds = ("1", "\frac{1}{2}", "2")
    rows = ({"id": at, "gold": gold, "responses": ["1"]} for at, gold in enumerate(golds))
    write_rows(path := tmp_path / "a.jsonl", rows)
    result = rl.load(path)
    assert result.pass_at_k == {"base": {1: 0.5}}
    assert any("Left out 1 problem" in each for each in result.to_json()["warnings"])
