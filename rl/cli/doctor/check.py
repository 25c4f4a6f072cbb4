"""One line of the doctor's findings."""

from dataclasses import dataclass
from typing import Literal


@dataclass(frozen=True)
class Check:
    """FAIL is for what would stop the run. It and `warn` come with a fix."""

    status: Literal["ok", "note", "warn", "FAIL"]
    topic: str
    finding: str
    fix: str = ""


def gigabytes(size: float) -> str:
    return f"{size / 1e9:.1f} GB"
