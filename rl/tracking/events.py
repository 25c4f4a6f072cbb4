"""What is logged, as plain data for the worker. A `prefix` is "" or a member's, as "seed-1/"."""

from collections.abc import Iterator, Sequence
from itertools import islice

from rl.runs.files import Json, read_json, read_rows
from rl.runs.layout import EvalFolder, RunFolder
from rl.tracking.link import Event

TABLE_ROWS = 32
SUMMARY_KEYS = ("verdict", "headline", "sentence", "k", "problems")


def axis(prefix: str) -> Event:
    """wandb's own step counts calls, and starts again at an offline resume."""
    return "axis", {"step": f"{prefix}train/step", "of": f"{prefix}train/*"}


def metrics(prefix: str, row: Json) -> Event:
    return "log", {f"{prefix}train/{key}": value for key, value in row.items()}


def _table(key: str, rows: Sequence[Json], at: Json) -> Event:
    cells = [list(row.values()) for row in rows]
    return "table", {"key": key, "columns": list(rows[0]), "rows": cells, "at": at}


def training_samples(prefix: str, step: int, rows: Sequence[Json]) -> Event:
    """Evenly spaced, as neighbours are samples of one problem."""
    spaced = rows[:: -(-len(rows) // TABLE_ROWS)]
    stamped = [{"step": step, **row} for row in spaced]
    return _table(f"{prefix}samples/train", stamped, {f"{prefix}train/step": step})


def _evaluation_samples(key: str, folder: EvalFolder) -> Iterator[Event]:
    """The first sample of the first problems: the same ones for the base and the trained model."""
    problems = {row["problem_id"]: row for row in read_rows(folder.problems)}
    firsts = (row for row in read_rows(folder.samples) if row["sample"] == 0)
    rows = [
        {name: problems[row["problem_id"]][name] for name in ("problem", "gold")}
        | {name: row[name] for name in ("text", "answer", "correct")}
        for row in islice(firsts, TABLE_ROWS)
    ]
    if rows:
        yield _table(key, rows, {})


def _findings(prefix: str, report: Json, run: RunFolder) -> Iterator[Event]:
    curves = report["pass_at_k"]
    points = [[int(k), value, role] for role, curve in curves.items() for k, value in curve.items()]
    if points:  # arms with different bases have no curve in common
        columns = ["k", "pass@k", "model"]
        yield "curves", {"key": f"{prefix}pass@k", "columns": columns, "rows": points}
    summary = {key: report[key] for key in SUMMARY_KEYS}
    for role, curve in curves.items():
        summary |= {f"{role}/pass@{k}": curve[str(k)] for k in (1, report["k"])}
        folder = run.eval(role) if run.record.exists() else EvalFolder(run.root)
        yield from _evaluation_samples(f"{prefix}samples/{role}", folder)
    for name, figures in report.get("reward_models", {}).items():
        summary[f"reward_models/{name}/auc"] = figures["auc"]
    if budgets := [
        {"strategy": line["name"], "accuracy": point["accuracy"]["mean"]}
        | {key: point[key] for key in ("setting", "tokens", "flops")}
        for line in report.get("budgets", {}).get("lines", ())
        for point in line["points"]
    ]:
        yield _table(f"{prefix}budgets", budgets, {})
    yield "summary", {prefix + key: value for key, value in summary.items()}


def _reports(
    report: Json, run: RunFolder, prefix: str = ""
) -> Iterator[tuple[str, Json, RunFolder]]:
    yield prefix, report, run
    for member in report["comparisons"]:
        name = member["name"]
        yield from _reports(member, RunFolder(run.root / name), f"{prefix}{name}/")


def results(top: RunFolder) -> Iterator[Event]:
    files = []
    for prefix, report, run in _reports(read_json(top.report("json")), top):
        yield from _findings(prefix, report, run)
        files += [*map(run.report, ("html", "json", "md")), *sorted(run.figures.glob("*.*"))]
    yield "artifact", {path.relative_to(top.root).as_posix(): str(path) for path in files}
