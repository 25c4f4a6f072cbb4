"""One model's results, whatever file they came from. Every reader returns this."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np

from rl.analysis.passk import Counts
from rl.core import Problem
from rl.report.calls import Calls
from rl.report.conduct import Conduct
from rl.report.probe_file import Probe
from rl.runs.files import Json


@dataclass(frozen=True, slots=True)
class Example:
    """One sample to show. A long text keeps its head and its tail."""

    text: str
    correct: bool
    answer: str | None = None


@dataclass(slots=True)
class Tally:
    """One problem's samples, added up. None stands for what the file does not say."""

    samples: int = 0
    correct: int = 0
    truncated: int = 0
    timeouts: int = 0  # the verifier gave up on these
    tokens: int | None = None  # over all samples
    right_tokens: int | None = None  # over the correct samples
    # Where answers are known, correct + sum(wrong_votes) + unparsed == samples.
    wrong_votes: tuple[int, ...] | None = None  # samples for each wrong answer, largest first
    unparsed: int = 0  # wrong, and with no answer to vote for
    distinct_texts: int | None = None
    examples: list[Example] = field(default_factory=list)  # at most two right and two wrong
    place: str = ""  # of its first row, such as "counts.csv, line 7"
    stopped: int | None = None  # ended before the token limit
    conduct: Conduct | None = None
    sums: Counter[str] = field(default_factory=Counter)  # of other figures in the samples' rows
    outcomes: Counter[str] = field(default_factory=Counter)  # of a puzzle
    first_illegal: list[int] = field(default_factory=list)
    calls: Calls | None = None


@dataclass(frozen=True)
class Evaluation:
    path: Path
    tallies: Mapping[str, Tally]  # by problem id
    problems: Mapping[str, Problem] = field(default_factory=dict)  # empty where unknown
    record: Json = field(default_factory=dict)  # as in eval.json; empty where unknown
    reach: list[Json] = field(default_factory=list)  # as in reach.jsonl
    label: str = ""  # a control's label, a table's column prefix, or else the path as given
    warnings: tuple[str, ...] = ()  # from reading; `Inputs.warnings` holds them all
    probe: Probe = field(default_factory=dict)

    @property
    def model(self) -> str:
        return str(self.record.get("model") or self.label or self.path)

    def counts(self, ids: Sequence[str]) -> Counts:
        tallies = [self.tallies[id_] for id_ in ids]
        return Counts(
            np.array([tally.samples for tally in tallies]),
            np.array([tally.correct for tally in tallies]),
        )

    def settings(self, section: str) -> Json:
        """The record's `prompt` or `sampling`."""
        settings = self.record.get(section)
        return settings if isinstance(settings, dict) else {}
