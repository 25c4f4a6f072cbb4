"""What is logged to `run`, a wandb run. A `prefix` is "" or a folder's, as "teach/"."""

from collections.abc import Iterator, Sequence
from itertools import islice
from typing import Any

from rl.core.store.files import Json, read_json, read_rows
from rl.core.store.layout import EvalFolder, RunFolder
from rl.core.store.report_files import own_report_files

TABLE_ROWS = 32
SUMMARY_KEYS = ("verdict", "headline", "sentence")


def _table(rows: Sequence[Json]) -> Any:
    import wandb

    return wandb.Table(list(rows[0]), [list(row.values()) for row in rows])


def update_config(run: Any, config: Json) -> None:
    run.config.update(config, allow_val_change=True)


def define_axis(run: Any, prefix: str) -> None:
    """wandb's own step counts calls, and starts again at an offline resume."""
    run.define_metric(f"{prefix}train/step", hidden=True)
    run.define_metric(f"{prefix}train/*", step_metric=f"{prefix}train/step")


def log_step(run: Any, prefix: str, row: Json, samples: Sequence[Json] = ()) -> None:
    logged = {f"{prefix}train/{key}": value for key, value in row.items()}
    if samples:  # evenly spaced, as neighbours are samples of one problem
        spaced = samples[:: -(-len(samples) // TABLE_ROWS)]
        logged[f"{prefix}samples/train"] = _table([{"step": row["step"], **s} for s in spaced])
    run.log(logged)


def alert(run: Any, title: str, text: str) -> None:
    run.alert(title, text, level="WARN")


def _first_samples(folder: EvalFolder) -> list[Json]:
    """The first sample of the first problems: the same ones for the base and the trained model."""
    problems = {row["problem_id"]: row for row in read_rows(folder.problems)}
    firsts = (row for row in read_rows(folder.samples) if row["sample"] == 0)
    return [
        {name: problems[row["problem_id"]][name] for name in ("problem", "gold")}
        | {name: row[name] for name in ("text", "answer", "correct")}
        for row in islice(firsts, TABLE_ROWS)
    ]


def budget_rows(report: Json) -> list[Json]:
    return [
        {"strategy": line["name"], "accuracy": point["accuracy"]["mean"]}
        | {key: point[key] for key in ("setting", "tokens", "flops")}
        for line in report.get("budgets", {}).get("lines", ())
        for point in line["points"]
    ]


def _log_findings(run: Any, prefix: str, report: Json, folder: RunFolder) -> None:
    import wandb

    shown = report["fair"] or report  # the curves behind the headline
    summary = {key: report[key] for key in SUMMARY_KEYS}
    summary |= {key: shown[key] for key in ("k", "problems")}
    if new := report["new"]:
        summary |= {"new/low": new["low"], "new/high": new["high"]}
    tables, points = {"budgets": budget_rows(report)}, []
    for role, curve in shown["pass_at_k"].items():
        points += [{"k": int(k), "pass@k": value, "model": role} for k, value in curve.items()]
        summary |= {f"{role}/pass@{k}": curve[str(k)] for k in (1, shown["k"])}
        summary[f"{role}/pass@1"] = report["best_pass_at_1"][role]
        evaluation = folder.eval(role) if folder.record.exists() else EvalFolder(folder.root)
        tables[f"samples/{role}"] = _first_samples(evaluation)
    for name, metrics in report.get("reward_models", {}).items():
        summary[f"reward_models/{name}/auc"] = metrics["auc"]
    if points:  # arms with different bases have no curve in common
        title = f"{prefix}pass@k"
        run.log({title: wandb.plot.line(_table(points), "k", "pass@k", "model", title=title)})
    run.log({prefix + key: _table(rows) for key, rows in tables.items() if rows})
    run.summary.update({prefix + key: value for key, value in summary.items()})


def _reports(report: Json, folder: RunFolder, prefix: str) -> Iterator[tuple[str, Json, RunFolder]]:
    yield prefix, report, folder
    for member in report["comparisons"]:
        name, place = member["name"], member["folder"] or member["name"]
        yield from _reports(member, RunFolder(folder.root / place), f"{prefix}{name}/")
    for label, benchmark in (report["benchmarks"] or {}).items():
        yield from _reports(benchmark, folder.benchmark(benchmark["folder"]), f"{prefix}{label}/")


def log_report(run: Any, top: RunFolder) -> None:
    import wandb

    artifact = wandb.Artifact(f"report-{run.id}", type="report")
    for prefix, report, folder in _reports(read_json(top.report("json")), top, ""):
        _log_findings(run, prefix, report, folder)
        for path in own_report_files(folder):  # figures/ may hold the user's files too
            artifact.add_file(str(path), path.relative_to(top.root).as_posix())
    run.log_artifact(artifact)
