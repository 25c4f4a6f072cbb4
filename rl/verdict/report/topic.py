"""How a topic of the evidence plugs into the report, which knows none of them by name."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field

from rl.core.store.files import Json
from rl.verdict.readers.types import RunResults
from rl.verdict.report.pair import Pair
from rl.verdict.report.rows import Entry
from rl.verdict.report.section import Section


@dataclass(frozen=True)
class Topic:
    """One subject of the report. Each function makes a section, or None if it has no data."""

    # It is given the pair under the recipe's prompt, and also the one at a search's choices.
    # report.json has the data of both, and the page shows the second if there is one.
    of_pair: Callable[[Pair], Section | None] | None = None
    of_run: Callable[[RunResults], Section | None] | None = None  # it needs no evaluation
    of_study: Callable[[Sequence[Entry]], Section | None] | None = None
    # The keys of metrics.jsonl that it adds to the charts of training, with a title and an axis.
    logged: Mapping[str, tuple[str, str]] = field(default_factory=dict)
    # The keys of report.json that are there even when it has no section, with their values then.
    when_absent: Json = field(default_factory=dict)
    # Such topics come before those that only describe the samples.
    bears_on_verdict: bool = False


TOPICS: list[Topic] = []  # those that methods and evidence have added, in the registry's order
