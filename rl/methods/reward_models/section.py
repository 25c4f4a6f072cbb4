"""How well each reward model finds the first wrong step, and tells right solutions from wrong."""

from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import asdict
from statistics import fmean

from rl.core.store.files import Json, read_rows
from rl.core.store.layout import RunFolder
from rl.methods.reward_models.files import RATINGS
from rl.methods.reward_models.step_scores import area_under_roc, first_below, largest_drop
from rl.verdict.readers.hooks import RunData
from rl.verdict.readers.types import RunResults
from rl.verdict.report.section import Section, Table
from rl.verdict.statistics.band import rate

RATES = {
    "by_drop": "found, by largest drop",
    "by_threshold": "found, by threshold",
    "passed": "sound ones passed",
}


def read_ratings(run: RunFolder, record: Json) -> dict[str, list[Json]]:
    """Reads each reward model's scores: a stage's under its name, and the run's own under none."""
    files = {name: run.root / name / RATINGS for name in record.get("reward_models", ())}
    return {name: rows for name, file in files.items() if (rows := list(read_rows(file)))}


SCORES = RunData("ratings", read_ratings)


def _rate(rows: Sequence[Json], hit: Callable[[Json], bool]) -> Json | None:
    hits = defaultdict(list)
    for row in rows:
        hits[row["problem_id"]].append(hit(row))
    return asdict(rate(list(map(fmean, hits.values())))) if hits else None


def _auc(rows: Sequence[Json]) -> float | None:
    """Within each problem. Across them, knowing only which are hard would score well."""
    by_problem = defaultdict(list)
    for row in rows:
        by_problem[row["problem_id"]].append((row["scores"][-1], row["correct"]))
    areas = (area_under_roc(*zip(*pairs, strict=True)) for pairs in by_problem.values())
    known = [area for area in areas if area is not None]
    return fmean(known) if known else None


def summarise(rows: Sequence[Json]) -> Json:
    def agrees(find: Callable[[Sequence[float]], int | None]) -> Callable[[Json], bool]:
        return lambda row: find(row["scores"]) == first_below(row["labels"])

    flawed = [row for row in rows if not all(row["labels"])]
    sound = [row for row in rows if row["labels"] and all(row["labels"])]
    return {
        "solutions": len(rows),
        "flawed": len(flawed),
        "by_drop": _rate(flawed, agrees(largest_drop)),
        "by_threshold": _rate(flawed, agrees(first_below)),
        "passed": _rate(sound, agrees(first_below)),
        "chance": fmean(1 / (len(row["scores"]) - 1) for row in flawed) if flawed else None,
        "auc": _auc(rows),
    }


def reward_model_section(run: RunResults) -> Section | None:
    ratings = SCORES.of(run) or {}
    summary = {name or "model": summarise(rows) for name, rows in ratings.items()}
    form = "{0[mean]:.3f} ({0[low]:.3f} to {0[high]:.3f})"
    rows = [
        [
            name,
            f"{each['flawed']:,} of {each['solutions']:,}",
            *(form.format(each[key]) if each[key] else "" for key in RATES),
            *("" if each[key] is None else f"{each[key]:.3f}" for key in ("chance", "auc")),
        ]
        for name, each in summary.items()
    ]
    note = (
        "On held-out solutions. The first wrong step is found if the score falls most there, or "
        "first falls below 0.5 there; chance is a step drawn at random. This needs reasoning that "
        "the step checker reads, or reward_model.test. AUC is how often the last score puts a "
        "right solution above a wrong one to the same problem."
    )
    table = Table("", ["reward model", "flawed", *RATES.values(), "chance", "AUC"], rows, note)
    data = {"reward_models": summary}
    section = Section("Reward models", [], [table], [], data, is_folded=False, in_terminal=True)
    return section if rows else None
