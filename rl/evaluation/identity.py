"""When two evaluations are the same, and what becomes of stored samples that are not."""

from collections import Counter
from dataclasses import replace
from pathlib import Path

from rl.core.ranks import on_first_rank
from rl.core.steps import Identity
from rl.core.store.files import Json, read_rows
from rl.core.store.layout import FROM_MEMORY, RESERVED_NAMES, EvalFolder
from rl.core.store.records import flattened, stored_record
from rl.core.store.samples import read_samples, unfinished_problems
from rl.core.types import stable_hash
from rl.evaluation.spec import EvalSpec

DRAWING = ("seed", "backend", "prompt", "sampling", "strategy")  # the sections of `eval.json`


def record_of(spec: EvalSpec, has_chat_template: bool) -> Json:
    """Returns the part of `eval.json` that says which evaluation this is."""
    inputs = {"model": spec.model, "weights": spec.weights(), "inputs": spec.other_inputs()}
    return inputs | spec.drawing(has_chat_template) | grading_of(spec)


def grading_of(spec: EvalSpec) -> Json:
    """Returns the part of `eval.json` that says how its texts are graded.

    `columns` is a digest of the rows that a user's grader can read, here or in the prompt search.
    """
    columns = spec.grader.graded_columns()
    may_search = (columns or spec.task.validation) and not spec.is_alone
    if may_search and spec.task.source("validation") is not spec.grader:
        columns += spec.task.source("validation").graded_columns()
    return {"grading": spec.grading()} | ({"columns": columns} if columns else {})


def identity_of(record: Json) -> Identity:
    """Returns what the texts of an evaluation depend on, besides its problems."""
    keys = flattened({name: record[name] for name in DRAWING if name in record})
    weights = record.get("weights", {})
    if "reward_model" in weights:  # its digest stands for its path
        keys.pop("strategy.reward_model", None)
    inputs = {f"the weights of the {name}": digest for name, digest in weights.items()}
    return Identity(keys, inputs | record.get("inputs", {}))


def _hash(spec: EvalSpec, record: Json, *more: object) -> str:
    """Returns a hash of the record's identity, the problems, the size and anything in `more`.

    The model's chat template is not known before it loads, and so the style counts as asked.
    """
    problems = [(problem.id, problem.text, problem.gold) for problem in spec.problems]
    extent = spec.samples, spec.max_problems, spec.prompt.style
    return f"{stable_hash(identity_of(record).hash, problems, extent, *more):016x}"


def distribution(spec: EvalSpec) -> str:
    """Returns a hash that is equal for evaluations that differ at most in their random streams.

    It goes by the model's name, so it holds within one command, even before the model is trained.
    """
    record = spec.drawing(has_chat_template=False) | {"seed": None, "inputs": spec.other_inputs()}
    model = spec.random_weights or spec.model
    return _hash(spec, record, model, grading_of(spec), spec.control and spec.purpose)


@on_first_rank
def draws(spec: EvalSpec) -> str:
    """Returns a hash that is equal for evaluations that give the very same samples and grades."""
    return f"{stable_hash(_texts(spec), grading_of(spec)):016x}"


def _texts(spec: EvalSpec) -> str:
    """Returns a hash that is equal for evaluations that draw the very same texts."""
    record = record_of(spec, has_chat_template=False)
    return _hash(spec, record, record["weights"].get("model", spec.model), spec.purpose)


def _is_same_model(spec: EvalSpec, stored: Json, now: Json) -> bool:
    """Returns whether the stored samples may be those of today's model.

    Digests decide where both are known. Otherwise names do, though a run's folder may move.
    """
    old, new = Path(stored.get("model", "")), Path(now["model"])
    if new.parent.parent.name == FROM_MEMORY:  # this digest takes in its tokenizer too
        return old.parent.name == new.parent.name
    if "model" in stored.get("weights", {}) and "model" in now["weights"]:
        return True  # the identities compare the digests
    if spec.is_alone or not spec.backend.capabilities.holds_weights:
        return old == new
    is_a_runs = new.name in RESERVED_NAMES or new.name.startswith("step-")
    return old == new or (is_a_runs and old.name == new.name and not old.exists())


