"""The record of a prompt search, as fair.json and counts.csv hold it."""

from pathlib import Path
from typing import Any

CHOICES = ("best", "best_at_1")  # the settings chosen for pass@K, and those for pass@1


def is_subfolder(name: object) -> bool:
    return isinstance(name, str) and name not in ("", "..") and Path(name).name == name


def is_search(search: Any) -> bool:
    """Whether it has all that the report reads, as a file may have been edited."""
    try:
        choices, trials = [search[key] for key in CHOICES], search["trials"]
        folders = [each["folder"] for each in choices]
        texts = [search["split"], search["method"], *(e["prompt"] for e in (*choices, *trials))]
        texts += search.get("lent", [])
        numbers = [search["prompts"], search["k"], *search["temperatures"]]
        numbers += [each["temperature"] for each in (*choices, *trials)]
        numbers += [each[key] for each in trials for key in ("problems", "pass_at_1", "pass_at_k")]
    except (KeyError, TypeError):
        return False
    return (
        all(isinstance(each, str) for each in texts)
        and all(isinstance(each, int | float) for each in numbers)
        and all(each is None or is_subfolder(each) for each in folders)
        and search["prompts"] >= 1
    )
