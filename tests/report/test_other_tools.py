"""Two problems with two samples each, of which one in all is right, as each tool writes them."""

import json
import zipfile

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import rl
from rl.runs.files import write_json, write_rows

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


TOOLS = [nemo_skills, evalscope, opencompass, trl, lm_eval_chat]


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