def _has_same_problems(spec: EvalSpec, stored: Json) -> bool:
    """Returns whether the folder holds the first problems of `spec`, less any that did not fit."""
    rows = list(read_rows(spec.folder.problems))
    waiting = iter(spec.problems)  # each row's search goes on where the last one ended
    left_out = 0
    for row in rows:
        for problem in waiting:
            if problem.id == row["problem_id"]:
                break
            left_out += 1
        else:
            return False
        if (problem.text, problem.gold) != (row["problem"], row["gold"]):
            return False
    return len(rows) <= spec.max_problems and stored.get("left_out", left_out) == left_out


def changes(spec: EvalSpec, has_chat_template: bool | None = None) -> list[str]:
    """Names all that differs between its folder's texts and those that it would draw.

    It needs no model loaded. Only one rank may call it.
    """
    if not spec.folder.samples.exists():
        return []
    stored = stored_record(spec.folder.record)
    if has_chat_template is None:
        has_chat_template = stored.get("prompt", {}).get("style") == "chat"
    record = record_of(spec, has_chat_template)
    if "reward_model" not in stored.get("weights", {}):  # its path may have moved with the run
        stored = stored | {"weights": {"reward_model": None} | stored.get("weights", {})}
        stored["weights"]["reward_model"] = record["weights"].get("reward_model")
    now, before = identity_of(record), identity_of(stored)
    found = [*now.changed_keys(before), *now.changed_inputs(before)]
    if spec.any_seed and "seed" in found:
        found.remove("seed")
    if not _is_same_model(spec, stored, record):
        found.append("model")
    if not _has_same_problems(spec, stored):
        found.append("the problems")
    # A strategy chooses among samples by their answers, as the rules read them.
    old_rules = {**stored.get("grading", {}), "code": None}
    new_rules = {**record.get("grading", {}), "code": None}
    if not spec.strategy.is_plain and old_rules != new_rules:
        found.append("the grading")
    return found


def has_all_samples(spec: EvalSpec) -> bool:
    """Returns whether its folder lacks no sample. Only one rank may call it."""
    planned = [row["problem_id"] for row in read_rows(spec.folder.problems)]
    if not planned or not spec.folder.samples.exists():
        return False
    stored = stored_record(spec.folder.record)
    offered = len(spec.problems) - stored.get("left_out_at_end", 0)
    reached = 0
    for number, problem in enumerate(spec.problems, 1):
        if problem.id == planned[-1]:
            reached = number
            break
    if len(planned) < spec.max_problems and reached < offered:
        return False
    drawn = Counter(row.problem_id for row in read_samples(spec.folder.samples))
    return not unfinished_problems(drawn, planned, spec.samples)


@on_first_rank
def _own_folder(spec: EvalSpec, home: Path, tops_up: bool) -> EvalFolder:
    name = _texts(replace(spec, samples=1) if tops_up else spec)[:10]
    named = EvalFolder(home / f"{spec.purpose}-{name}")
    if named.root.exists():
        return named
    # The name is only a short cut. A folder of any name will do, if its record is the same.
    for root in sorted(home.glob(f"{spec.purpose}-{'?' * 10}")):
        other = replace(spec, folder=EvalFolder(root))
        stored = stored_record(other.folder.record)
        is_as_large = tops_up or stored.get("samples") == spec.samples
        if is_as_large and other.folder.samples.exists() and not changes(other):
            planned = sum(1 for _ in read_rows(other.folder.problems))
            if planned == min(spec.max_problems, len(spec.problems)) or has_all_samples(other):
                return other.folder
    return named


def in_own_folder(spec: EvalSpec, home: Path, tops_up: bool = False) -> EvalSpec:
    """Gives it a folder of `home` that is named after its identity, so that none goes stale.

    With `tops_up`, asking for more samples adds to the same folder.
    """
    return replace(spec, folder=_own_folder(spec, home, tops_up))
